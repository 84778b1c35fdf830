# Turns `type=ClientRequest,scope=Read,name=Latency` into `cassandra_clientrequest_latency{scope="Read"}`.
lowercaseOutputName: true
includeObjectNames:
  - org.apache.cassandra.metrics:type=Cache,*
  - org.apache.cassandra.metrics:type=Client,*
  - org.apache.cassandra.metrics:type=ClientRequest,*
  - org.apache.cassandra.metrics:type=CommitLog,*
  - org.apache.cassandra.metrics:type=Compaction,*
  - org.apache.cassandra.metrics:type=CQL,*
  - org.apache.cassandra.metrics:type=DroppedMessage,*
  - org.apache.cassandra.metrics:type=HintsService,*
  - org.apache.cassandra.metrics:type=ReadRepair,*
  - org.apache.cassandra.metrics:type=Storage,*
  - org.apache.cassandra.metrics:type=Streaming,*
  - org.apache.cassandra.metrics:type=ThreadPools,*
  # Every table has over a hundred metrics, and reading them all makes a scrape take many seconds.
  - org.apache.cassandra.metrics:type=Table,name=LiveDiskSpaceUsed,*
  - org.apache.cassandra.metrics:type=Table,name=LiveSSTableCount,*
  - org.apache.cassandra.metrics:type=Table,name=MaxPartitionSize,*
  - org.apache.cassandra.metrics:type=Table,name=PendingCompactions,*
  - org.apache.cassandra.metrics:type=Table,name=ReadLatency,*
  - org.apache.cassandra.metrics:type=Table,name=TombstoneScannedHistogram,*
  - org.apache.cassandra.metrics:type=Table,name=WriteLatency,*
rules:
  - pattern: 'org.apache.cassandra.metrics<type=(\w+)(?:, keyspace=([^,]+))?(?:, path=[^,]+)?(?:, scope=([^,]+))?, name=(\w+)><>(?:Value|Count)\b'
    name: cassandra_$1_$4
    labels: {keyspace: $2, scope: $3}
    cache: true
  - pattern: 'org.apache.cassandra.metrics<type=(\w+)(?:, keyspace=([^,]+))?(?:, scope=([^,]+))?, name=(\w+)><>(50|95|99)thPercentile'
    name: cassandra_$1_$4_p$5
    type: GAUGE
    labels: {keyspace: $2, scope: $3}
    cache: true
