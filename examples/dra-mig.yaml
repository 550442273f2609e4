# A MIG slice of three sevenths of a card, or else a whole card. Where the driver publishes
# partitionable devices, the slice is cut when it is claimed.
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {name: slice-or-card}
spec:
  spec:
    devices:
      requests:
        - name: gpu
          firstAvailable:
            - name: slice
              deviceClassName: mig.nvidia.com
              selectors:
                - cel: {expression: 'device.attributes["gpu.nvidia.com"].profile == "3g.20gb"'}
            - name: card
              deviceClassName: gpu.nvidia.com
---
apiVersion: v1
kind: Pod
metadata: {name: evaluate}
spec:
  schedulerName: muster
  restartPolicy: Never
  resourceClaims:
    - {name: gpu, resourceClaimTemplateName: slice-or-card}
  containers:
    - name: evaluate
      image: ubuntu:24.04
      command: [nvidia-smi]
      resources:
        claims: [{name: gpu}]
