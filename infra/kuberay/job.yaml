# One release, on the cluster of cluster.yaml. To resume it, delete this and apply it again.
apiVersion: ray.io/v1
kind: RayJob
metadata: { name: release, namespace: raysynth }
spec:
  clusterSelector: { ray.io/cluster: raysynth }
  submissionMode: HTTPMode # the operator submits it, so no other pod needs the token
  entrypoint: raysynth run /data/release.toml --out /out/release --set cluster.storage=/checkpoints/release
