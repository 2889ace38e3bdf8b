# Retraining every night, on the cluster of cluster.yaml. It needs the operator's feature gate
# RayCronJob. A call that overlaps another, or finds no new wave, exits at once.
apiVersion: ray.io/v1
kind: RayCronJob
metadata: { name: retrain, namespace: raysynth }
spec:
  schedule: "17 2 * * *"
  timeZone: Etc/UTC
  jobTemplate:
    clusterSelector: { ray.io/cluster: raysynth }
    submissionMode: HTTPMode
    entrypoint: raysynth retrain /data/retrain.toml --out /out/waves --set cluster.storage=/checkpoints/waves
