# A run on Kubernetes, for KubeRay 1.6 or later. docs/clusters.md says how to make its secret.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: isac-demo
spec:
  # The autoscaler adds pods until the --workers have a CPU each.
  entrypoint: isac-start-or-resume demo queue --algorithm isac --lag 1 -- --iterations 200 --workers 64 --address auto
  # Each retry makes a new cluster, on which the entrypoint resumes the run.
  backoffLimit: 20
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    rayVersion: "2.61.0"
    enableInTreeAutoscaling: true
    autoscalerOptions:
      version: v2
      securityContext:
        allowPrivilegeEscalation: false
    authOptions:
      mode: token
    headGroupSpec:
      serviceType: ClusterIP
      rayStartParams:
        num-cpus: "0"
      template:
        spec:
          # KubeRay replaces the image's entrypoint. With this, the pod's pause container is the init.
          shareProcessNamespace: true
          securityContext:
            runAsNonRoot: true
          containers:
            - name: head
              image: isac-dist:0.2.0 # As you have pushed it.
              envFrom:
                - secretRef:
                    name: isac-store
              securityContext:
                allowPrivilegeEscalation: false
              resources:
                limits: { cpu: "2", memory: 8Gi }
    workerGroupSpecs:
      - groupName: simulators
        replicas: 0
        minReplicas: 0
        maxReplicas: 250
        rayStartParams: {}
        template:
          spec:
            shareProcessNamespace: true
            securityContext:
              runAsNonRoot: true
            containers:
              - name: worker
                image: isac-dist:0.2.0
                envFrom:
                  - secretRef:
                      name: isac-store
                securityContext:
                  allowPrivilegeEscalation: false
                resources:
                  limits: { cpu: "4", memory: 4Gi }
