# Three shards that start together. That needs `Parallel`: by default, a StatefulSet makes each pod
# only once the one before is ready.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: shards
  annotations: {muster.sh/min-member: "3"}
spec:
  replicas: 3
  podManagementPolicy: Parallel
  serviceName: shards
  selector:
    matchLabels: {app: shards}
  template:
    metadata:
      labels: {app: shards}
    spec:
      schedulerName: muster
      containers:
        - name: shard
          image: ubuntu:24.04
          command: [sleep, infinity]
          resources:
            limits: {nvidia.com/gpu: 1}
