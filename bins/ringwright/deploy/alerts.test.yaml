# promtool test rules bins/ringwright/deploy/alerts.test.yaml
rule_files: [chart/files/alerts.yaml]
tests:
  - name: a replica that stands by is no leader
    interval: 1m
    input_series:
      - series: 'ringwright_leader{pod="a"}'
        values: 0x70
    promql_expr_test:
      - expr: count by (alertname, cassandra_cluster) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples:
          - {value: 1, labels: '{alertname="RingwrightNoLeader"}'}

  - name: a stopped or new cluster is not expected to serve
    interval: 1m
    input_series:
      - series: 'ringwright_leader{pod="a"}'
        values: 1x70
      - series: 'ringwright_cluster_condition{cassandra_namespace="n",cassandra_cluster="down",condition="Available"}'
        values: 0x70
      - series: 'ringwright_cluster_members{cassandra_namespace="n",cassandra_cluster="down",state="Down"}'
        values: 2x70
      - series: 'ringwright_cluster_members{cassandra_namespace="n",cassandra_cluster="down",state="Stopped"}'
        values: 0x70
      - series: 'ringwright_cluster_condition{cassandra_namespace="n",cassandra_cluster="stopping",condition="Available"}'
        values: 0x70
      - series: 'ringwright_cluster_members{cassandra_namespace="n",cassandra_cluster="stopping",state="Normal"}'
        values: 1x70
      - series: 'ringwright_cluster_members{cassandra_namespace="n",cassandra_cluster="stopping",state="Stopped"}'
        values: 2x70
      - series: 'ringwright_cluster_condition{cassandra_namespace="n",cassandra_cluster="new",condition="Available"}'
        values: 0x70
      - series: 'ringwright_cluster_members{cassandra_namespace="n",cassandra_cluster="new",state="Pending"}'
        values: 3x70
      - series: 'ringwright_cluster_condition{cassandra_namespace="n",cassandra_cluster="fine",condition="Available"}'
        values: 1x70
      - series: 'ringwright_cluster_members{cassandra_namespace="n",cassandra_cluster="fine",state="Normal"}'
        values: 3x70
    promql_expr_test:
      - expr: count by (alertname, cassandra_cluster) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples:
          - {value: 1, labels: '{alertname="RingwrightClusterUnavailable",cassandra_cluster="down"}'}

  - name: a short restart and a paused rollout are no trouble
    interval: 1m
    input_series:
      - series: 'ringwright_leader{pod="a"}'
        values: 1x70
      - series: 'ringwright_cluster_condition{cassandra_namespace="n",cassandra_cluster="down",condition="Degraded"}'
        values: 1x70
      - series: 'ringwright_cluster_condition{cassandra_namespace="n",cassandra_cluster="brief",condition="Degraded"}'
        values: 0x14 1x10
      - series: 'ringwright_cluster_blocked{cassandra_namespace="n",cassandra_cluster="full",reason="DiskSpace"}'
        values: 1x70
      - series: 'ringwright_cluster_blocked{cassandra_namespace="n",cassandra_cluster="paused",reason="RolloutPaused"}'
        values: 1x70
    promql_expr_test:
      - expr: count by (alertname, cassandra_cluster) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {value: 1, labels: '{alertname="RingwrightClusterDegraded",cassandra_cluster="down"}'}
          - {value: 1, labels: '{alertname="RingwrightClusterBlocked",cassandra_cluster="full"}'}

  - name: passes that fail or stop
    interval: 1m
    input_series:
      - series: 'ringwright_leader{pod="a"}'
        values: 1x70
      - series: 'ringwright_passes_total{outcome="failed"}'
        values: 0+6x70
      - series: 'ringwright_passes_total{outcome="idle"}'
        values: 0+6x70
      - series: 'ringwright_cluster_last_pass_timestamp_seconds{cassandra_namespace="n",cassandra_cluster="stuck"}'
        values: 0x70
      - series: 'ringwright_cluster_last_pass_timestamp_seconds{cassandra_namespace="n",cassandra_cluster="fine"}'
        values: 0+60x70
    promql_expr_test:
      - expr: count by (alertname, cassandra_cluster) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - {value: 1, labels: '{alertname="RingwrightPassesFailing"}'}
          - {value: 1, labels: '{alertname="RingwrightClusterUnattended",cassandra_cluster="stuck"}'}

  - name: six days are too few, and eight enough
    interval: 1m
    input_series:
      - series: 'ringwright_leader{pod="a"}'
        values: 1x70
      - series: 'ringwright_certificate_expiry_timestamp_seconds{cassandra_namespace="n",cassandra_cluster="six"}'
        values: 518400x70
      - series: 'ringwright_certificate_expiry_timestamp_seconds{cassandra_namespace="n",cassandra_cluster="eight"}'
        values: 691200x70
    promql_expr_test:
      - expr: count by (alertname, cassandra_cluster) (ALERTS{alertstate="firing"})
        eval_time: 65m
        exp_samples:
          - {value: 1, labels: '{alertname="RingwrightCertificateExpiring",cassandra_cluster="six"}'}

  - name: a deadline is near once seven tenths of the grace are gone, unless the cluster is stopped
    interval: 1m
    input_series:
      - series: 'ringwright_leader{pod="a"}'
        values: 1x70
      - series: 'ringwright_repair_deadline_timestamp_seconds{cassandra_namespace="n",cassandra_cluster="near"}'
        values: 259200x70
      - series: 'ringwright_repair_grace_seconds{cassandra_namespace="n",cassandra_cluster="near"}'
        values: 864000x70
      - series: 'ringwright_repair_deadline_timestamp_seconds{cassandra_namespace="n",cassandra_cluster="half"}'
        values: 432000x70
      - series: 'ringwright_repair_grace_seconds{cassandra_namespace="n",cassandra_cluster="half"}'
        values: 864000x70
      - series: 'ringwright_repair_deadline_timestamp_seconds{cassandra_namespace="n",cassandra_cluster="stopped"}'
        values: 259200x70
      - series: 'ringwright_repair_grace_seconds{cassandra_namespace="n",cassandra_cluster="stopped"}'
        values: 864000x70
      - series: 'ringwright_cluster_members{cassandra_namespace="n",cassandra_cluster="stopped",state="Stopped"}'
        values: 3x70
      - series: 'ringwright_repair_state{cassandra_namespace="n",cassandra_cluster="half",state="Failing"}'
        values: 1x70
      - series: 'ringwright_repair_state{cassandra_namespace="n",cassandra_cluster="near",state="Paused"}'
        values: 1x70
    promql_expr_test:
      - expr: count by (alertname, cassandra_cluster) (ALERTS{alertstate="firing"})
        eval_time: 65m
        exp_samples:
          - {value: 1, labels: '{alertname="RingwrightRepairDeadlineNear",cassandra_cluster="near"}'}
          - {value: 1, labels: '{alertname="RingwrightRepairFailing",cassandra_cluster="half"}'}

  - name: a backup that has failed or is long overdue is told of, unless the cluster is stopped
    interval: 1m
    input_series:
      - series: 'ringwright_leader{pod="a"}'
        values: 1x70
      - series: 'ringwright_backup_state{cassandra_namespace="n",cassandra_cluster="failed",state="Failed"}'
        values: 1x70
      - series: 'ringwright_backup_due_timestamp_seconds{cassandra_namespace="n",cassandra_cluster="failed"}'
        values: -3600x70
      - series: 'ringwright_backup_due_timestamp_seconds{cassandra_namespace="n",cassandra_cluster="old"}'
        values: -50000x70
      - series: 'ringwright_backup_due_timestamp_seconds{cassandra_namespace="n",cassandra_cluster="stopped"}'
        values: -50000x70
      - series: 'ringwright_cluster_members{cassandra_namespace="n",cassandra_cluster="stopped",state="Stopped"}'
        values: 3x70
    promql_expr_test:
      - expr: count by (alertname, cassandra_cluster) (ALERTS{alertstate="firing"})
        eval_time: 65m
        exp_samples:
          - {value: 1, labels: '{alertname="RingwrightBackupFailed",cassandra_cluster="failed"}'}
          - {value: 1, labels: '{alertname="RingwrightBackupOld",cassandra_cluster="old"}'}

  - name: a commit log may fill more of its volume than data may
    interval: 1m
    input_series:
      - series: 'ringwright_leader{pod="a"}'
        values: 1x70
      - series: 'ringwright_node_disk_free_bytes{cassandra_namespace="n",cassandra_cluster="roomy",cassandra_pod="p",volume="data"}'
        values: 31x70
      - series: 'ringwright_node_disk_size_bytes{cassandra_namespace="n",cassandra_cluster="roomy",cassandra_pod="p",volume="data"}'
        values: 100x70
      - series: 'ringwright_node_disk_free_bytes{cassandra_namespace="n",cassandra_cluster="roomy",cassandra_pod="p",volume="commitlog"}'
        values: 15x70
      - series: 'ringwright_node_disk_size_bytes{cassandra_namespace="n",cassandra_cluster="roomy",cassandra_pod="p",volume="commitlog"}'
        values: 100x70
      - series: 'ringwright_node_disk_free_bytes{cassandra_namespace="n",cassandra_cluster="tight",cassandra_pod="p",volume="data"}'
        values: 29x70
      - series: 'ringwright_node_disk_size_bytes{cassandra_namespace="n",cassandra_cluster="tight",cassandra_pod="p",volume="data"}'
        values: 100x70
      - series: 'ringwright_node_disk_free_bytes{cassandra_namespace="n",cassandra_cluster="log",cassandra_pod="p",volume="commitlog"}'
        values: 9x70
      - series: 'ringwright_node_disk_size_bytes{cassandra_namespace="n",cassandra_cluster="log",cassandra_pod="p",volume="commitlog"}'
        values: 100x70
    promql_expr_test:
      - expr: count by (alertname, cassandra_cluster) (ALERTS{alertstate="firing"})
        eval_time: 3m
        exp_samples:
          - {value: 1, labels: '{alertname="RingwrightDiskFilling",cassandra_cluster="tight"}'}
          - {value: 1, labels: '{alertname="RingwrightDiskFull",cassandra_cluster="log"}'}

  - name: a node that stays behind is told, and one that catches up is not
    interval: 1m
    input_series:
      - series: 'ringwright_leader{pod="a"}'
        values: 1x70
      - series: 'ringwright_node_pending_compactions{cassandra_namespace="n",cassandra_cluster="behind",cassandra_pod="p"}'
        values: 101x70
      - series: 'ringwright_node_pending_compactions{cassandra_namespace="n",cassandra_cluster="fine",cassandra_pod="p"}'
        values: 500x20 0x50
      - series: 'ringwright_node_hints_total{cassandra_namespace="n",cassandra_cluster="behind",cassandra_pod="p"}'
        values: 0+120x70
      - series: 'ringwright_node_hints_total{cassandra_namespace="n",cassandra_cluster="fine",cassandra_pod="p"}'
        values: 0+600x10 6000x60
      - series: 'ringwright_node_dropped_messages_total{cassandra_namespace="n",cassandra_cluster="behind",cassandra_pod="p",kind="write"}'
        values: 0+12x70
      - series: 'ringwright_node_dropped_messages_total{cassandra_namespace="n",cassandra_cluster="fine",cassandra_pod="p",kind="write"}'
        values: 0+3x70
    promql_expr_test:
      - expr: count by (alertname, cassandra_cluster) (ALERTS{alertstate="firing"})
        eval_time: 60m
        exp_samples:
          - {value: 1, labels: '{alertname="RingwrightCompactionsBehind",cassandra_cluster="behind"}'}
          - {value: 1, labels: '{alertname="RingwrightHintsPiling",cassandra_cluster="behind"}'}
          - {value: 1, labels: '{alertname="RingwrightMessagesDropped",cassandra_cluster="behind"}'}

  - name: clients suffer from errors and slow reads, and a scan may be slow
    interval: 1m
    input_series:
      - series: 'ringwright_leader{pod="a"}'
        values: 1x70
      - series: 'ringwright_node_requests_total{cassandra_namespace="n",cassandra_cluster="bad",cassandra_pod="p",kind="read"}'
        values: 0+1000x70
      - series: 'ringwright_node_request_errors_total{cassandra_namespace="n",cassandra_cluster="bad",cassandra_pod="p",kind="read",cause="timeout"}'
        values: 0+20x70
      - series: 'ringwright_node_requests_total{cassandra_namespace="n",cassandra_cluster="fine",cassandra_pod="p",kind="read"}'
        values: 0+1000x70
      - series: 'ringwright_node_request_errors_total{cassandra_namespace="n",cassandra_cluster="fine",cassandra_pod="p",kind="read",cause="timeout"}'
        values: 0+5x70
      - series: 'ringwright_node_request_latency_seconds{cassandra_namespace="n",cassandra_cluster="bad",cassandra_pod="p",kind="read",percentile="99"}'
        values: 0.6x70
      - series: 'ringwright_node_request_latency_seconds{cassandra_namespace="n",cassandra_cluster="fine",cassandra_pod="p",kind="scan",percentile="99"}'
        values: 3x70
    promql_expr_test:
      - expr: count by (alertname, cassandra_cluster) (ALERTS{alertstate="firing"})
        eval_time: 60m
        exp_samples:
          - {value: 1, labels: '{alertname="RingwrightRequestsFailing",cassandra_cluster="bad"}'}
          - {value: 1, labels: '{alertname="RingwrightLatencyHigh",cassandra_cluster="bad"}'}
