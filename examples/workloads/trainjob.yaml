# A gang of three. A TrainJob has no pod template, so its runtime names the scheduler.
apiVersion: trainer.kubeflow.org/v1alpha1
kind: TrainingRuntime
metadata: {name: torch-on-muster}
spec:
  mlPolicy:
    numNodes: 1
    torch: {}
  template:
    spec:
      replicatedJobs:
        - name: node
          template:
            metadata:
              labels: {trainer.kubeflow.org/trainjob-ancestor-step: trainer}
            spec:
              template:
                spec:
                  schedulerName: muster
                  containers:
                    - name: node
                      image: ubuntu:24.04
                      command: [nvidia-smi]
                      resources:
                        limits: {nvidia.com/gpu: 1}
---
apiVersion: trainer.kubeflow.org/v1alpha1
kind: TrainJob
metadata: {name: tune}
spec:
  runtimeRef: {kind: TrainingRuntime, name: torch-on-muster}
  trainer: {numNodes: 3}
