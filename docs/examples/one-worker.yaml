# For trying Ringwright on kind: three small nodes that share a worker.
apiVersion: ringwright.dev/v1beta1
kind: CassandraCluster
metadata:
  name: shop
spec:
  version: 5.0.9
  allowSharedWorkers: true
  storage:
    size: 2Gi
  config:
    jvm:
      heap: 512Mi
  datacenters:
    - name: dc1
      size: 3
