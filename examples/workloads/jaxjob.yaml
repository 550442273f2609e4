# Three workers, which start together.
apiVersion: kubeflow.org/v1
kind: JAXJob
metadata: {name: jax}
spec:
  jaxReplicaSpecs:
    Worker:
      replicas: 3
      template:
        spec:
          schedulerName: muster
          containers:
            - name: jax
              image: ubuntu:24.04
              command: [nvidia-smi]
              resources:
                limits: {nvidia.com/gpu: 1}
