# Two GPUs of at least 40 GiB under one PCIe root. Each pod that names the template gets its own.
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {name: two-near-gpus}
spec:
  spec:
    devices:
      requests:
        - name: gpus
          exactly:
            deviceClassName: gpu.nvidia.com
            count: 2
            selectors:
              - cel:
                  expression: device.capacity["gpu.nvidia.com"].memory.compareTo(quantity("40Gi")) >= 0
      constraints:
        - matchAttribute: resource.kubernetes.io/pcieRoot
---
apiVersion: v1
kind: Pod
metadata: {name: finetune}
spec:
  schedulerName: muster
  restartPolicy: Never
  resourceClaims:
    - {name: gpus, resourceClaimTemplateName: two-near-gpus}
  containers:
    - name: finetune
      image: ubuntu:24.04
      command: [nvidia-smi]
      resources:
        claims: [{name: gpus}]
