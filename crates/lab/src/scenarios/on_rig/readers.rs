//! What `kubectl wait`, Argo CD's health check and `ringwright status` make of the statuses that the operator writes.

use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use futures::{StreamExt, TryStreamExt};
use kube::{
    ResourceExt,
    api::{WatchEvent, WatchParams},
};
use ringwright_api::{CassandraCluster, CassandraTask};
use serde_json::{Value, json};

use crate::{
    command,
    handle::{Handle, operator_binary},
    rig::operator::{Operator, Rig},
    scenarios::declared::Declared,
    tools,
};

const HEALTH_CHECKS: &str = include_str!("../../../../../docs/examples/argocd-health.yaml");

/// Takes a Ready cluster of two nodes, and leaves one.
pub async fn run(rig: &Rig, operator: &Operator, cluster: &mut Handle) -> Result<()> {
    an_older_generation_is_never_ready(rig, operator, cluster).await?;

    println!("   Argo CD's check tells a pause and a stop from a block, and follows a task");
    let original = cluster.manifest.clone();
    let cases = [
        (json!({"rollout": {"paused": true}, "config": {"jvm": {"heap": "512Mi"}}}), "RolloutPaused", "Suspended"),
        (json!({"clusterName": "another"}), "ImmutableField", "Degraded"),
        (json!({"stopped": true}), "Stopped", "Suspended"),
    ];
    for (edit, reason, expected) in cases {
        cluster.edit(&edit);
        cluster.apply().await?;
        cluster.wait(reason, |status| status.condition("Ready").is_some_and(|ready| ready.reason == reason)).await?;
        expect_health(rig, &json!(stored(cluster).await?), expected)?;
        cluster.manifest.clone_from(&original);
    }
    cluster.resize(2).await?;
    for (name, keyspace, expected) in [("works", "system_auth", "Healthy"), ("fails", "absent", "Degraded")] {
        cluster.submit(name, json!({"operation": "flush", "keyspaces": [keyspace], "retries": 0})).await?;
        cluster.outcome(name).await?;
        let task = cluster.api::<CassandraTask>().get(name).await?;
        expect_health(rig, &json!(task), expected)?;
        expect_health(rig, &json!(CassandraTask { status: None, ..task }), "Progressing")?;
    }
    follows_keyspaces_and_roles(rig, cluster).await
}

async fn follows_keyspaces_and_roles(rig: &Rig, cluster: &Handle) -> Result<()> {
    println!("   Argo CD's check tells a keyspace or role that waits from one that is refused");
    let grants = json!({"grants": [{"keyspace": "absent", "permissions": ["SELECT"]}], "whenDeleted": "Delete"});
    let cases = [
        (Declared::keyspace(cluster, "orders", &json!({"replicas": {"c": 2}})), "Settled", "Healthy"),
        (Declared::keyspace(cluster, "orders", &json!({"replicas": {"c": 1}})), "ChangeNotAllowed", "Degraded"),
        (Declared::role(cluster, "group", &json!({"login": false, "name": "cassandra"})), "InvalidSpec", "Degraded"),
        (Declared::role(cluster, "reader", &grants), "Waiting", "Progressing"),
    ];
    for (resource, reason, expected) in &cases {
        resource.apply().await?;
        resource.stands(reason).await?;
        let mut found = resource.stored().await?;
        expect_health(rig, &json!(found), expected)?;
        found.metadata.generation = found.metadata.generation.map(|generation| generation + 1);
        expect_health(rig, &json!(found), "Progressing")?;
    }
    for (resource, ..) in &cases[1..] {
        resource.delete().await?;
    }
    Ok(())
}

async fn stored(cluster: &Handle) -> Result<CassandraCluster> {
    Ok(cluster.api().get(cluster.name()).await?)
}

