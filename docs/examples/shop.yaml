# The tutorial's cluster: three small nodes that may share a worker, with an application's keyspace and role.
apiVersion: ringwright.dev/v1beta1
kind: CassandraCluster
metadata:
  name: shop
spec:
  version: 5.0.9
  allowSharedWorkers: true
  tls:
    client: true
  storage:
    size: 2Gi
  config:
    jvm:
      heap: 512Mi
  backup:
    url: file:///shop
    claimName: backups
  datacenters:
    - name: dc1
      size: 3
---
apiVersion: ringwright.dev/v1beta1
kind: CassandraKeyspace
metadata:
  name: orders
spec:
  cluster: shop
  name: orders
  replicas: {dc1: 3}
---
apiVersion: ringwright.dev/v1beta1
kind: CassandraRole
metadata:
  name: checkout
spec:
  cluster: shop
  name: checkout
  secretName: checkout-login
  grants:
    - {keyspace: orders, permissions: [SELECT, MODIFY]}
---
# With this access mode all pods have to run on one worker. Real backups belong in a bucket.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: backups
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests:
      storage: 1Gi
