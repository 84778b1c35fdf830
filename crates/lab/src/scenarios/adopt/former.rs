//! Rings of three nodes that the operator has had no part in.

use std::{fs, net::IpAddr, process::Command};

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::Service;
use serde_json::{Value, json};

use crate::{
    command::run,
    handle::{Handle, until},
    lab,
    rig::kubelet::is_ready,
    scenarios::outsider,
    tools,
};

pub const SIZE: usize = 3;
pub const PASSWORD: &str = "from the chart";

struct Layout {
    user: u32,
    claim: &'static str,
    mount: &'static str,
    /// Holds the folders of the tables, the commit log and the hints.
    storage: &'static str,
    settings: Value,
    variables: Value,
}

fn objects(cluster: &Handle, Layout { user, claim, mount, storage, mut settings, variables }: Layout) -> Vec<Value> {
    let seeds: Vec<_> =
        (0..SIZE).map(|n| format!("db-{n}.db-headless.{}.svc.cluster.local", cluster.namespace)).collect();
    // The nodes start together, with nothing to stream.
    settings["auto_bootstrap"] = json!(false);
    settings["endpoint_snitch"] = json!("SimpleSnitch");
    let mut env = vec![json!({"name": "IP", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}})];
    env.extend(variables.as_array().into_iter().flatten().cloned());
    let container = json!({
        "name": "cassandra", "image": format!("cassandra:{}", lab::CASSANDRA_VERSION), "env": env,
        "command": ["bash", "-c", outsider::script(cluster, &seeds.join(","), &settings, storage)],
        "ports": [{"name": "native", "containerPort": 9042}], "volumeMounts": [{"name": claim, "mountPath": mount}],
        "readinessProbe": {"tcpSocket": {"port": 9042}, "periodSeconds": 2},
        "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
    });
    let ids = json!({"runAsNonRoot": true, "runAsUser": user, "runAsGroup": user, "fsGroup": user, "seccompProfile": {"type": "RuntimeDefault"}});
    let (labels, volume) = (
        json!({"app": "db"}),
        json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "512Mi"}}}),
    );
    let ports = json!([{"name": "cql", "port": 9042, "targetPort": "native"}]);
    vec![
        json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "db"}, "spec": {"selector": labels, "ports": ports}}),
        json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "db-headless"},
            "spec": {"selector": labels, "ports": ports, "clusterIP": "None", "publishNotReadyAddresses": true}}),
        json!({"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": "db"},
            "spec": {"selector": {"matchLabels": labels}, "maxUnavailable": 1}}),
        json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": {"name": "db"}, "spec": {
            "replicas": SIZE, "serviceName": "db-headless", "podManagementPolicy": "Parallel", "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": {"containers": [container], "securityContext": ids}},
            "volumeClaimTemplates": [{"metadata": {"name": claim}, "spec": volume}],
        }}),
    ]
}

/// The StatefulSet `db`, with no passwords. Returns the address of its Service.
pub async fn start_plain(cluster: &Handle) -> Result<IpAddr> {
    let (mount, settings) = ("/var/lib/cassandra", json!({"cluster_name": "Test Cluster"}));
    let layout = Layout { user: 999, claim: "volume", mount, storage: mount, settings, variables: json!([]) };
    let file = lab::state_dir().join("former.json");
    fs::write(&file, json!({"apiVersion": "v1", "kind": "List", "items": objects(cluster, layout)}).to_string())?;
    run(Command::new("kubectl").args(["apply", "-n", &cluster.namespace, "-f"]).arg(file))?;
    await_ready(cluster).await
}

/// The Helm release `db`, with the paths, user, tokens and Secret of Bitnami's chart.
pub async fn start_like_bitnami(cluster: &Handle) -> Result<IpAddr> {
    let password = json!({"secretKeyRef": {"name": "db", "key": "cassandra-password"}});
    let layout = Layout {
        user: 1001,
        claim: "data",
        mount: "/bitnami/cassandra",
        storage: "/bitnami/cassandra/data",
        settings: json!({"cluster_name": "cassandra", "num_tokens": 256, "authenticator": "PasswordAuthenticator", "authorizer": "CassandraAuthorizer",
            "data_file_directories": ["/bitnami/cassandra/data/data"], "commitlog_directory": "/bitnami/cassandra/data/commitlog"}),
        variables: json!([{"name": "CASSANDRA_USER", "value": "cassandra"}, {"name": "CASSANDRA_PASSWORD", "valueFrom": password}]),
    };
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "db"}, "stringData": {"cassandra-password": PASSWORD}});
    let chart = tempfile::tempdir()?;
    fs::create_dir(chart.path().join("templates"))?;
    fs::write(chart.path().join("Chart.yaml"), "apiVersion: v2\nname: cassandra\nversion: 1.0.0\n")?;
    for (number, object) in objects(cluster, layout).into_iter().chain([secret]).enumerate() {
        fs::write(chart.path().join(format!("templates/{number}.yaml")), format!("{object:#}"))?;
    }
    run(tools::helm()?.args(["install", "db", "-n", &cluster.namespace]).arg(chart.path()))?;
    await_ready(cluster).await
}

async fn await_ready(cluster: &Handle) -> Result<IpAddr> {
    let serve = async || Ok((cluster.pods().await?.iter().filter(|pod| is_ready(pod)).count() == SIZE).then_some(()));
    until("the former cluster", cluster.patience, serve).await?;
    let address = cluster.api::<Service>().get("db").await?.spec.and_then(|spec| spec.cluster_ip);
    Ok(address.context("the Service has no address")?.parse()?)
}
