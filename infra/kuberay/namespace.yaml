# The namespace, with the volumes and the network rules that the cluster needs.
apiVersion: v1
kind: Namespace
metadata:
  name: raysynth
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
# Surveys and job files, which you put there.
apiVersion: v1
kind: PersistentVolumeClaim
metadata: { name: data, namespace: raysynth }
spec:
  accessModes: [ReadWriteOnce]
  resources: { requests: { storage: 10Gi } }
---
# Output folders, with their locks and journals. The file system must support flock.
apiVersion: v1
kind: PersistentVolumeClaim
metadata: { name: out, namespace: raysynth }
spec:
  accessModes: [ReadWriteOnce]
  resources: { requests: { storage: 20Gi } }
---
# Every node mounts this one, so its storage class must offer ReadWriteMany.
apiVersion: v1
kind: PersistentVolumeClaim
metadata: { name: checkpoints, namespace: raysynth }
spec:
  accessModes: [ReadWriteMany]
  resources: { requests: { storage: 20Gi } }
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: { name: raysynth, namespace: raysynth }
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
  ingress:
    - from: [{ podSelector: {} }]
    - from:
        - namespaceSelector: {}
          podSelector:
            matchLabels: { app.kubernetes.io/component: kuberay-operator }
      ports: [{ port: 8265 }]
  egress:
    - to: [{ podSelector: {} }]
    - to:
        - namespaceSelector:
            matchLabels: { kubernetes.io/metadata.name: kube-system }
      ports: [{ port: 53, protocol: UDP }, { port: 53, protocol: TCP }]
    # Change this rule if your MLflow server is elsewhere.
    - to:
        - namespaceSelector:
            matchLabels: { kubernetes.io/metadata.name: mlflow }
