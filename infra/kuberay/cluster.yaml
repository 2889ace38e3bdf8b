apiVersion: ray.io/v1
kind: RayCluster
metadata: { name: raysynth, namespace: raysynth }
spec:
  # With both of these, the operator puts a random token in the Secret `raysynth`.
  rayVersion: "2.61.0"
  authOptions: { mode: token }
  # The driver runs on the head, so only the head has the surveys, the output and MLflow's login.
  headGroupSpec:
    serviceType: ClusterIP
    rayStartParams: { num-cpus: "0" }
    template:
      spec:
        automountServiceAccountToken: false
        securityContext: &pod-security
          runAsNonRoot: true
          runAsUser: 1000
          runAsGroup: 1000
          fsGroup: 1000
          # Or each mount would open private files to the group.
          fsGroupChangePolicy: OnRootMismatch
          seccompProfile: { type: RuntimeDefault }
        containers:
          - name: head
            image: &image registry.example.com/raysynth:cpu # yours, from infra/Dockerfile
            securityContext: &container-security
              allowPrivilegeEscalation: false
              capabilities: { drop: [ALL] }
            resources: &size
              requests: &amounts { cpu: "4", memory: 8Gi }
              limits: *amounts
            envFrom:
              - secretRef: { name: mlflow }
            volumeMounts:
              - { name: data, mountPath: /data, readOnly: true }
              - { name: out, mountPath: /out }
              - &checkpoints-mount { name: checkpoints, mountPath: /checkpoints }
        volumes:
          - { name: data, persistentVolumeClaim: { claimName: data } }
          - { name: out, persistentVolumeClaim: { claimName: out } }
          - &checkpoints { name: checkpoints, persistentVolumeClaim: { claimName: checkpoints } }
  workerGroupSpecs:
    # A fixed number: a job checks at its start that the present nodes can hold its workers.
    - groupName: workers
      replicas: &workers 2
      minReplicas: *workers
      maxReplicas: *workers
      rayStartParams: {}
      template:
        spec:
          automountServiceAccountToken: false
          securityContext: *pod-security
          containers:
            - name: worker
              image: *image
              securityContext: *container-security
              resources: *size
              volumeMounts: [*checkpoints-mount]
          volumes: [*checkpoints]
