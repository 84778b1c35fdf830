# A Prometheus rule file. The chart wraps it in a PrometheusRule.
groups:
  - name: ringwright
    rules:
      - alert: RingwrightNoLeader
        expr: absent(ringwright_leader == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No Ringwright operator is working, or none is scraped
          description: Cassandra goes on serving, but nothing is changed and the other alerts are silent. Read the operator's log.
          runbook_url: docs/runbooks/alerts.md#ringwrightnoleader

      - alert: RingwrightPassesFailing
        expr: |
          sum by (job) (rate(ringwright_passes_total{outcome="failed"}[10m]))
            / sum by (job) (rate(ringwright_passes_total[10m])) > 0.25
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Over a quarter of the operator's passes fail
          description: Its log names the cluster and the error.
          runbook_url: docs/runbooks/alerts.md#ringwrightpassesfailing

      - alert: RingwrightClusterUnattended
        expr: time() - max by (cassandra_namespace, cassandra_cluster) (ringwright_cluster_last_pass_timestamp_seconds) > 300
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: No pass has succeeded for {{ $labels.cassandra_namespace }}/{{ $labels.cassandra_cluster }}
          description: The cluster's status may be out of date. Read the operator's log.
          runbook_url: docs/runbooks/alerts.md#ringwrightclusterunattended

      # A cluster that is stopped, or has yet to have a member, is not expected to serve.
      - alert: RingwrightClusterUnavailable
        expr: |
          max by (cassandra_namespace, cassandra_cluster) (ringwright_cluster_condition{condition="Available"}) == 0
            and on (cassandra_namespace, cassandra_cluster) ringwright_cluster_members{state=~"Normal|Down|Restarting"} > 0
            unless on (cassandra_namespace, cassandra_cluster) ringwright_cluster_members{state="Stopped"} > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Some data of {{ $labels.cassandra_namespace }}/{{ $labels.cassandra_cluster }} may have no local quorum
          description: "`ringwright status` shows which members are down."
          runbook_url: docs/runbooks/alerts.md#ringwrightclusterunavailable

      - alert: RingwrightClusterDegraded
        expr: max by (cassandra_namespace, cassandra_cluster) (ringwright_cluster_condition{condition="Degraded"}) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A member of {{ $labels.cassandra_namespace }}/{{ $labels.cassandra_cluster }} is down, or a repair is owed
          description: "`ringwright status` shows which."
          runbook_url: docs/runbooks/alerts.md#ringwrightclusterdegraded

      # A paused rollout was asked for.
      - alert: RingwrightClusterBlocked
        expr: max by (cassandra_namespace, cassandra_cluster, reason) (ringwright_cluster_blocked{reason!="RolloutPaused"}) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A change to {{ $labels.cassandra_namespace }}/{{ $labels.cassandra_cluster }} is refused for {{ $labels.reason }}
          description: "`ringwright status` gives the way out."
          runbook_url: docs/runbooks/alerts.md#ringwrightclusterblocked

      # Seven tenths of the grace are gone, and a healthy cycle uses five. A stopped cluster takes no deletes.
      - alert: RingwrightRepairDeadlineNear
        expr: |
          min by (cassandra_namespace, cassandra_cluster) (
            ringwright_repair_deadline_timestamp_seconds - 0.3 * ringwright_repair_grace_seconds
          ) < time()
            unless on (cassandra_namespace, cassandra_cluster) ringwright_cluster_members{state="Stopped"} > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: A table of {{ $labels.cassandra_namespace }}/{{ $labels.cassandra_cluster }} may not be repaired within its gc_grace_seconds
          description: "Deleted rows can then come back. `ringwright status` names the table, and what holds its repair up."
          runbook_url: docs/runbooks/alerts.md#ringwrightrepairdeadlinenear

      - alert: RingwrightRepairFailing
        expr: max by (cassandra_namespace, cassandra_cluster, state) (ringwright_repair_state{state=~"Failing|Unknown"}) == 1
          unless on (cassandra_namespace, cassandra_cluster) ringwright_cluster_condition{condition="Available"} == 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: The repair of {{ $labels.cassandra_namespace }}/{{ $labels.cassandra_cluster }} is {{ $labels.state }}
          description: "`ringwright status` gives the error."
          runbook_url: docs/runbooks/alerts.md#ringwrightrepairfailing

      - alert: RingwrightBackupFailed
        expr: max by (cassandra_namespace, cassandra_cluster) (ringwright_backup_state{state="Failed"}) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The last backup of {{ $labels.cassandra_namespace }}/{{ $labels.cassandra_cluster }} has failed
          description: "`ringwright status` gives the error, and the last good backup."
          runbook_url: docs/runbooks/alerts.md#ringwrightbackupfailed

      - alert: RingwrightBackupOld
        expr: |
          time() - min by (cassandra_namespace, cassandra_cluster) (ringwright_backup_due_timestamp_seconds) > 12 * 3600
            unless on (cassandra_namespace, cassandra_cluster) ringwright_cluster_members{state="Stopped"} > 0
        for: 1h
        labels: {severity: critical}
        annotations:
          summary: A backup of {{ $labels.cassandra_namespace }}/{{ $labels.cassandra_cluster }} has been due for over 12 hours
          description: "`ringwright status` shows what holds it up."
          runbook_url: docs/runbooks/alerts.md#ringwrightbackupold

      - alert: RingwrightCertificateExpiring
        expr: |
          min by (cassandra_namespace, cassandra_cluster, certificate) (ringwright_certificate_expiry_timestamp_seconds)
            - time() < 7 * 86400
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: The {{ $labels.certificate }} certificate of {{ $labels.cassandra_namespace }}/{{ $labels.cassandra_cluster }} has under a week left
          description: It should have been renewed by now. Look at its issuer, and at whether the cluster is Blocked.
          runbook_url: docs/runbooks/alerts.md#ringwrightcertificateexpiring

  - name: ringwright-nodes
    rules:
      # The commit log is meant to fill its share of a volume.
      - alert: RingwrightDiskFilling
        expr: |
          max by (cassandra_namespace, cassandra_cluster, cassandra_pod, volume) (
            1 - ringwright_node_disk_free_bytes{volume="data"} / ringwright_node_disk_size_bytes
          ) > 0.7
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: The data volume of {{ $labels.cassandra_namespace }}/{{ $labels.cassandra_pod }} is over 70% full
          description: A large compaction may soon find no room.
          runbook_url: docs/runbooks/alerts.md#ringwrightdiskfilling

      - alert: RingwrightDiskFull
        expr: |
          max by (cassandra_namespace, cassandra_cluster, cassandra_pod, volume) (
            1 - ringwright_node_disk_free_bytes / ringwright_node_disk_size_bytes
          ) > 0.9
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The {{ $labels.volume }} volume of {{ $labels.cassandra_namespace }}/{{ $labels.cassandra_pod }} is over 90% full
          description: Repair pauses at this point, and Cassandra stops serving once a flush fails.
          runbook_url: docs/runbooks/alerts.md#ringwrightdiskfull

      - alert: RingwrightCompactionsBehind
        expr: |
          max by (cassandra_namespace, cassandra_cluster, cassandra_pod) (ringwright_node_pending_compactions) > 100
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Over 100 compactions are pending on {{ $labels.cassandra_namespace }}/{{ $labels.cassandra_pod }}
          description: Reads get slower, and its ranges are not repaired.
          runbook_url: docs/runbooks/alerts.md#ringwrightcompactionsbehind

      - alert: RingwrightHintsPiling
        expr: |
          sum by (cassandra_namespace, cassandra_cluster, cassandra_pod) (rate(ringwright_node_hints_total[5m])) > 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Hints keep being written on {{ $labels.cassandra_namespace }}/{{ $labels.cassandra_pod }}
          description: Another replica is down, or too slow to take its writes.
          runbook_url: docs/runbooks/alerts.md#ringwrighthintspiling

      - alert: RingwrightMessagesDropped
        expr: |
          sum by (cassandra_namespace, cassandra_cluster, cassandra_pod) (rate(ringwright_node_dropped_messages_total[5m])) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Messages are dropped on {{ $labels.cassandra_namespace }}/{{ $labels.cassandra_pod }}
          description: The node is overloaded, and may be missing writes.
          runbook_url: docs/runbooks/alerts.md#ringwrightmessagesdropped

      - alert: RingwrightRequestsFailing
        expr: |
          sum by (cassandra_namespace, cassandra_cluster) (rate(ringwright_node_request_errors_total[5m]))
            / sum by (cassandra_namespace, cassandra_cluster) (rate(ringwright_node_requests_total[5m])) > 0.01
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: Over 1% of the requests to {{ $labels.cassandra_namespace }}/{{ $labels.cassandra_cluster }} fail
          description: They time out, or find too few replicas.
          runbook_url: docs/runbooks/alerts.md#ringwrightrequestsfailing

      - alert: RingwrightLatencyHigh
        expr: |
          max by (cassandra_namespace, cassandra_cluster, cassandra_pod, kind) (
            ringwright_node_request_latency_seconds{percentile="99", kind=~"read|write"}
          ) > 0.5
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: One {{ $labels.kind }} in a hundred takes over half a second on {{ $labels.cassandra_namespace }}/{{ $labels.cassandra_pod }}
          description: That is the time at the coordinator, with its wait for the replicas.
          runbook_url: docs/runbooks/alerts.md#ringwrightlatencyhigh
