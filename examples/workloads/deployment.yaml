# With a minimum, the pods of a Deployment are one gang: two start together, and the third when it
# fits. Without one, each pod is scheduled by itself.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: serve
  annotations: {muster.sh/min-member: "2"}
spec:
  replicas: 3
  selector:
    matchLabels: {app: serve}
  template:
    metadata:
      labels: {app: serve}
    spec:
      schedulerName: muster
      containers:
        - name: serve
          image: ubuntu:24.04
          command: [sleep, infinity]
          resources:
            limits: {nvidia.com/gpu: 1}
