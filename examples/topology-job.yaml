# Eight pods of four GPUs in one zone. Ranks 0 to 3 share an NVLink domain, and so do ranks 4 to 7.
apiVersion: batch/v1
kind: Job
metadata: {name: pretrain}
spec:
  completions: 8
  parallelism: 8
  # The completion index is each pod's rank.
  completionMode: Indexed
  template:
    metadata:
      labels:
        muster.sh/group: pretrain
      annotations:
        muster.sh/min-member: "8"
        muster.sh/topology-required: topology.kubernetes.io/zone
        muster.sh/segment-size: "4"
        muster.sh/segment-topology-required: nvidia.com/gpu.clique
    spec:
      schedulerName: muster
      restartPolicy: Never
      containers:
        - name: pretrain
          image: ubuntu:24.04
          command: [nvidia-smi]
          resources:
            limits: {nvidia.com/gpu: 4}
