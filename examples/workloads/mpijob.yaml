# The two workers start together. The launcher is made once they are ready, and starts then.
apiVersion: kubeflow.org/v2beta1
kind: MPIJob
metadata: {name: mpi}
spec:
  launcherCreationPolicy: WaitForWorkersReady
  mpiReplicaSpecs:
    Launcher:
      replicas: 1
      template:
        spec:
          schedulerName: muster
          containers:
            - name: mpi
              image: ubuntu:24.04
              command: [sleep, "10"]
              resources:
                requests: {cpu: 1}
    Worker:
      replicas: 2
      template:
        spec:
          schedulerName: muster
          containers:
            - name: mpi
              image: ubuntu:24.04
              command: [sleep, infinity]
              resources:
                limits: {nvidia.com/gpu: 1}
