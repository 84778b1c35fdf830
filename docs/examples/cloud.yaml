# Six nodes in three zones, on tainted workers, with every image from a private registry.
# The operator's side is in cloud-values.yaml.
apiVersion: ringwright.dev/v1beta1
kind: CassandraCluster
metadata:
  name: shop
  namespace: shop
spec:
  version: 5.0.9
  image:
    repository: registry.example.com/databases/cassandra
    # A Secret in this namespace. It also has to pull the operator's image, which holds the launcher.
    pullSecrets: [registry]
  storage:
    size: 500Gi
    # It needs volumeBindingMode: WaitForFirstConsumer, so that each volume is made in its pod's zone.
    storageClassName: ssd
  resources:
    requests: {cpu: 4, memory: 16Gi}
    limits: {memory: 16Gi}
  prometheus: {enabled: true}
  podTemplate:
    spec:
      nodeSelector: {pool: cassandra}
      tolerations:
        - {key: dedicated, value: cassandra, effect: NoSchedule}
  datacenters:
    - name: eu-west-1
      size: 6
      racks:
        - {name: a, zone: eu-west-1a}
        - {name: b, zone: eu-west-1b}
        - {name: c, zone: eu-west-1c}
