//! What a pod of any backend can be given: metrics, configuration fragments and, for Icarus, the sidecar's settings.

use std::{net::IpAddr, process::Command};

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::{ResourceExt, api::PostParams};
use ringwright_api::CassandraClusterStatus;
use ringwright_pod::{PROMETHEUS_PORT, mounts};
use serde_json::json;

use crate::{
    command,
    handle::Handle,
    lab,
    scenarios::{evidence, workload},
};

/// The first word shows that this file is in use.
const LOGBACK: &str = r#"<configuration>
  <appender name="out" class="ch.qos.logback.core.ConsoleAppender">
    <encoder><pattern>from-a-fragment %-5level %date %logger{0}: %msg%n</pattern></encoder>
  </appender>
  <root level="INFO"><appender-ref ref="out"/></root>
</configuration>"#;
const BACKUP_KEY: &str = r#"{"type": "made up"}"#;

pub async fn configure(cluster: &mut Handle, with_sidecar: bool) -> Result<()> {
    let data = json!({"tuning.yaml": "tombstone_warn_threshold: 1234\n", "logback.xml": LOGBACK});
    let fragments = serde_json::from_value(json!({"metadata": {"name": "fragments"}, "data": data}))?;
    cluster.api::<ConfigMap>().create(&PostParams::default(), &fragments).await?;
    cluster.edit(&json!({"config": {"configMapName": "fragments"}, "prometheus": {"enabled": true}}));
    if with_sidecar {
        let secret = json!({"metadata": {"name": "backup"}, "stringData": {"gcp.json": BACKUP_KEY}});
        cluster.api::<Secret>().create(&PostParams::default(), &serde_json::from_value(secret)?).await?;
        cluster.edit(&json!({"management": {"sidecar": {
            "image": lab::ICARUS_IMAGE,
            "env": {"JAVA_TOOL_OPTIONS": "-XX:+UseSerialGC -XX:TieredStopAtLevel=1", "NOTE": "costs $(POD_NAME)"},
            "resources": {"limits": {"memory": "512Mi"}},
            "backupSecretName": "backup",
        }}}));
    }
    Ok(())
}

pub async fn check(cluster: &Handle, status: &CassandraClusterStatus) -> Result<()> {
    let node = *workload::addresses(status)?.first().context("the cluster has no member")?;
    let pod = cluster.pods().await?.first().context("the cluster has no pod")?.name_any();
    check_fragments(cluster, node).await?;
    check_metrics(cluster, &pod)?;
    if cluster.manifest["spec"]["management"]["sidecar"].is_object() {
        check_sidecar(cluster, &pod)?;
    }
    Ok(())
}

async fn check_fragments(cluster: &Handle, node: IpAddr) -> Result<()> {
    let session = workload::login(node, &cluster.superuser().await?).await?;
    let value = workload::setting(&session, "tombstone_warn_threshold").await?;
    ensure!(value == "1234", "Cassandra runs with tombstone_warn_threshold {value}, not the fragment's");
    let log = evidence::cassandra_log(&cluster.namespace)?;
    let is_marked = |line: &str| line.contains("from-a-fragment") && line.contains("Starting listening for CQL");
    ensure!(log.iter().any(|(_, _, line)| is_marked(line)), "Cassandra does not log by the fragment's logback.xml");
    Ok(())
}

fn check_metrics(cluster: &Handle, pod: &str) -> Result<()> {
    let path = format!("/api/v1/namespaces/{}/pods/{pod}:{PROMETHEUS_PORT}/proxy/metrics", cluster.namespace);
    let metrics = command::run(Command::new("kubectl").args(["get", "--raw", &path]))?;
    for series in [
        "cassandra_storage_load",
        r#"cassandra_clientrequest_latency{scope="Read"}"#,
        r#"cassandra_table_livediskspaceused{keyspace="system",scope="local"}"#,
    ] {
        let value = metrics.lines().find_map(|line| line.strip_prefix(series)?.trim().parse::<f64>().ok());
        ensure!(value.is_some_and(|value| value > 0.0), "the metric {series} is {value:?}");
    }
    println!(
        "   {pod} serves {} series of Cassandra's",
        metrics.lines().filter(|l| l.starts_with("cassandra_")).count()
    );
    Ok(())
}

fn check_sidecar(cluster: &Handle, pod: &str) -> Result<()> {
    let marker = format!("ls {}/ringwright-marker.json", mounts::DATA);
    for (script, expected) in [
        (r#"echo "$NOTE""#, "costs $(POD_NAME)"),
        (r#"cat "$GOOGLE_APPLICATION_CREDENTIALS""#, BACKUP_KEY),
        ("cat /etc/pod-info/name", pod),
        (&marker, "ringwright-marker.json"),
    ] {
        let mut exec = Command::new("kubectl");
        exec.args(["--namespace", &cluster.namespace, "exec", pod, "--container", "sidecar", "--", "sh", "-c", script]);
        let output = command::run(&mut exec)?;
        ensure!(output.trim().ends_with(expected), "in the sidecar, `{script}` prints {output:?}");
    }
    Ok(())
}
