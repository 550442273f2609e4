# The driver starts first, since it makes the executors. The minimum counts the driver, so two
# executors start together, and the third when it fits.
apiVersion: sparkoperator.k8s.io/v1beta2
kind: SparkApplication
metadata:
  name: etl
  annotations: {muster.sh/min-member: "3"}
spec:
  type: Python
  mode: cluster
  sparkVersion: 4.0.0
  image: example.com/etl
  mainApplicationFile: local:///app/etl.py
  driver:
    schedulerName: muster
    serviceAccount: spark
    cores: 1
  executor:
    schedulerName: muster
    instances: 3
    cores: 1
    gpu: {name: nvidia.com/gpu, quantity: 1}