async fn an_older_generation_is_never_ready(rig: &Rig, operator: &Operator, cluster: &mut Handle) -> Result<()> {
    println!("   `kubectl wait`, Argo CD's check and `status` take no older generation for Ready");
    let before = stored(cluster).await?;
    wait_for_ready(rig, cluster, "60s").await?;
    expect_health(rig, &json!(before), "Healthy")?;
    expect_health(rig, &json!(CassandraCluster { status: None, ..before.clone() }), "Progressing")?;

    operator.kill();
    cluster.set_size(3);
    cluster.apply().await?;
    let unseen = stored(cluster).await?;
    expect_health(rig, &json!(unseen), "Progressing")?;
    let ready = unseen.status.as_ref().and_then(|status| status.condition("Ready"));
    ensure!(ready.is_some_and(|ready| ready.status == "True"), "the old status should still say Ready");
    let refusal = wait_for_ready(rig, cluster, "1s").await.err().context("kubectl took the old status")?;
    ensure!(refusal.to_string().contains("timed out"), "kubectl failed for another reason: {refusal}");

    // This API server does not proxy to loopback, so only the operator's report is to be had.
    let mut status = Command::new(operator_binary()?);
    status.args(["status", "-o", "json", "-n", &cluster.namespace, "--kubeconfig"]).arg(rig.plane.kubeconfig());
    let sheet = serde_json::from_str::<Value>(&command::run(&mut status)?)?["clusters"][0].take();
    ensure!(
        sheet["ready"] == false && sheet["reason"] == "Pending" && sheet["nodes"][1]["state"] == "Normal",
        "status shows {sheet}"
    );

    operator.start()?;
    wait_for_ready(rig, cluster, "90s").await?;
    // Whenever kubectl had looked, it would have seen one of these.
    let since = before.resource_version().context("the resource has no version")?;
    let mut versions = cluster.api::<CassandraCluster>().watch(&WatchParams::default(), &since).await?.boxed();
    while let Some(event) = versions.try_next().await? {
        let WatchEvent::Modified(version) = event else { continue };
        // The operator may have written a last status before the edit.
        if version.metadata.generation == before.metadata.generation {
            continue;
        }
        let status = version.status.clone().unwrap_or_default();
        let ready = status.condition("Ready").context("a status has no Ready condition")?;
        ensure!(ready.observed_generation.is_some(), "kubectl would take a condition with no generation");
        if ready.status == "True" && ready.observed_generation >= version.metadata.generation {
            ensure!(status.up == Some(3), "generation {:?} was Ready too early", version.metadata.generation);
            return expect_health(rig, &json!(version), "Healthy");
        }
        ensure!(health(rig, &json!(version))? != "Healthy", "Argo CD's check takes {status:?} for healthy");
    }
    bail!("kubectl was satisfied, but no version of the resource was Ready")
}

async fn wait_for_ready(rig: &Rig, cluster: &Handle, timeout: &str) -> Result<()> {
    let mut kubectl = Command::new(tools::kubernetes()?.join("kubectl"));
    kubectl.env("KUBECONFIG", rig.plane.kubeconfig()).arg("--cache-dir").arg(rig.logs.join("kubectl"));
    kubectl.args(["wait", "--for=condition=Ready", "--timeout", timeout, "-n", &cluster.namespace]);
    kubectl.args(["rwc", cluster.name()]);
    tokio::task::spawn_blocking(move || command::run(&mut kubectl)).await?.map(drop)
}

fn expect_health(rig: &Rig, object: &Value, expected: &str) -> Result<()> {
    let found = health(rig, object)?;
    ensure!(found == expected, "Argo CD's check gives {found}, not {expected}, for {object}");
    Ok(())
}

/// Runs the check as Argo CD does: in Lua 5.1, with no library for strings.
fn health(rig: &Rig, object: &Value) -> Result<String> {
    let checks: Value = serde_saphyr::from_str(HEALTH_CHECKS)?;
    let kind = object["kind"].as_str().context("the object has no kind")?;
    let script = checks["data"][format!("resource.customizations.health.ringwright.dev_{kind}")].as_str();
    let program = format!(
        "obj = {}\nstring, math, io, getmetatable('').__index = nil\nprint((function()\n{}\nend)().status)",
        literal(object),
        script.context("there is no check for this kind")?
    );
    let file = rig.logs.join("health.lua");
    std::fs::write(&file, program)?;
    Ok(command::run(Command::new(tools::lua()?).arg(file))?.trim().to_owned())
}

fn literal(value: &Value) -> String {
    let quoted = |text: &str| format!("'{}'", text.bytes().map(|byte| format!("\\{byte:03}")).collect::<String>());
    let table = |items: Vec<String>| format!("{{{}}}", items.join(","));
    match value {
        Value::Null => "nil".to_owned(),
        Value::Bool(_) | Value::Number(_) => value.to_string(),
        Value::String(text) => quoted(text),
        Value::Array(items) => table(items.iter().map(literal).collect()),
        Value::Object(fields) => {
            table(fields.iter().map(|(name, field)| format!("[{}]={}", quoted(name), literal(field))).collect())
        }
    }
}
