# Starts once it has two prefill pods and either pair of decode pods. Each pod carries the labels
# muster.sh/group: serve and muster.sh/subgroup, which names its leaf.
apiVersion: muster.sh/v1alpha1
kind: PodGroup
metadata: {name: serve}
spec:
  queue: serving
  preemptible: false
  subGroups:
    - {name: prefill, minMember: 2}
    - {name: decode, minSubGroups: 1}
    - {name: decode-0, parent: decode, minMember: 2}
    - {name: decode-1, parent: decode, minMember: 2}
