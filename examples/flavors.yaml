# Speech is owed 8 H100s and may have 16, but takes A100s first. The settings name the flavors:
#
#   flavors:
#     a100: {nodeSelector: {nvidia.com/gpu.product: NVIDIA-A100-SXM4-80GB}}
#     h100: {nodeSelector: {nvidia.com/gpu.product: NVIDIA-H100-80GB-HBM3}}
apiVersion: muster.sh/v1alpha1
kind: Queue
metadata: {name: speech}
spec:
  limit: {nvidia.com/gpu: 40}
  flavors:
    h100:
      guarantee: {nvidia.com/gpu: 8}
      limit: {nvidia.com/gpu: 16}
  flavorOrder: [a100, h100]
