# A chief, a parameter server and two workers, which start together.
apiVersion: kubeflow.org/v1
kind: TFJob
metadata: {name: tf}
spec:
  tfReplicaSpecs:
    Chief:
      replicas: 1
      template:
        spec:
          schedulerName: muster
          containers:
            - name: tensorflow
              image: ubuntu:24.04
              command: [nvidia-smi]
              resources:
                limits: {nvidia.com/gpu: 1}
    PS:
      replicas: 1
      template:
        spec:
          schedulerName: muster
          containers:
            - name: tensorflow
              image: ubuntu:24.04
              command: [sleep, infinity]
              resources:
                requests: {cpu: 1}
    Worker:
      replicas: 2
      template:
        spec:
          schedulerName: muster
          containers:
            - name: tensorflow
              image: ubuntu:24.04
              command: [nvidia-smi]
              resources:
                limits: {nvidia.com/gpu: 1}
