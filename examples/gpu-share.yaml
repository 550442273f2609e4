# A quarter of one card.
apiVersion: v1
kind: Pod
metadata:
  name: notebook
  annotations:
    muster.sh/gpu-fraction: "0.25"
spec:
  schedulerName: muster
  containers:
    - name: notebook
      image: ubuntu:24.04
      command: [sleep, infinity]
      # The webhook would add this. Written out, it also works where there is none, as in the demo.
      env:
        - name: NVIDIA_VISIBLE_DEVICES
          valueFrom:
            fieldRef:
              fieldPath: metadata.annotations['muster.sh/gpu-devices']
