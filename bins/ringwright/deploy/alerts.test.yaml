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
