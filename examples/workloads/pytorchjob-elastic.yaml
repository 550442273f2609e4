# Two workers start together, and up to two more join as room comes.
apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata: {name: elastic}
spec:
  elasticPolicy: {rdzvBackend: c10d, minReplicas: 2, maxReplicas: 4}
  pytorchReplicaSpecs:
    Worker:
      replicas: 4
      template:
        spec:
          schedulerName: muster
          containers:
            - name: pytorch
              image: ubuntu:24.04
              command: [nvidia-smi]
              resources:
                limits: {nvidia.com/gpu: 1}
