# All in one zone: two prefill pods in one rack, and four decode pods with each pair of ranks in one
# NVLink domain. Each pod carries the labels muster.sh/group: split and muster.sh/subgroup, and each
# decode pod needs a rank, such as a StatefulSet gives it.
apiVersion: muster.sh/v1alpha1
kind: PodGroup
metadata: {name: split}
spec:
  topology: {required: topology.kubernetes.io/zone}
  subGroups:
    - name: prefill
      minMember: 2
      topology: {required: example.com/rack}
    - name: decode
      minMember: 4
      segments: {size: 2, topology: {required: nvidia.com/gpu.clique}}
