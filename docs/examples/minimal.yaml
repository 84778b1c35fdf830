apiVersion: ringwright.dev/v1beta1
kind: CassandraCluster
metadata:
  name: shop
spec:
  version: 5.0.9
  storage:
    size: 100Gi
  datacenters:
    - name: dc1
      size: 3
