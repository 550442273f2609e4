# 10 GiB of a card, with no holder pod. The cluster needs the feature gate DRAConsumableCapacity,
# and a driver that marks its devices with allowMultipleAllocations.
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {name: ten-gibibytes}
spec:
  spec:
    devices:
      requests:
        - name: gpu
          exactly:
            deviceClassName: gpu.nvidia.com
            capacity:
              requests: {memory: 10Gi}
---
apiVersion: v1
kind: Pod
metadata: {name: embeddings}
spec:
  schedulerName: muster
  resourceClaims:
    - {name: gpu, resourceClaimTemplateName: ten-gibibytes}
  containers:
    - name: embeddings
      image: ubuntu:24.04
      command: [sleep, infinity]
      resources:
        claims: [{name: gpu}]
