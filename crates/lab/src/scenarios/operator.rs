//! The operator in the lab: a Deployment under its own RBAC, installed as a user would.

use std::{net::IpAddr, path::Path, process::Command, time::Duration};

use anyhow::{Context, Result};
use kube::Client;
use rustix::process::{Pid, Signal, kill_process};

use crate::{
    command::{run, run_line},
    handle::{Handle, SCENARIO_LABEL, operator_binary, until},
    lab,
};

pub const NAMESPACE: &str = "ringwright-system";
const DEPLOYMENT: &str = "--namespace ringwright-system deployment/ringwright";

pub async fn install() -> Result<Client> {
    deploy(&operator_binary()?, lab::OPERATOR_IMAGE)?;
    remove_leftovers()?;
    lab::client().await
}

/// Applies the manifests that `binary` prints, over any that are there.
pub fn deploy(binary: &Path, image: &str) -> Result<()> {
    let manifests = lab::state_dir().join("operator.yaml");
    std::fs::write(&manifests, run(Command::new(binary).args(["manifests", "--image", image]))?)?;
    if run(Command::new("kubectl").args(["apply", "--filename"]).arg(&manifests))?
        .contains("deployment.apps/ringwright unchanged")
    {
        // A lab that was already up has been given a new image under the same name.
        run_line(&format!("kubectl rollout restart {DEPLOYMENT}"))?;
    }
    run_line(&format!("kubectl rollout status --timeout 120s {DEPLOYMENT}")).map(drop)
}

/// No operator runs until this is dropped.
pub struct Stopped(());

impl Stopped {
    pub async fn new() -> Result<Self> {
        let stopped = run_line(&format!("kubectl scale --replicas 0 {DEPLOYMENT}")).map(|_| Self(()))?;
        until("the operator to stop", Duration::from_secs(60), async || Ok(process()?.is_none().then_some(()))).await?;
        Ok(stopped)
    }
}

impl Drop for Stopped {
    fn drop(&mut self) {
        if let Err(error) = run_line(&format!("kubectl scale --replicas 1 {DEPLOYMENT}")) {
            eprintln!("cannot start the operator again: {error:#}");
        }
    }
}

pub fn address() -> Result<IpAddr> {
    let running = "--field-selector status.phase=Running --output jsonpath={.items[*].status.podIP}";
    let found = run_line(&format!("kubectl get pods --namespace {NAMESPACE} {running}"))?;
    found.parse().with_context(|| format!("the operator's addresses are `{found}`"))
}

/// Removes the operator, whether kubectl or Helm installed it. The CRDs stay.
pub fn uninstall() -> Result<()> {
    run_line(&format!("kubectl delete namespace {NAMESPACE} --ignore-not-found --timeout 180s"))?;
    run_line("kubectl delete clusterrole/ringwright clusterrolebinding/ringwright --ignore-not-found")?;
    remove_leftovers()
}

/// A scenario that fails leaves its cluster to be looked at, until the next one needs the cores.
fn remove_leftovers() -> Result<()> {
    let leftovers = run_line(&format!("kubectl get namespaces --selector {SCENARIO_LABEL} --output name"))?;
    leftovers.lines().filter_map(|line| line.strip_prefix("namespace/")).try_for_each(remove_namespace)
}

pub fn process() -> Result<Option<Pid>> {
    Ok(super::hands::processes(|line, _| line.starts_with("/ringwright\0run\0"))?.pop())
}

/// Sends SIGKILL, and returns the process that got it.
pub fn kill() -> Result<Pid> {
    let pid = process()?.context("the operator is not running")?;
    kill_process(pid, Signal::KILL)?;
    Ok(pid)
}

/// Stops it with SIGSTOP at a moment when the ledger names a job that it is waiting for.
pub async fn freeze_during_a_job(cluster: &Handle) -> Result<Pid> {
    let has_job =
        async || anyhow::Ok(super::hands::ledger(cluster).await?.pending.attempts().any(|(_, one)| one.job.is_some()));
    let process = process()?.context("the operator is not running")?;
    until("a repair to be under way", Duration::from_secs(60), async || {
        if !has_job().await? {
            return Ok(None);
        }
        // Held still, so that it cannot move on between the look and what follows.
        kill_process(process, Signal::STOP)?;
        tokio::time::sleep(Duration::from_millis(200)).await;
        let is_caught = has_job().await?;
        if !is_caught {
            kill_process(process, Signal::CONT)?;
        }
        Ok(is_caught.then_some(process))
    })
    .await
}

pub async fn await_successor(killed: Pid) -> Result<()> {
    until("a new operator", Duration::from_secs(120), async || Ok(process()?.filter(|pid| *pid != killed).map(drop)))
        .await
}

/// Frees the two cores for the next scenario.
pub fn remove(cluster: &Handle) -> Result<()> {
    remove_namespace(&cluster.namespace)
}

fn remove_namespace(namespace: &str) -> Result<()> {
    run_line(&format!(
        "kubectl --namespace {namespace} delete cassandraclusters --all --cascade=foreground --timeout 180s"
    ))?;
    // With pods still there, the namespace's controller would sleep for half of their grace period.
    run_line(&format!("kubectl delete namespace {namespace} --wait=false --ignore-not-found")).map(drop)
}
