//! The Helm release, and its replicas as a user sees them.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rustix::process::{Signal, kill_process};

use crate::{
    command::{run, run_line},
    handle::until,
    scenarios::{hands, operator::NAMESPACE},
    tools,
};

pub const CHART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../bins/ringwright/deploy/chart");
const ALERTS: &str = include_str!("../../../../../bins/ringwright/deploy/chart/files/alerts.yaml");

fn kubectl(args: &str) -> Result<String> {
    run_line(&format!("kubectl --namespace {NAMESPACE} {args}"))
}

/// Installs two replicas that serve only `served`, in a new namespace at the `restricted` level.
pub fn install(served: &str) -> Result<()> {
    kubectl(&format!("create namespace {NAMESPACE}"))?;
    kubectl(&format!("label namespace {NAMESPACE} pod-security.kubernetes.io/enforce=restricted"))?;
    let values = format!("image.tag=lab,replicas=2,log.format=json,namespaces={{{served}}}");
    // Another scenario may have applied the CRDs with kubectl.
    helm("install", &["--take-ownership", "--force-conflicts", "--set", &values])
}

pub fn upgrade(tag: &str) -> Result<()> {
    helm("upgrade", &["--reuse-values", "--set", &format!("image.tag={tag}")])
}

fn helm(verb: &str, flags: &[&str]) -> Result<()> {
    run(tools::helm()?.args([verb, "ringwright", CHART, "--namespace", NAMESPACE, "--wait"]).args(flags)).map(drop)
}

pub fn uninstall() -> Result<()> {
    run(tools::helm()?.args(["uninstall", "ringwright", "--namespace", NAMESPACE, "--wait"])).map(drop)
}

pub fn replicas() -> Result<Vec<String>> {
    let names =
        kubectl("get pods --selector ringwright.dev/operator=true --output jsonpath={.items[*].metadata.name}")?;
    Ok(names.split_whitespace().map(str::to_owned).collect())
}

/// Waits until the Lease names a holder that is not among `former`.
pub async fn leader(former: &[String]) -> Result<String> {
    until("a leader", Duration::from_secs(120), async || {
        let holder = kubectl("get lease ringwright --ignore-not-found --output jsonpath={.spec.holderIdentity}")?;
        Ok(Some(holder).filter(|holder| !holder.is_empty() && !former.contains(holder)))
    })
    .await
}

/// As when its worker loses power: the Lease is not released, and the container does not come back.
pub fn kill(pod: &str) -> Result<()> {
    let process = hands::processes(|line, _| line.contains(&format!("\0--identity={pod}\0")))?.pop();
    let process = process.context("the leader has no process")?;
    // Held still first, or it would get the kubelet's SIGTERM and hand over.
    kill_process(process, Signal::STOP)?;
    let deleted = kubectl(&format!("delete pod {pod} --wait=false"));
    kill_process(process, Signal::KILL)?;
    deleted.map(drop)
}

pub fn metrics(pod: &str) -> Result<String> {
    run_line(&format!("kubectl get --raw /api/v1/namespaces/{NAMESPACE}/pods/{pod}:8080/proxy/metrics"))
}

/// The value of one series, which is 0 until it appears.
pub fn metric(pod: &str, series: &str) -> Result<f64> {
    let metrics = metrics(pod)?;
    let value = metrics.lines().find_map(|line| line.strip_prefix(series)?.strip_prefix(' '));
    Ok(value.map(str::parse).transpose()?.unwrap_or_default())
}

/// Fails if an alert reads a metric that the leader does not have.
pub fn ensure_alerts_have_metrics(leader: &str) -> Result<()> {
    let metrics = metrics(leader)?;
    let words = ALERTS.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    // The nodes serve the rest.
    for name in words.filter(|word| word.starts_with("ringwright_") && !word.starts_with("ringwright_node_")) {
        let family = format!("# TYPE {} ", name.trim_end_matches("_total"));
        ensure!(metrics.contains(&family), "an alert reads {name}, which is not among:\n{metrics}");
    }
    Ok(())
}

/// Fails unless the replica has never restarted, and has logged only JSON and no refusal for want of rights.
pub fn ensure_untroubled(pod: &str) -> Result<()> {
    let restarts = kubectl(&format!("get pod {pod} --output jsonpath={{.status.containerStatuses[0].restartCount}}"))?;
    ensure!(restarts == "0", "{pod} has restarted {restarts} times");
    for line in kubectl(&format!("logs {pod}"))?.lines() {
        let is_json = serde_json::from_str::<serde_json::Value>(line).is_ok();
        ensure!(is_json && !line.contains("forbidden"), "{pod} logged: {line}");
    }
    Ok(())
}
