# A master and two workers, which start together.
apiVersion: kubeflow.org/v1
kind: XGBoostJob
metadata: {name: boost}
spec:
  xgbReplicaSpecs:
    Master:
      replicas: 1
      template:
        spec:
          schedulerName: muster
          containers:
            - name: xgboost
              image: ubuntu:24.04
              command: [nvidia-smi]
              resources:
                limits: {nvidia.com/gpu: 1}
    Worker:
      replicas: 2
      template:
        spec:
          schedulerName: muster
          containers:
            - name: xgboost
              image: ubuntu:24.04
              command: [nvidia-smi]
              resources:
                limits: {nvidia.com/gpu: 1}
