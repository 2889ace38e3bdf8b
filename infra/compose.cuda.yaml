# Given after compose.yaml: one worker, with all of the host's NVIDIA GPUs.
services:
  head:
    build: &cuda
      args: { TORCH: cu130 }
  worker:
    build: *cuda
    deploy:
      replicas: 1
      resources:
        reservations:
          devices: [{ driver: nvidia, count: all, capabilities: [gpu] }]
