# Two gangs, each of a leader and two workers. One may run while the other waits.
apiVersion: leaderworkerset.x-k8s.io/v1
kind: LeaderWorkerSet
metadata: {name: llm}
spec:
  replicas: 2
  leaderWorkerTemplate:
    size: 3
    leaderTemplate:
      spec:
        schedulerName: muster
        containers:
          - name: leader
            image: ubuntu:24.04
            command: [sleep, infinity]
            resources:
              limits: {nvidia.com/gpu: 1}
    workerTemplate:
      spec:
        schedulerName: muster
        containers:
          - name: worker
            image: ubuntu:24.04
            command: [sleep, infinity]
            resources:
              limits: {nvidia.com/gpu: 1}
