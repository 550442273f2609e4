# Two 8-GPU slots for the queue serving, for four hours from a set time.
apiVersion: muster.sh/v1alpha1
kind: Reservation
metadata: {name: launch}
spec:
  queue: serving
  count: 2
  resources: {nvidia.com/gpu: 8, cpu: 32, memory: 256Gi}
  start: 2030-01-08T09:00:00Z
  duration: 4h
---
# Every node of one rack, for nobody, from now until this is deleted.
apiVersion: muster.sh/v1alpha1
kind: Reservation
metadata: {name: rack-repair}
spec:
  nodeSelector: {example.com/rack: r7}
