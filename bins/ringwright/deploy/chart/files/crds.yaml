apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: cassandraclusters.ringwright.dev
spec:
  group: ringwright.dev
  names:
    kind: CassandraCluster
    plural: cassandraclusters
    shortNames:
    - rwc
    singular: cassandracluster
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.version
      name: Version
      type: string
    - jsonPath: .status.size
      name: Members
      type: integer
    - jsonPath: .status.up
      name: Up
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: An Apache Cassandra cluster, run by Ringwright.
        properties:
          spec:
            description: An Apache Cassandra cluster.
            properties:
              adoption:
                description: >-
                  The running cluster that this one takes over. `ringwright adopt` sets and
                  removes it.
                nullable: true
                properties:
                  members:
                    description: Its nodes.
                    items:
                      description: A node as it was found.
                      properties:
                        claimUid:
                          description: >-
                            The UID of the claim that holds its data. No other is ever marked as this
                            member's.
                          maxLength: 64
                          minLength: 1
                          type: string
                        hostId:
                          description: Its host ID.
                          maxLength: 36
                          minLength: 36
                          type: string
                        pod:
                          description: Its pod's name.
                          maxLength: 253
                          minLength: 1
                          type: string
                      required:
                      - claimUid
                      - hostId
                      - pod
                      type: object
                    maxItems: 1000
                    minItems: 1
                    type: array
                  rollBack:
                    description: Makes the pods again what their former manager had. The default is false.
                    nullable: true
                    type: boolean
                required:
                - members
                type: object
              allowSharedWorkers:
                description: Lets several members run on one worker. The default is false.
                nullable: true
                type: boolean
              authentication:
                description: How clients log in.
                nullable: true
                properties:
                  enabled:
                    description: >-
                      Whether clients need a password. The default is true. It can be turned on
                      later, but not off.
                    nullable: true
                    type: boolean
                  keepCassandraRole:
                    description: >-
                      Leaves the role `cassandra` of an adopted cluster as it is, for the clients
                      that use it. By default it is disabled.
                    nullable: true
                    type: boolean
                  superuserSecretName:
                    description: |-
                      A Secret with the superuser's `username` and `password`. By default one is generated. To change the
                      password, edit the Secret.
                    maxLength: 253
                    minLength: 1
                    nullable: true
                    type: string
                type: object
              backup:
                description: Where and when the cluster is backed up.
                nullable: true
                properties:
                  bytesPerSecond:
                    description: >-
                      How much each node may send or fetch in a second, such as `50Mi`. The default
                      is no limit.
                    nullable: true
                    pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[mkMGTPE]|[eE][+-]?[0-9]+)?$
                    x-kubernetes-int-or-string: true
                  claimName:
                    description: For `file://`, a claim that every pod can mount at once.
                    maxLength: 253
                    minLength: 1
                    nullable: true
                    type: string
                  credentialsSecretName:
                    description: >-
                      A Secret with the cloud's credentials, and with `ca.crt` if the endpoint has a
                      CA of its own.
                    maxLength: 253
                    minLength: 1
                    nullable: true
                    type: string
                  encryptionSecretName:
                    description: >-
                      A Secret whose `key` encrypts the backups before they leave the pod. Keep a
                      copy outside Kubernetes.
                    maxLength: 253
                    minLength: 1
                    nullable: true
                    type: string
                  endpoint:
                    description: A server in place of the cloud's own, such as `https://minio.example.com`.
                    maxLength: 512
                    minLength: 1
                    nullable: true
                    type: string
                  pointInTime:
                    description: |-
                      Ships the commit log every ten seconds, so that any moment can be restored. The default is true. Changing it
                      restarts the pods.
                    nullable: true
                    type: boolean
                  region:
                    description: The region of an S3 bucket. The default is `us-east-1`.
                    maxLength: 64
                    minLength: 1
                    nullable: true
                    type: string
                  retention:
                    description: |-
                      How long a backup is kept, in days or hours, such as `30d` or `36h`. The default is `14d`. The last good one is
                      always kept.
                    maxLength: 7
                    minLength: 2
                    nullable: true
                    type: string
                  schedule:
                    description: >-
                      The times, as the five fields of a crontab line. The default is `0 3 * * *`,
                      daily at 03:00.
                    maxLength: 200
                    minLength: 1
                    nullable: true
                    type: string
                  timeZone:
                    description: The time zone of those times, such as `Europe/Paris`. The default is UTC.
                    maxLength: 64
                    minLength: 1
                    nullable: true
                    type: string
                  url:
                    description: "`s3://bucket/prefix`, the same with `gs://` or `az://`, or `file:///folder` on a claim."
                    maxLength: 512
                    minLength: 1
                    type: string
                  workloadIdentity:
                    description: >-
                      Has the pods ask the cloud for the credentials of their service account. The
                      default is false.
                    nullable: true
                    type: boolean
                required:
                - url
                type: object
              clusterName:
                description: >-
                  Cassandra's `cluster_name`. The default is the resource's name, a dot and its
                  namespace. Fixed at creation.
                maxLength: 255
                minLength: 1
                nullable: true
                type: string
              config:
                description: Cassandra's and the JVM's settings.
                nullable: true
                properties:
                  cassandraYaml:
                    description: |-
                      Entries of `cassandra.yaml`. `num_tokens`, `partitioner` and `storage_compatibility_mode` are set for the
                      whole cluster only, and fixed at creation.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  configMapName:
                    description: |-
                      A ConfigMap of fragments, which go beneath the fields beside this one. Keys that end in `.yaml` hold entries
                      of `cassandra.yaml`, those that end in `.options` hold one JVM option a line, and the rest are files.
                    maxLength: 253
                    minLength: 1
                    nullable: true
                    type: string
                  files:
                    additionalProperties:
                      type: string
                    description: >-
                      Further files for Cassandra's configuration directory, by name, such as
                      `logback.xml`.
                    nullable: true
                    type: object
                  jvm:
                    description: The JVM's settings.
                    nullable: true
                    properties:
                      heap:
                        description: >-
                          The heap. The default is half the memory limit, at most 31Gi, or 1Gi without a
                          limit.
                        nullable: true
                        pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[mkMGTPE]|[eE][+-]?[0-9]+)?$
                        x-kubernetes-int-or-string: true
                      options:
                        description: Further arguments for `java`, one per entry. They come after the operator's.
                        items:
                          type: string
                        maxItems: 256
                        nullable: true
                        type: array
                    type: object
                type: object
              controllerName:
                description: The operator that handles this resource. The default is `ringwright`.
                maxLength: 253
                minLength: 1
                nullable: true
                type: string
              coolDownSeconds:
                description: >-
                  The least time between one node's start and the next join or restart. The
                  default is none.
                format: int32
                maximum: 604800.0
                minimum: 0.0
                nullable: true
                type: integer
              datacenters:
                description: The datacenters. Their order means nothing.
                items:
                  description: A Cassandra datacenter.
                  properties:
                    config:
                      description: Cassandra's and the JVM's settings.
                      nullable: true
                      properties:
                        cassandraYaml:
                          description: |-
                            Entries of `cassandra.yaml`. `num_tokens`, `partitioner` and `storage_compatibility_mode` are set for the
                            whole cluster only, and fixed at creation.
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        configMapName:
                          description: |-
                            A ConfigMap of fragments, which go beneath the fields beside this one. Keys that end in `.yaml` hold entries
                            of `cassandra.yaml`, those that end in `.options` hold one JVM option a line, and the rest are files.
                          maxLength: 253
                          minLength: 1
                          nullable: true
                          type: string
                        files:
                          additionalProperties:
                            type: string
                          description: >-
                            Further files for Cassandra's configuration directory, by name, such as
                            `logback.xml`.
                          nullable: true
                          type: object
                        jvm:
                          description: The JVM's settings.
                          nullable: true
                          properties:
                            heap:
                              description: >-
                                The heap. The default is half the memory limit, at most 31Gi, or 1Gi without a
                                limit.
                              nullable: true
                              pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[mkMGTPE]|[eE][+-]?[0-9]+)?$
                              x-kubernetes-int-or-string: true
                            options:
                              description: Further arguments for `java`, one per entry. They come after the operator's.
                              items:
                                type: string
                              maxItems: 256
                              nullable: true
                              type: array
                          type: object
                      type: object
                    expose:
                      description: Takes the place of `spec.expose` for this datacenter.
                      nullable: true
                      properties:
                        annotations:
                          additionalProperties:
                            type: string
                          description: Annotations for the Services.
                          nullable: true
                          type: object
                        labels:
                          additionalProperties:
                            type: string
                          description: Labels for the Services.
                          nullable: true
                          type: object
                        loadBalancerClass:
                          description: The class of the load balancers. Kubernetes fixes it when a Service is created.
                          maxLength: 317
                          minLength: 1
                          nullable: true
                          type: string
                        sourceRanges:
                          description: The address ranges that the load balancers admit. The default is all.
                          items:
                            type: string
                          maxItems: 64
                          minItems: 1
                          nullable: true
                          type: array
                        type:
                          description: >-
                            LoadBalancer gives each node a Service of that type, and HostPort opens port
                            9042 of its worker.
                          enum:
                          - LoadBalancer
                          - HostPort
                          type: string
                      required:
                      - type
                      type: object
                    keyspaces:
                      description: >-
                        Existing keyspaces to extend to this datacenter. One that has replicas here
                        already is left as it is.
                      items:
                        description: A keyspace to extend to a datacenter.
                        properties:
                          name:
                            description: Its name, as Cassandra has it.
                            maxLength: 48
                            minLength: 1
                            type: string
                          replicas:
                            description: >-
                              Its replicas in this datacenter. The default is 3, or the datacenter's size if
                              that is less.
                            format: int32
                            maximum: 5000.0
                            minimum: 1.0
                            nullable: true
                            type: integer
                        required:
                        - name
                        type: object
                      maxItems: 256
                      nullable: true
                      type: array
                      x-kubernetes-list-map-keys:
                      - name
                      x-kubernetes-list-type: map
                    name:
                      description: The name that Cassandra and its clients use.
                      maxLength: 128
                      minLength: 1
                      type: string
                    podTemplate:
                      description: >-
                        A pod template, merged over the operator's. The main container is named
                        `cassandra`.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    racks:
                      description: The racks. Their order means nothing. The default is one rack, `rack1`.
                      items:
                        description: "A Cassandra rack: one StatefulSet."
                        properties:
                          config:
                            description: Cassandra's and the JVM's settings.
                            nullable: true
                            properties:
                              cassandraYaml:
                                description: |-
                                  Entries of `cassandra.yaml`. `num_tokens`, `partitioner` and `storage_compatibility_mode` are set for the
                                  whole cluster only, and fixed at creation.
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              configMapName:
                                description: |-
                                  A ConfigMap of fragments, which go beneath the fields beside this one. Keys that end in `.yaml` hold entries
                                  of `cassandra.yaml`, those that end in `.options` hold one JVM option a line, and the rest are files.
                                maxLength: 253
                                minLength: 1
                                nullable: true
                                type: string
                              files:
                                additionalProperties:
                                  type: string
                                description: >-
                                  Further files for Cassandra's configuration directory, by name, such as
                                  `logback.xml`.
                                nullable: true
                                type: object
                              jvm:
                                description: The JVM's settings.
                                nullable: true
                                properties:
                                  heap:
                                    description: >-
                                      The heap. The default is half the memory limit, at most 31Gi, or 1Gi without a
                                      limit.
                                    nullable: true
                                    pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[mkMGTPE]|[eE][+-]?[0-9]+)?$
                                    x-kubernetes-int-or-string: true
                                  options:
                                    description: Further arguments for `java`, one per entry. They come after the operator's.
                                    items:
                                      type: string
                                    maxItems: 256
                                    nullable: true
                                    type: array
                                type: object
                            type: object
                          name:
                            description: The name that Cassandra uses.
                            maxLength: 128
                            minLength: 1
                            type: string
                          podTemplate:
                            description: >-
                              A pod template, merged over the operator's. The main container is named
                              `cassandra`.
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          resources:
                            description: The Cassandra container's processor and memory.
                            nullable: true
                            properties:
                              limits:
                                additionalProperties:
                                  pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[mkMGTPE]|[eE][+-]?[0-9]+)?$
                                  x-kubernetes-int-or-string: true
                                description: What may be used, by resource name.
                                nullable: true
                                type: object
                              requests:
                                additionalProperties:
                                  pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[mkMGTPE]|[eE][+-]?[0-9]+)?$
                                  x-kubernetes-int-or-string: true
                                description: What is reserved, by resource name.
                                nullable: true
                                type: object
                            type: object
                          size:
                            description: The number of nodes, where the datacenter has no size.
                            format: int32
                            maximum: 5000.0
                            minimum: 0.0
                            nullable: true
                            type: integer
                          storage:
                            description: Each node's volumes. Once a rack has members, they can only grow.
                            nullable: true
                            properties:
                              accessModes:
                                description: The access modes. The default is ReadWriteOnce.
                                items:
                                  type: string
                                maxItems: 4
                                minItems: 1
                                nullable: true
                                type: array
                              matchLabels:
                                additionalProperties:
                                  type: string
                                description: Labels that the volume must have.
                                nullable: true
                                type: object
                              maxSize:
                                description: >-
                                  Lets a data volume that is 80% full grow by half, up to this size. By default
                                  none grows by itself.
                                nullable: true
                                pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[mkMGTPE]|[eE][+-]?[0-9]+)?$
                                x-kubernetes-int-or-string: true
                              size:
                                description: The volume's size, such as 100Gi.
                                nullable: true
                                pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[mkMGTPE]|[eE][+-]?[0-9]+)?$
                                x-kubernetes-int-or-string: true
                              storageClassName:
                                description: >-
                                  The storage class. A further volume takes that of the data; otherwise
                                  Kubernetes chooses.
                                maxLength: 253
                                nullable: true
                                type: string
                              volumeAttributesClassName:
                                description: The volume attributes class.
                                maxLength: 253
                                nullable: true
                                type: string
                              volumes:
                                description: >-
                                  Further claims for each node, retired together with its data. One named
                                  `commitlog` holds the commit log.
                                items:
                                  description: A further claim for each node.
                                  properties:
                                    accessModes:
                                      description: The access modes. The default is ReadWriteOnce.
                                      items:
                                        type: string
                                      maxItems: 4
                                      minItems: 1
                                      nullable: true
                                      type: array
                                    matchLabels:
                                      additionalProperties:
                                        type: string
                                      description: Labels that the volume must have.
                                      nullable: true
                                      type: object
                                    mountPath:
                                      description: >-
                                        Where the Cassandra container mounts it. Leave it out for `commitlog`, or if
                                        only other containers use it.
                                      maxLength: 1024
                                      minLength: 1
                                      nullable: true
                                      type: string
                                    name:
                                      description: The volume's name in the pod, and the start of the claim's name.
                                      maxLength: 63
                                      minLength: 1
                                      type: string
                                    size:
                                      description: The volume's size, such as 100Gi.
                                      nullable: true
                                      pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[mkMGTPE]|[eE][+-]?[0-9]+)?$
                                      x-kubernetes-int-or-string: true
                                    storageClassName:
                                      description: >-
                                        The storage class. A further volume takes that of the data; otherwise
                                        Kubernetes chooses.
                                      maxLength: 253
                                      nullable: true
                                      type: string
                                    volumeAttributesClassName:
                                      description: The volume attributes class.
                                      maxLength: 253
                                      nullable: true
                                      type: string
                                  required:
                                  - name
                                  type: object
                                maxItems: 8
                                nullable: true
                                type: array
                                x-kubernetes-list-map-keys:
                                - name
                                x-kubernetes-list-type: map
                              whenDeleted:
                                description: What happens to the data when the resource is deleted.
                                enum:
                                - Retain
                                - Delete
                                nullable: true
                                type: string
                            type: object
                          zone:
                            description: Keeps the rack's pods on workers with this `topology.kubernetes.io/zone`.
                            maxLength: 63
                            minLength: 1
                            nullable: true
                            type: string
                        required:
                        - name
                        type: object
                      maxItems: 64
                      minItems: 1
                      nullable: true
                      type: array
                      x-kubernetes-list-map-keys:
                      - name
                      x-kubernetes-list-type: map
                    resources:
                      description: The Cassandra container's processor and memory.
                      nullable: true
                      properties:
                        limits:
                          additionalProperties:
                            pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[mkMGTPE]|[eE][+-]?[0-9]+)?$
                            x-kubernetes-int-or-string: true
                          description: What may be used, by resource name.
                          nullable: true
                          type: object
                        requests:
                          additionalProperties:
                            pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[mkMGTPE]|[eE][+-]?[0-9]+)?$
                            x-kubernetes-int-or-string: true
                          description: What is reserved, by resource name.
                          nullable: true
                          type: object
                      type: object
                    size:
                      description: The number of nodes, spread evenly over the racks.
                      format: int32
                      maximum: 5000.0
                      minimum: 1.0
                      nullable: true
                      type: integer
                    storage:
                      description: Each node's volumes. Once a rack has members, they can only grow.
                      nullable: true
                      properties:
                        accessModes:
                          description: The access modes. The default is ReadWriteOnce.
                          items:
                            type: string
                          maxItems: 4
                          minItems: 1
                          nullable: true
                          type: array
                        matchLabels:
                          additionalProperties:
                            type: string
                          description: Labels that the volume must have.
                          nullable: true
                          type: object
                        maxSize:
                          description: >-
                            Lets a data volume that is 80% full grow by half, up to this size. By default
                            none grows by itself.
                          nullable: true
                          pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[mkMGTPE]|[eE][+-]?[0-9]+)?$
                          x-kubernetes-int-or-string: true
                        size:
                          description: The volume's size, such as 100Gi.
                          nullable: true
                          pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[mkMGTPE]|[eE][+-]?[0-9]+)?$
                          x-kubernetes-int-or-string: true
                        storageClassName:
                          description: >-
                            The storage class. A further volume takes that of the data; otherwise
                            Kubernetes chooses.
                          maxLength: 253
                          nullable: true
                          type: string
                        volumeAttributesClassName:
                          description: The volume attributes class.
                          maxLength: 253
                          nullable: true
                          type: string
                        volumes:
                          description: >-
                            Further claims for each node, retired together with its data. One named
                            `commitlog` holds the commit log.
                          items:
                            description: A further claim for each node.
                            properties:
                              accessModes:
                                description: The access modes. The default is ReadWriteOnce.
                                items:
                                  type: string
                                maxItems: 4
                                minItems: 1
                                nullable: true
                                type: array
                              matchLabels:
                                additionalProperties:
                                  type: string
                                description: Labels that the volume must have.
                                nullable: true
                                type: object
                              mountPath:
                                description: >-
                                  Where the Cassandra container mounts it. Leave it out for `commitlog`, or if
                                  only other containers use it.
                                maxLength: 1024
                                minLength: 1
                                nullable: true
                                type: string
                              name:
                                description: The volume's name in the pod, and the start of the claim's name.
                                maxLength: 63
                                minLength: 1
                                type: string
                              size:
                                description: The volume's size, such as 100Gi.
                                nullable: true
                                pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[mkMGTPE]|[eE][+-]?[0-9]+)?$
                                x-kubernetes-int-or-string: true
                              storageClassName:
                                description: >-
                                  The storage class. A further volume takes that of the data; otherwise
                                  Kubernetes chooses.
                                maxLength: 253
                                nullable: true
                                type: string
                              volumeAttributesClassName:
                                description: The volume attributes class.
                                maxLength: 253
                                nullable: true
                                type: string
                            required:
                            - name
                            type: object
                          maxItems: 8
                          nullable: true
                          type: array
                          x-kubernetes-list-map-keys:
                          - name
                          x-kubernetes-list-type: map
                        whenDeleted:
                          description: What happens to the data when the resource is deleted.
                          enum:
                          - Retain
                          - Delete
                          nullable: true
                          type: string
                      type: object
                  required:
                  - name
                  type: object
                  x-kubernetes-validations:
                  - message: >-
                      give the datacenter a size, or give every rack one, but not both; it needs at
                      least one node
                    rule: "has(self.size) ? !has(self.racks) || self.racks.all(r, !has(r.size)) : has(self.racks) && self.racks.all(r, has(r.size)) && self.racks.exists(r, has(r.size) && r.size > 0)"
                maxItems: 32
                minItems: 1
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              expose:
                description: "Opens each node's CQL port to clients outside Kubernetes. It needs passwords, and `tls.client: true`."
                nullable: true
                properties:
                  annotations:
                    additionalProperties:
                      type: string
                    description: Annotations for the Services.
                    nullable: true
                    type: object
                  labels:
                    additionalProperties:
                      type: string
                    description: Labels for the Services.
                    nullable: true
                    type: object
                  loadBalancerClass:
                    description: The class of the load balancers. Kubernetes fixes it when a Service is created.
                    maxLength: 317
                    minLength: 1
                    nullable: true
                    type: string
                  sourceRanges:
                    description: The address ranges that the load balancers admit. The default is all.
                    items:
                      type: string
                    maxItems: 64
                    minItems: 1
                    nullable: true
                    type: array
                  type:
                    description: >-
                      LoadBalancer gives each node a Service of that type, and HostPort opens port
                      9042 of its worker.
                    enum:
                    - LoadBalancer
                    - HostPort
                    type: string
                required:
                - type
                type: object
              extraSeeds:
                description: |-
                  DNS names or addresses of nodes in a ring that someone else runs. The cluster then joins that ring, founds
                  none and changes no role. They cannot be added once there is data.
                items:
                  type: string
                maxItems: 32
                nullable: true
                type: array
              image:
                description: The Cassandra image.
                nullable: true
                properties:
                  pullPolicy:
                    description: When an image is pulled.
                    enum:
                    - Always
                    - IfNotPresent
                    - Never
                    nullable: true
                    type: string
                  pullSecrets:
                    description: Secrets with which all of the pod's images are pulled.
                    items:
                      type: string
                    maxItems: 16
                    nullable: true
                    type: array
                  repository:
                    description: >-
                      The repository. The default is `cassandra`, or the management API's own image
                      for that backend.
                    maxLength: 255
                    minLength: 1
                    nullable: true
                    type: string
                  tag:
                    description: The tag, which may end in `@` and a digest. The default is the version.
                    maxLength: 255
                    minLength: 1
                    nullable: true
                    type: string
                type: object
              inheritedRacks:
                description: >-
                  The names that adopted racks keep. `ringwright adopt` writes them, and they
                  never change, even if a rack goes.
                items:
                  description: >-
                    The names and mounts that a rack keeps from the manager that it was adopted
                    from.
                  properties:
                    commitLog:
                      description: Where the volume `commitlog` is, if it has one.
                      nullable: true
                      properties:
                        claimTemplate:
                          description: The name of its claim template.
                          maxLength: 63
                          minLength: 1
                          type: string
                        subPath:
                          description: The folder of the volume that is mounted. The default is its root.
                          maxLength: 255
                          minLength: 1
                          nullable: true
                          type: string
                      required:
                      - claimTemplate
                      type: object
                    data:
                      description: Where its data volume is.
                      properties:
                        claimTemplate:
                          description: The name of its claim template.
                          maxLength: 63
                          minLength: 1
                          type: string
                        subPath:
                          description: The folder of the volume that is mounted. The default is its root.
                          maxLength: 255
                          minLength: 1
                          nullable: true
                          type: string
                      required:
                      - claimTemplate
                      type: object
                    datacenter:
                      description: The name of its datacenter.
                      maxLength: 128
                      minLength: 1
                      type: string
                    rack:
                      description: Its own name.
                      maxLength: 128
                      minLength: 1
                      type: string
                    service:
                      description: The headless Service under which its pods have their DNS names.
                      maxLength: 63
                      minLength: 1
                      type: string
                    statefulSet:
                      description: The name of its StatefulSet.
                      maxLength: 63
                      minLength: 1
                      type: string
                  required:
                  - data
                  - datacenter
                  - rack
                  - service
                  - statefulSet
                  type: object
                maxItems: 256
                minItems: 1
                nullable: true
                type: array
              management:
                description: How the operator talks to the nodes.
                nullable: true
                properties:
                  backend:
                    description: A protocol for managing nodes.
                    enum:
                    - Jolokia
                    - ManagementApi
                    - Icarus
                    nullable: true
                    type: string
                  networkPolicy:
                    description: |-
                      With Icarus, whether a NetworkPolicy leaves only Cassandra's and the launcher's ports open to pods other than
                      the operator's. The default is true.
                    nullable: true
                    type: boolean
                  secretName:
                    description: |-
                      A Secret with the `username` and `password` that guard Jolokia on the pod's loopback. By default one is
                      generated.
                    maxLength: 253
                    minLength: 1
                    nullable: true
                    type: string
                  sidecar:
                    description: The sidecar container, for the Icarus backend.
                    nullable: true
                    properties:
                      backupSecretKey:
                        description: The key of that Secret which holds them. The default is `gcp.json`.
                        maxLength: 253
                        minLength: 1
                        nullable: true
                        type: string
                      backupSecretName:
                        description: >-
                          A Secret with credentials for backups. It is mounted where
                          `GOOGLE_APPLICATION_CREDENTIALS` points.
                        maxLength: 253
                        minLength: 1
                        nullable: true
                        type: string
                      env:
                        additionalProperties:
                          type: string
                        description: >-
                          Its environment variables. For values from Secrets, use `podTemplate`; the
                          container is named `sidecar`.
                        nullable: true
                        type: object
                      image:
                        description: Its image, with a tag. The Icarus backend needs one.
                        maxLength: 512
                        minLength: 1
                        nullable: true
                        type: string
                      pullPolicy:
                        description: When an image is pulled.
                        enum:
                        - Always
                        - IfNotPresent
                        - Never
                        nullable: true
                        type: string
                      resources:
                        description: Its processor and memory.
                        nullable: true
                        properties:
                          limits:
                            additionalProperties:
                              pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[mkMGTPE]|[eE][+-]?[0-9]+)?$
                              x-kubernetes-int-or-string: true
                            description: What may be used, by resource name.
                            nullable: true
                            type: object
                          requests:
                            additionalProperties:
                              pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[mkMGTPE]|[eE][+-]?[0-9]+)?$
                              x-kubernetes-int-or-string: true
                            description: What is reserved, by resource name.
                            nullable: true
                            type: object
                        type: object
                    type: object
                type: object
              podTemplate:
                description: >-
                  A pod template, merged over the operator's. The main container is named
                  `cassandra`.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              prometheus:
                description: A port that serves Cassandra's metrics.
                nullable: true
                properties:
                  enabled:
                    description: >-
                      Serves them at `/metrics` on port 9404 of each pod, with no password. The
                      default is false.
                    nullable: true
                    type: boolean
                type: object
              repair:
                description: The repair that runs by itself.
                nullable: true
                properties:
                  enabled:
                    description: |-
                      Set this to false where something else repairs. The default is true, unless someone else runs a part of the
                      ring.
                    nullable: true
                    type: boolean
                  exclude:
                    description: Keyspaces, or tables as `keyspace.table`, that are repaired only on request.
                    items:
                      maxLength: 512
                      type: string
                    maxItems: 256
                    nullable: true
                    type: array
                  graceFloorSeconds:
                    description: |-
                      A table whose `gc_grace_seconds` is under this is repaired as if it were ten days, has no deadline, and holds
                      no member that has been away. The default is 86400, one day.
                    format: int32
                    minimum: 300.0
                    nullable: true
                    type: integer
                  timeWindowTables:
                    description: Also repairs tables that are compacted by time windows. The default is false.
                    nullable: true
                    type: boolean
                type: object
              resources:
                description: The Cassandra container's processor and memory.
                nullable: true
                properties:
                  limits:
                    additionalProperties:
                      pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[mkMGTPE]|[eE][+-]?[0-9]+)?$
                      x-kubernetes-int-or-string: true
                    description: What may be used, by resource name.
                    nullable: true
                    type: object
                  requests:
                    additionalProperties:
                      pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[mkMGTPE]|[eE][+-]?[0-9]+)?$
                      x-kubernetes-int-or-string: true
                    description: What is reserved, by resource name.
                    nullable: true
                    type: object
                type: object
              restoreFrom:
                description: The backup that a new cluster is filled from.
                nullable: true
                properties:
                  at:
                    description: In place of `backup`, the time to go back to, such as `2027-01-05T14:02:00Z`.
                    maxLength: 40
                    minLength: 1
                    nullable: true
                    type: string
                  backup:
                    description: |-
                      The backup's ID. The default is `latest`: the last that began before this resource was created, with all of
                      the commit log after it.
                    maxLength: 16
                    minLength: 1
                    nullable: true
                    type: string
                  bytesPerSecond:
                    description: >-
                      How much each node may send or fetch in a second, such as `50Mi`. The default
                      is no limit.
                    nullable: true
                    pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[mkMGTPE]|[eE][+-]?[0-9]+)?$
                    x-kubernetes-int-or-string: true
                  claimName:
                    description: For `file://`, a claim that every pod can mount at once.
                    maxLength: 253
                    minLength: 1
                    nullable: true
                    type: string
                  cluster:
                    description: The ID of the cluster that made it, where the store has backups of several.
                    maxLength: 64
                    minLength: 1
                    nullable: true
                    type: string
                  credentialsSecretName:
                    description: >-
                      A Secret with the cloud's credentials, and with `ca.crt` if the endpoint has a
                      CA of its own.
                    maxLength: 253
                    minLength: 1
                    nullable: true
                    type: string
                  encryptionSecretName:
                    description: >-
                      A Secret whose `key` encrypts the backups before they leave the pod. Keep a
                      copy outside Kubernetes.
                    maxLength: 253
                    minLength: 1
                    nullable: true
                    type: string
                  endpoint:
                    description: A server in place of the cloud's own, such as `https://minio.example.com`.
                    maxLength: 512
                    minLength: 1
                    nullable: true
                    type: string
                  region:
                    description: The region of an S3 bucket. The default is `us-east-1`.
                    maxLength: 64
                    minLength: 1
                    nullable: true
                    type: string
                  url:
                    description: "`s3://bucket/prefix`, the same with `gs://` or `az://`, or `file:///folder` on a claim."
                    maxLength: 512
                    minLength: 1
                    type: string
                  workloadIdentity:
                    description: >-
                      Has the pods ask the cloud for the credentials of their service account. The
                      default is false.
                    nullable: true
                    type: boolean
                required:
                - url
                type: object
              rollout:
                description: How an edit reaches the pods.
                nullable: true
                properties:
                  canary:
                    description: Halts after this many members have restarted with the new spec.
                    format: int32
                    maximum: 5000.0
                    minimum: 0.0
                    nullable: true
                    type: integer
                  parallelism:
                    description: How much restarts at once.
                    enum:
                    - Node
                    - Rack
                    nullable: true
                    type: string
                  paused:
                    description: >-
                      Begins no further restart. A pod that cannot run still gets the new spec. The
                      default is false.
                    nullable: true
                    type: boolean
                  trial:
                    description: >-
                      Whether a short-lived pod tries the image and the configuration before any
                      member restarts. The default is true.
                    nullable: true
                    type: boolean
                type: object
              separateCopy:
                description: |-
                  The word for a cluster whose volumes are copies of another's to start as a ring of its own. It is the UID of
                  this resource, so that it does not hold for a later copy.
                maxLength: 64
                minLength: 1
                nullable: true
                type: string
              service:
                description: Labels and annotations for every Service of the cluster.
                nullable: true
                properties:
                  annotations:
                    additionalProperties:
                      type: string
                    description: Annotations for the Services.
                    nullable: true
                    type: object
                  labels:
                    additionalProperties:
                      type: string
                    description: Labels for the Services.
                    nullable: true
                    type: object
                type: object
              stopped:
                description: Stops every node, and keeps the volumes. The default is false.
                nullable: true
                type: boolean
              storage:
                description: Each node's volumes. Once a rack has members, they can only grow.
                nullable: true
                properties:
                  accessModes:
                    description: The access modes. The default is ReadWriteOnce.
                    items:
                      type: string
                    maxItems: 4
                    minItems: 1
                    nullable: true
                    type: array
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: Labels that the volume must have.
                    nullable: true
                    type: object
                  maxSize:
                    description: >-
                      Lets a data volume that is 80% full grow by half, up to this size. By default
                      none grows by itself.
                    nullable: true
                    pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[mkMGTPE]|[eE][+-]?[0-9]+)?$
                    x-kubernetes-int-or-string: true
                  size:
                    description: The volume's size, such as 100Gi.
                    nullable: true
                    pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[mkMGTPE]|[eE][+-]?[0-9]+)?$
                    x-kubernetes-int-or-string: true
                  storageClassName:
                    description: >-
                      The storage class. A further volume takes that of the data; otherwise
                      Kubernetes chooses.
                    maxLength: 253
                    nullable: true
                    type: string
                  volumeAttributesClassName:
                    description: The volume attributes class.
                    maxLength: 253
                    nullable: true
                    type: string
                  volumes:
                    description: >-
                      Further claims for each node, retired together with its data. One named
                      `commitlog` holds the commit log.
                    items:
                      description: A further claim for each node.
                      properties:
                        accessModes:
                          description: The access modes. The default is ReadWriteOnce.
                          items:
                            type: string
                          maxItems: 4
                          minItems: 1
                          nullable: true
                          type: array
                        matchLabels:
                          additionalProperties:
                            type: string
                          description: Labels that the volume must have.
                          nullable: true
                          type: object
                        mountPath:
                          description: >-
                            Where the Cassandra container mounts it. Leave it out for `commitlog`, or if
                            only other containers use it.
                          maxLength: 1024
                          minLength: 1
                          nullable: true
                          type: string
                        name:
                          description: The volume's name in the pod, and the start of the claim's name.
                          maxLength: 63
                          minLength: 1
                          type: string
                        size:
                          description: The volume's size, such as 100Gi.
                          nullable: true
                          pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[mkMGTPE]|[eE][+-]?[0-9]+)?$
                          x-kubernetes-int-or-string: true
                        storageClassName:
                          description: >-
                            The storage class. A further volume takes that of the data; otherwise
                            Kubernetes chooses.
                          maxLength: 253
                          nullable: true
                          type: string
                        volumeAttributesClassName:
                          description: The volume attributes class.
                          maxLength: 253
                          nullable: true
                          type: string
                      required:
                      - name
                      type: object
                    maxItems: 8
                    nullable: true
                    type: array
                    x-kubernetes-list-map-keys:
                    - name
                    x-kubernetes-list-type: map
                  whenDeleted:
                    description: What happens to the data when the resource is deleted.
                    enum:
                    - Retain
                    - Delete
                    nullable: true
                    type: string
                type: object
              tls:
                description: Encryption of Cassandra's traffic.
                nullable: true
                properties:
                  allowPlainClients:
                    description: |-
                      With `client: true`, whether clients may still connect without TLS. With `extraSeeds`, also whether the
                      operator may log in to a node of the other ring without it. The default is false.
                    nullable: true
                    type: boolean
                  certificateLifetimeSeconds:
                    description: >-
                      How long a generated certificate is valid. It is renewed after two thirds of
                      that. The default is a year.
                    format: int32
                    maximum: 63072000.0
                    minimum: 300.0
                    nullable: true
                    type: integer
                  client:
                    description: |-
                      With true, clients have to connect with TLS; with false, they cannot. Unset, they are offered TLS and may
                      connect without it.
                    nullable: true
                    type: boolean
                  internode:
                    description: |-
                      Whether nodes talk to each other only with mutual TLS. In a running cluster, a change takes three rolling
                      restarts. Unset, it is on, unless the cluster has `extraSeeds` or encryption options of its own.
                    nullable: true
                    type: boolean
                  secretName:
                    description: |-
                      A Secret with `tls.crt`, `tls.key` and `ca.crt`, as cert-manager writes them. The certificate must name the
                      cluster's headless Service, as in `shop-nodes.prod.svc`. By default a CA and a certificate are generated.
                    maxLength: 253
                    minLength: 1
                    nullable: true
                    type: string
                type: object
              tuneKernel:
                description: |-
                  Raises the worker's `vm.max_map_count` from a privileged init container, and gives Cassandra's container the
                  IPC_LOCK and SYS_RESOURCE capabilities. The namespace must allow privileged pods. The default is false.
                nullable: true
                type: boolean
              upgrade:
                description: How an upgrade from 4.1 ends.
                nullable: true
                properties:
                  finalize:
                    description: |-
                      A 5.0 version, such as 5.0.9. Once every member runs 5.0, this moves the storage compatibility mode to NONE and
                      rewrites the files. From then on there is no way back to 4.1.
                    maxLength: 16
                    nullable: true
                    type: string
                type: object
              version:
                description: >-
                  The Cassandra version, such as 5.0.9. It can go from 4.1 to 5.0, and back until
                  that is finalized.
                maxLength: 16
                type: string
            required:
            - datacenters
            - version
            type: object
            x-kubernetes-validations:
            - message: spec.storage.size is required, such as 100Gi
              rule: has(self.storage) && has(self.storage.size)
            - message: spec.version must be a full Cassandra 4.1 or 5.0 version, such as 5.0.9
              rule: self.version.matches('^(4\\.1|5\\.0)\\.[0-9]+$')
          status:
            description: What the operator last saw.
            nullable: true
            properties:
              backup:
                description: How backups are doing.
                nullable: true
                properties:
                  dueAt:
                    description: >-
                      The schedule's first time after that backup. With none, it is when the resource
                      was created.
                    format: date-time
                    nullable: true
                    type: string
                  last:
                    description: The last good backup.
                    nullable: true
                    properties:
                      bytes:
                        description: The size of all its nodes' files.
                        format: int64
                        type: integer
                      id:
                        description: Its ID.
                        type: string
                      startedAt:
                        description: It has every write that was acknowledged by then.
                        format: date-time
                        type: string
                    required:
                    - bytes
                    - id
                    - startedAt
                    type: object
                  message:
                    description: The same, for people.
                    type: string
                  pointInTime:
                    description: >-
                      The times that the last good backup can be brought to. `ringwright backups
                      list` has those of earlier ones.
                    nullable: true
                    properties:
                      from:
                        description: The first. It is absent if none is known to be.
                        format: date-time
                        nullable: true
                        type: string
                      message:
                        description: Why it goes no further, for people.
                        type: string
                      to:
                        description: >-
                          The last. It is absent while every node's commit log reaches the store, and is
                          then under 30 seconds ago.
                        format: date-time
                        nullable: true
                        type: string
                    required:
                    - message
                    type: object
                  state:
                    description: Current, Waiting, Running, Failed, Restoring or NotConfigured.
                    type: string
                required:
                - message
                - state
                type: object
              conditions:
                description: Ready, Available, Progressing, Blocked, Degraded and Exposed.
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              lastNodeStartedAt:
                description: When a node last started. The cool-down counts from then.
                format: date-time
                nullable: true
                type: string
              members:
                description: The members, and a node that is joining.
                items:
                  description: One node.
                  properties:
                    address:
                      description: Its last address.
                      nullable: true
                      type: string
                    datacenter:
                      description: Its datacenter.
                      type: string
                    hostId:
                      description: Its identity in the ring, once it has one.
                      nullable: true
                      type: string
                    pod:
                      description: Its pod's name.
                      type: string
                    rack:
                      description: Its rack.
                      type: string
                    startedAt:
                      description: When Cassandra last started on it.
                      format: date-time
                      nullable: true
                      type: string
                    state:
                      description: Pending, Joining, Normal, Restarting, Leaving, Replacing, Stopped or Down.
                      type: string
                  required:
                  - datacenter
                  - pod
                  - rack
                  - state
                  type: object
                type: array
              observedGeneration:
                description: The generation of the spec that this status is about.
                format: int64
                nullable: true
                type: integer
              repair:
                description: How the repair that runs by itself is doing.
                nullable: true
                properties:
                  message:
                    description: The same, for people.
                    type: string
                  nearest:
                    description: The table that is nearest its deadline.
                    nullable: true
                    properties:
                      deadline:
                        description: "`gcGraceSeconds` after that, or else after the operator first saw the table."
                        format: date-time
                        type: string
                      gcGraceSeconds:
                        description: Its `gc_grace_seconds`.
                        format: int64
                        type: integer
                      repairedAt:
                        description: >-
                          When its oldest range was repaired. It is absent while some range never has
                          been.
                        format: date-time
                        nullable: true
                        type: string
                      table:
                        description: As `keyspace.table`.
                        type: string
                    required:
                    - deadline
                    - gcGraceSeconds
                    - table
                    type: object
                  percent:
                    description: The share of the ranges that are not due.
                    format: int32
                    type: integer
                  state:
                    description: Fresh, Repairing, Paused, Failing, Disabled, Delegated or Unknown.
                    type: string
                  tables:
                    description: >-
                      How many of your tables stand where. Those with a single replica are not
                      counted.
                    properties:
                      due:
                        description: Every range has been repaired, and some are due again.
                        format: int32
                        type: integer
                      excluded:
                        description: Repaired only on request.
                        format: int32
                        type: integer
                      fresh:
                        description: No range is due.
                        format: int32
                        type: integer
                      neverRepaired:
                        description: Some range has never been repaired.
                        format: int32
                        type: integer
                    required:
                    - due
                    - excluded
                    - fresh
                    - neverRepaired
                    type: object
                required:
                - message
                - percent
                - state
                - tables
                type: object
              size:
                description: The number of nodes that own tokens.
                format: int32
                nullable: true
                type: integer
              up:
                description: How many of them are up and NORMAL.
                format: int32
                nullable: true
                type: integer
            type: object
        required:
        - spec
        title: CassandraCluster
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: cassandratasks.ringwright.dev
spec:
  group: ringwright.dev
  names:
    kind: CassandraTask
    plural: cassandratasks
    shortNames:
    - rwt
    singular: cassandratask
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.cluster
      name: Cluster
      type: string
    - jsonPath: .spec.operation
      name: Operation
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.message
      name: Message
      priority: 1
      type: string
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: Work that Ringwright runs once on the nodes of a CassandraCluster.
        properties:
          spec:
            description: >-
              Work that is run once on a cluster's nodes. It cannot be edited; deleting it
              cancels it.
            properties:
              acceptDataLoss:
                description: >-
                  For replace, goes ahead even if that member may hold the only copy of some
                  data. The default is false.
                nullable: true
                type: boolean
              at:
                description: >-
                  For restore, in place of `backup`, the time to go back to, such as
                  `2027-01-05T14:02:00Z`.
                maxLength: 40
                minLength: 1
                nullable: true
                type: string
              backup:
                description: For restore, the ID of one of this cluster's backups, or `latest`.
                maxLength: 16
                minLength: 1
                nullable: true
                type: string
              cluster:
                description: The CassandraCluster, which is in the same namespace.
                maxLength: 63
                minLength: 1
                type: string
              datacenter:
                description: Only the members of this datacenter.
                maxLength: 128
                minLength: 1
                nullable: true
                type: string
              hostId:
                description: >-
                  For removenode, replace and release, the member, as in the cluster's
                  `status.members`.
                maxLength: 36
                minLength: 36
                nullable: true
                type: string
              into:
                description: For the restore of one table, another table of its keyspace that gets the rows.
                maxLength: 222
                minLength: 1
                nullable: true
                type: string
              keyspaces:
                description: Only these keyspaces.
                items:
                  maxLength: 48
                  type: string
                maxItems: 256
                minItems: 1
                nullable: true
                type: array
              operation:
                description: What to do. Most are what nodetool's command of that name does.
                enum:
                - cleanup
                - rebuild
                - upgradesstables
                - repair
                - flush
                - compact
                - garbagecollect
                - scrub
                - verify
                - snapshot
                - clearsnapshot
                - restart
                - removenode
                - replace
                - release
                - backup
                - restore
                type: string
              overwrite:
                description: >-
                  For restore, has the tables that exist truncated first, after a snapshot. The
                  default is false.
                nullable: true
                type: boolean
              parallelism:
                description: >-
                  How many nodes of one rack may work at once. The default is 1. A repair goes by
                  segments instead.
                format: int32
                maximum: 64.0
                minimum: 1.0
                nullable: true
                type: integer
              pods:
                description: Only the members in these pods.
                items:
                  maxLength: 253
                  type: string
                maxItems: 1000
                minItems: 1
                nullable: true
                type: array
              rack:
                description: Only the members of racks with this name.
                maxLength: 128
                minLength: 1
                nullable: true
                type: string
              retries:
                description: How often a node's failure is followed by another try. The default is 3.
                format: int32
                maximum: 100.0
                minimum: 0.0
                nullable: true
                type: integer
              snapshotName:
                description: |-
                  For snapshot and clearsnapshot, the snapshot's name. For snapshot, the default is the task's name. For restore,
                  in place of `backup`, each node's last snapshot of the tables whose name begins so.
                maxLength: 200
                minLength: 1
                nullable: true
                type: string
              sourceDatacenter:
                description: For rebuild, the datacenter to copy from.
                maxLength: 128
                minLength: 1
                nullable: true
                type: string
              tables:
                description: Only these tables. There must then be exactly one keyspace.
                items:
                  maxLength: 222
                  type: string
                maxItems: 256
                minItems: 1
                nullable: true
                type: array
            required:
            - cluster
            - operation
            type: object
            x-kubernetes-validations:
            - message: removenode, replace and release need a hostId, and nothing else takes one
              rule: has(self.hostId) == (self.operation in ['removenode', 'replace', 'release'])
            - message: rebuild needs a sourceDatacenter, and nothing else takes one
              rule: has(self.sourceDatacenter) == (self.operation == 'rebuild')
            - message: clearsnapshot needs a snapshotName
              rule: self.operation != 'clearsnapshot' || has(self.snapshotName)
            - message: a task cannot be edited; delete it, and create one with another name
              rule: self == oldSelf
          status:
            description: How far a task has come.
            nullable: true
            properties:
              conditions:
                description: Once it has ended, Complete or Failed.
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              endedAt:
                description: When it ended.
                format: date-time
                nullable: true
                type: string
              message:
                description: What it waits for, or how it ended.
                type: string
              phase:
                default: Waiting
                description: Waiting, Running, Succeeded or Failed.
                enum:
                - Waiting
                - Running
                - Succeeded
                - Failed
                type: string
              pods:
                description: Each pod's part, once its turn has come.
                items:
                  description: One pod's part in a task.
                  properties:
                    endedAt:
                      description: When it succeeded, or failed for the last time.
                      format: date-time
                      nullable: true
                      type: string
                    error:
                      description: The node's latest error, until it succeeds.
                      nullable: true
                      type: string
                    hostId:
                      description: The member in it.
                      type: string
                    phase:
                      description: Waiting, Running, Succeeded or Failed.
                      enum:
                      - Waiting
                      - Running
                      - Succeeded
                      - Failed
                      type: string
                    pod:
                      description: The pod's name.
                      type: string
                    startedAt:
                      description: When its first call was sent.
                      format: date-time
                      nullable: true
                      type: string
                  required:
                  - hostId
                  - phase
                  - pod
                  type: object
                type: array
              startedAt:
                description: When its turn came.
                format: date-time
                nullable: true
                type: string
            type: object
        required:
        - spec
        title: CassandraTask
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: cassandrakeyspaces.ringwright.dev
spec:
  group: ringwright.dev
  names:
    kind: CassandraKeyspace
    plural: cassandrakeyspaces
    shortNames:
    - rwk
    singular: cassandrakeyspace
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.cluster
      name: Cluster
      type: string
    - jsonPath: .spec.name
      name: Keyspace
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      type: string
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: A keyspace that Ringwright creates, and whose replication it changes.
        properties:
          spec:
            description: A keyspace. Deleting the resource leaves the keyspace and its data.
            properties:
              allowReplicationChange:
                description: |-
                  Lets the replication of an existing keyspace change. A new replica is empty until its repair, so a read at ONE
                  can miss rows meanwhile. The default is false.
                nullable: true
                type: boolean
              cluster:
                description: The CassandraCluster, in the same namespace. It need not exist yet.
                maxLength: 63
                minLength: 1
                type: string
              name:
                description: The keyspace's name in Cassandra. Its case is kept.
                maxLength: 48
                minLength: 1
                type: string
              replicas:
                additionalProperties:
                  format: int32
                  type: integer
                description: >-
                  The replicas in each datacenter. One that is left out keeps what it has, and 0
                  removes its replicas.
                type: object
            required:
            - cluster
            - name
            - replicas
            type: object
            x-kubernetes-validations:
            - message: spec.cluster and spec.name cannot change; create another resource
              rule: self.cluster == oldSelf.cluster && self.name == oldSelf.name
          status:
            description: Whether Cassandra has what is declared.
            nullable: true
            properties:
              conditions:
                description: Ready.
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              observedGeneration:
                description: The generation of the spec that this status is about.
                format: int64
                nullable: true
                type: integer
            type: object
        required:
        - spec
        title: CassandraKeyspace
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: cassandraroles.ringwright.dev
spec:
  group: ringwright.dev
  names:
    kind: CassandraRole
    plural: cassandraroles
    shortNames:
    - rwr
    singular: cassandrarole
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.cluster
      name: Cluster
      type: string
    - jsonPath: .spec.name
      name: Role
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      type: string
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: A role that Ringwright creates, and keeps as it is declared.
        properties:
          spec:
            description: A role, with its password and what it may do. It is never a superuser.
            properties:
              cluster:
                description: The CassandraCluster, in the same namespace. It need not exist yet.
                maxLength: 63
                minLength: 1
                type: string
              datacenter:
                description: >-
                  The datacenter that the generated Secret sends clients to. The default is the
                  first by name, when it is generated.
                maxLength: 128
                minLength: 1
                nullable: true
                type: string
              grants:
                description: >-
                  What it may do. A permission that is taken off this list is revoked, unless it
                  came from elsewhere.
                items:
                  description: Permissions on a keyspace or a table.
                  properties:
                    keyspace:
                      description: The keyspace. The permissions are granted once it exists.
                      maxLength: 48
                      minLength: 1
                      type: string
                    permissions:
                      description: Cassandra's permissions, such as SELECT and MODIFY.
                      items:
                        description: What a role may do with a keyspace or a table.
                        enum:
                        - SELECT
                        - MODIFY
                        - CREATE
                        - ALTER
                        - DROP
                        - AUTHORIZE
                        - UNMASK
                        - SELECT_MASKED
                        type: string
                      maxItems: 8
                      minItems: 1
                      type: array
                    table:
                      description: One of its tables. The default is the keyspace itself, with every table.
                      maxLength: 222
                      minLength: 1
                      nullable: true
                      type: string
                  required:
                  - keyspace
                  - permissions
                  type: object
                maxItems: 256
                nullable: true
                type: array
              login:
                description: >-
                  Whether the role logs in. One that does not has no Secret, and holds grants for
                  its members. The default is true.
                nullable: true
                type: boolean
              memberOf:
                description: >-
                  Roles whose permissions it shares, by their names in Cassandra. Each needs a
                  CassandraRole.
                items:
                  type: string
                maxItems: 32
                nullable: true
                type: array
              name:
                description: The role's name in Cassandra. Its case is kept.
                maxLength: 128
                minLength: 1
                type: string
              secretName:
                description: |-
                  The Secret with its `password`. If there is none when the role is created, it is generated, with all that a
                  driver needs. The default is the resource's name and `-login`.
                maxLength: 253
                minLength: 1
                nullable: true
                type: string
              takeOver:
                description: |-
                  Lets this resource manage a role that exists already, which then gets the password in the Secret. The default
                  is false.
                nullable: true
                type: boolean
              whenDeleted:
                description: What happens to the data when the resource is deleted.
                enum:
                - Retain
                - Delete
                nullable: true
                type: string
            required:
            - cluster
            - name
            type: object
            x-kubernetes-validations:
            - message: spec.cluster and spec.name cannot change; create another resource
              rule: self.cluster == oldSelf.cluster && self.name == oldSelf.name
          status:
            description: Whether Cassandra has what is declared.
            nullable: true
            properties:
              conditions:
                description: Ready.
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              observedGeneration:
                description: The generation of the spec that this status is about.
                format: int64
                nullable: true
                type: integer
            type: object
        required:
        - spec
        title: CassandraRole
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: cassandraschedules.ringwright.dev
spec:
  group: ringwright.dev
  names:
    kind: CassandraSchedule
    plural: cassandraschedules
    shortNames:
    - rws
    singular: cassandraschedule
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.task.cluster
      name: Cluster
      type: string
    - jsonPath: .spec.task.operation
      name: Operation
      type: string
    - jsonPath: .spec.schedule
      name: Schedule
      type: string
    - jsonPath: .status.lastScheduleTime
      name: Last
      type: date
    - jsonPath: .status.message
      name: Message
      type: string
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: Has Ringwright create a CassandraTask at set times.
        properties:
          spec:
            description: Creates a task at set times.
            properties:
              historyLimit:
                description: >-
                  How many of its tasks are kept once they have ended, each with its snapshot if
                  it took one. The default is 5.
                format: int32
                maximum: 100.0
                minimum: 1.0
                nullable: true
                type: integer
              schedule:
                description: "The times, as the five fields of a crontab line: `0 2 * * 0` is 02:00 on Sundays."
                maxLength: 200
                minLength: 1
                type: string
              suspend:
                description: Creates no task while it is true. The default is false.
                nullable: true
                type: boolean
              task:
                description: The task. Its cluster cannot be changed.
                properties:
                  acceptDataLoss:
                    description: >-
                      For replace, goes ahead even if that member may hold the only copy of some
                      data. The default is false.
                    nullable: true
                    type: boolean
                  at:
                    description: >-
                      For restore, in place of `backup`, the time to go back to, such as
                      `2027-01-05T14:02:00Z`.
                    maxLength: 40
                    minLength: 1
                    nullable: true
                    type: string
                  backup:
                    description: For restore, the ID of one of this cluster's backups, or `latest`.
                    maxLength: 16
                    minLength: 1
                    nullable: true
                    type: string
                  cluster:
                    description: The CassandraCluster, which is in the same namespace.
                    maxLength: 63
                    minLength: 1
                    type: string
                  datacenter:
                    description: Only the members of this datacenter.
                    maxLength: 128
                    minLength: 1
                    nullable: true
                    type: string
                  hostId:
                    description: >-
                      For removenode, replace and release, the member, as in the cluster's
                      `status.members`.
                    maxLength: 36
                    minLength: 36
                    nullable: true
                    type: string
                  into:
                    description: For the restore of one table, another table of its keyspace that gets the rows.
                    maxLength: 222
                    minLength: 1
                    nullable: true
                    type: string
                  keyspaces:
                    description: Only these keyspaces.
                    items:
                      maxLength: 48
                      type: string
                    maxItems: 256
                    minItems: 1
                    nullable: true
                    type: array
                  operation:
                    description: What to do. Most are what nodetool's command of that name does.
                    enum:
                    - cleanup
                    - rebuild
                    - upgradesstables
                    - repair
                    - flush
                    - compact
                    - garbagecollect
                    - scrub
                    - verify
                    - snapshot
                    - clearsnapshot
                    - restart
                    - removenode
                    - replace
                    - release
                    - backup
                    - restore
                    type: string
                  overwrite:
                    description: >-
                      For restore, has the tables that exist truncated first, after a snapshot. The
                      default is false.
                    nullable: true
                    type: boolean
                  parallelism:
                    description: >-
                      How many nodes of one rack may work at once. The default is 1. A repair goes by
                      segments instead.
                    format: int32
                    maximum: 64.0
                    minimum: 1.0
                    nullable: true
                    type: integer
                  pods:
                    description: Only the members in these pods.
                    items:
                      maxLength: 253
                      type: string
                    maxItems: 1000
                    minItems: 1
                    nullable: true
                    type: array
                  rack:
                    description: Only the members of racks with this name.
                    maxLength: 128
                    minLength: 1
                    nullable: true
                    type: string
                  retries:
                    description: How often a node's failure is followed by another try. The default is 3.
                    format: int32
                    maximum: 100.0
                    minimum: 0.0
                    nullable: true
                    type: integer
                  snapshotName:
                    description: |-
                      For snapshot and clearsnapshot, the snapshot's name. For snapshot, the default is the task's name. For restore,
                      in place of `backup`, each node's last snapshot of the tables whose name begins so.
                    maxLength: 200
                    minLength: 1
                    nullable: true
                    type: string
                  sourceDatacenter:
                    description: For rebuild, the datacenter to copy from.
                    maxLength: 128
                    minLength: 1
                    nullable: true
                    type: string
                  tables:
                    description: Only these tables. There must then be exactly one keyspace.
                    items:
                      maxLength: 222
                      type: string
                    maxItems: 256
                    minItems: 1
                    nullable: true
                    type: array
                required:
                - cluster
                - operation
                type: object
                x-kubernetes-validations:
                - message: a schedule cannot move to another cluster; create a new one
                  rule: self.cluster == oldSelf.cluster
              timeZone:
                description: The time zone of those times, such as `Europe/Paris`. The default is UTC.
                maxLength: 64
                minLength: 1
                nullable: true
                type: string
            required:
            - schedule
            - task
            type: object
          status:
            description: What a schedule has done.
            nullable: true
            properties:
              lastScheduleTime:
                description: The latest time for which a task was created.
                format: date-time
                nullable: true
                type: string
              message:
                description: When the next task is due, or why none will be.
                type: string
            type: object
        required:
        - spec
        title: CassandraSchedule
        type: object
    served: true
    storage: true
    subresources:
      status: {}
