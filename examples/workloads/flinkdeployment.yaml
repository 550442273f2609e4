# The job manager starts first, since it makes the task managers. Each of those starts when it fits.
apiVersion: flink.apache.org/v1beta1
kind: FlinkDeployment
metadata: {name: stream}
spec:
  image: example.com/stream
  flinkVersion: v1_20
  serviceAccount: flink
  podTemplate:
    spec: {schedulerName: muster}
  jobManager:
    resource: {cpu: 1, memory: 2g}
  taskManager:
    resource: {cpu: 1, memory: 4g}
    podTemplate:
      spec:
        containers:
          - name: flink-main-container
            resources:
              limits: {nvidia.com/gpu: 1}
  job:
    jarURI: local:///app/stream.jar
    parallelism: 2
