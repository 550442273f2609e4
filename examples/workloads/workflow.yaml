# Steps are no gang: each starts when it fits. All take Muster's keys from the Workflow.
apiVersion: argoproj.io/v1alpha1
kind: Workflow
metadata:
  name: pipeline
  annotations: {muster.sh/max-runtime: 2h}
spec:
  schedulerName: muster
  entrypoint: folds
  templates:
    - name: folds
      steps:
        - - {name: first, template: fit}
          - {name: second, template: fit}
    - name: fit
      container:
        image: ubuntu:24.04
        command: [nvidia-smi]
        resources:
          limits: {nvidia.com/gpu: 1}
