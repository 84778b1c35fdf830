apiVersion: ringwright.dev/v1beta1
kind: CassandraCluster
metadata:
  name: shop
spec:
  version: 5.0.9
  clusterName: Shop
  storage:
    size: 100Gi
    volumes:
      - {name: commitlog, size: 16Gi}
  resources:
    requests: {cpu: 2, memory: 8Gi}
    limits: {memory: 8Gi}
  config:
    cassandraYaml:
      concurrent_reads: 64
  datacenters:
    - name: dc1
      size: 6
      racks:
        - {name: a, zone: eu-west-1a}
        - {name: b, zone: eu-west-1b}
        - name: c
          zone: eu-west-1c
          podTemplate:
            spec:
              tolerations:
                - {key: dedicated, value: cassandra, effect: NoSchedule}
