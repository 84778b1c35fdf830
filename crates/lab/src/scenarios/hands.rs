//! What people and accidents do to a cluster in the lab. Every process that is signalled here is the lab's own.

use std::{
    fs,
    net::IpAddr,
    path::{Path, PathBuf},
    process::Command,
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use k8s_openapi::{
    api::core::v1::{ConfigMap, PersistentVolumeClaim, Pod},
    jiff::Timestamp,
};
use kube::{ResourceExt, api::DeleteParams};
use ringwright_api::CassandraCluster;
use ringwright_node::{Http, NodeClient, jolokia::Jolokia};
use ringwright_planner::Ledger;
use rustix::process::{Pid, Signal, kill_process};
use scylla::client::session::Session;
use serde_json::Value;

use super::{door, evidence, workload};
use crate::{
    command::{run, run_line},
    handle::{Handle, operator_binary, until},
    lab,
    rig::kubelet::is_ready,
};

/// The lab has its own PID namespace, so only its processes are to be seen here.
pub fn processes(chosen: impl Fn(&str, &str) -> bool) -> Result<Vec<Pid>> {
    ensure!(lab::is_inside(), "processes are signalled only inside the lab");
    let text = |entry: &fs::DirEntry, file| {
        String::from_utf8_lossy(&fs::read(entry.path().join(file)).unwrap_or_default()).into_owned()
    };
    let found =
        fs::read_dir("/proc")?.flatten().filter(|entry| chosen(&text(entry, "cmdline"), &text(entry, "environ")));
    Ok(found.filter_map(|entry| Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)).collect())
}

/// The Cassandra JVM of the pod with this UID.
pub fn jvm(uid: &str) -> Result<Option<Pid>> {
    Ok(processes(|line, environment| line.contains("CassandraDaemon") && environment.contains(uid))?.pop())
}

/// Sends `signal` to the Cassandra JVM of `pod`, once there is one.
pub async fn signal_cassandra(cluster: &Handle, pod: &str, signal: Signal) -> Result<Pid> {
    let jvm = until("a JVM", Duration::from_secs(180), async || {
        let Some(uid) = cluster.api::<Pod>().get_opt(pod).await?.and_then(|pod| pod.uid()) else { return Ok(None) };
        jvm(&uid)
    });
    let jvm = jvm.await?;
    kill_process(jvm, signal)?;
    Ok(jvm)
}

/// Empties a volume beneath its JVM, and kills that.
pub fn wipe(volume: &Path, jvm: Pid) -> Result<()> {
    let _frozen = Frozen::new(jvm)?;
    for entry in fs::read_dir(volume)? {
        let path = entry?.path();
        if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) }?;
    }
    Ok(kill_process(jvm, Signal::KILL)?)
}

pub fn kubelet(worker: &str) -> Result<Pid> {
    let mut found = processes(|line, _| line.starts_with("kubelet\0") && line.contains(&format!("/{worker}/")))?;
    found.pop().context("the worker has no kubelet")
}

/// A process that is stopped until this is dropped.
pub struct Frozen(Pid);

impl Frozen {
    pub fn new(process: Pid) -> Result<Self> {
        kill_process(process, Signal::STOP)?;
        Ok(Self(process))
    }

    pub fn process(&self) -> Pid {
        self.0
    }
}

impl Drop for Frozen {
    fn drop(&mut self) {
        // This fails only if the process has ended.
        let _ = kill_process(self.0, Signal::CONT);
    }
}

/// A worker whose kubelet is frozen and whose member has been killed. It comes back when this is dropped.
pub struct DeadWorker {
    _kubelet: Frozen,
}

impl DeadWorker {
    pub async fn under(cluster: &Handle, pod: &str) -> Result<Self> {
        let worker = cluster.api::<Pod>().get(pod).await?.spec.and_then(|spec| spec.node_name);
        let dead = Self { _kubelet: Frozen::new(kubelet(&worker.context("the pod has no worker")?)?)? };
        signal_cassandra(cluster, pod, Signal::KILL).await?;
        Ok(dead)
    }
}

/// Workers that take no new pod until this is dropped.
pub struct Cordon(&'static str);

impl Cordon {
    pub fn around(workers: &'static str) -> Result<Self> {
        run_line(&format!("kubectl cordon {workers}")).map(|_| Self(workers))
    }
}

impl Drop for Cordon {
    fn drop(&mut self) {
        let _ = run_line(&format!("kubectl uncordon {}", self.0));
    }
}

/// Runs a shell command in the Cassandra container.
pub fn in_pod(cluster: &Handle, pod: &str, script: &str) -> Result<String> {
    run(Command::new("kubectl").args(["exec", "-n", &cluster.namespace, pod, "--", "bash", "-c", script]))
}

/// Where the lab keeps the volume of a claim.
pub async fn volume(cluster: &Handle, claim: &str) -> Result<PathBuf> {
    let name = cluster.api::<PersistentVolumeClaim>().get(claim).await?.spec.and_then(|spec| spec.volume_name);
    Ok(lab::state_dir().join("volumes").join(name.context("the claim is not bound")?))
}

/// The `Data.db` files of `<keyspace>.rows` in `pod`, or of its snapshots whose names start with `snapshot`.
pub async fn data_files(
    cluster: &Handle,
    pod: &str,
    keyspace: &str,
    snapshot: Option<&str>,
) -> Result<Vec<(String, u64)>> {
    let list = |directory: PathBuf, prefix: &str| -> Vec<fs::DirEntry> {
        let entries = fs::read_dir(directory).into_iter().flatten().flatten();
        entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(prefix)).collect()
    };
    let mut directories = list(volume(cluster, &format!("data-{pod}")).await?.join("data").join(keyspace), "rows-");
    if let Some(prefix) = snapshot {
        directories = directories.iter().flat_map(|table| list(table.path().join("snapshots"), prefix)).collect();
    }
    let files = directories.iter().flat_map(|directory| list(directory.path(), ""));
    let files = files.filter_map(|file| Some((file.file_name().into_string().ok()?, file.metadata().ok()?.len())));
    Ok(files.filter(|(name, _)| name.ends_with("Data.db")).collect())
}

pub async fn ledger(cluster: &Handle) -> Result<Ledger> {
    let data = cluster.api::<ConfigMap>().get(&format!("{}-ledger", cluster.name())).await?.data.unwrap_or_default();
    Ok(serde_json::from_str(data.get("ledger.json").context("the ledger is empty")?)?)
}

pub async fn delete_pod(cluster: &Handle, pod: &str) -> Result<()> {
    cluster.api::<Pod>().delete(pod, &DeleteParams::default()).await?;
    Ok(())
}

pub async fn address(cluster: &Handle, pod: &str) -> Result<IpAddr> {
    Ok(cluster
        .api::<Pod>()
        .get(pod)
        .await?
        .status
        .and_then(|status| status.pod_ip)
        .context("the pod has no address")?
        .parse()?)
}

/// Logs in to `pod` and no other, as the superuser.
pub async fn login(cluster: &Handle, pod: &str) -> Result<Session> {
    workload::login(address(cluster, pod).await?, &cluster.superuser().await?).await
}

/// Deletes the resource, and waits until its pods have gone.
pub async fn delete_resource(cluster: &Handle) -> Result<()> {
    cluster.api::<CassandraCluster>().delete(cluster.name(), &DeleteParams::background()).await?;
    until("the pods to go", cluster.patience, async || Ok(cluster.pods().await?.is_empty().then_some(()))).await
}

/// The steps that `ringwright plan --live` gives for the manifest, as `<action> <pod>`.
pub fn plan(cluster: &Handle) -> Result<Vec<String>> {
    let file = lab::state_dir().join("next.json");
    fs::write(&file, cluster.manifest.to_string())?;
    let mut plan = Command::new(operator_binary()?);
    // What it saw stays with the logs, so that a failure can be planned again with `--state`.
    plan.args(["plan", "--live", "-o", "json", "--save-state"]).arg(lab::state_dir().join("log/seen.json"));
    let plan: Value = serde_json::from_str(&run(plan.arg("--to").arg(file))?)?;
    let steps = plan["clusters"][0]["steps"].as_array().context("the plan has no steps")?;
    let named = |step: &Value| Some(format!("{} {}", step["action"].as_str()?, step["pod"].as_str()?));
    steps.iter().map(|step| named(step).context("a step has no action or pod")).collect()
}

/// Waits until `pod` has logged `sign` after `since`.
pub async fn await_log(cluster: &Handle, pod: &str, sign: &str, since: Timestamp) -> Result<()> {
    let is_it = |(time, who, line): &(Timestamp, String, String)| *time >= since && who == pod && line.contains(sign);
    let what = format!("{pod} to log `{sign}`");
    until(&what, Duration::from_secs(240), async || {
        Ok(evidence::cassandra_log(&cluster.namespace)?.iter().any(is_it).then_some(()))
    })
    .await
}

/// Waits until the cluster has left Ready and come back to it.
pub async fn recovery(cluster: &Handle) -> Result<()> {
    cluster
        .wait("the fault to show", |status| status.condition("Ready").is_some_and(|ready| ready.status != "True"))
        .await?;
    cluster.ready().await.map(drop)
}

/// Runs `ringwright task` for this cluster with `--wait`, and fails if the task does.
pub async fn task(cluster: &Handle, operation: &str, options: &str) -> Result<String> {
    let mut command = Command::new("timeout");
    command.arg(cluster.patience.as_secs().to_string()).arg(operator_binary()?);
    command
        .args(["task", operation, cluster.name(), "--wait", "-n", &cluster.namespace])
        .args(options.split_whitespace());
    tokio::task::spawn_blocking(move || run(&mut command)).await?
}

/// Fails unless every member sees exactly the members, all alive.
pub async fn ensure_whole_ring(cluster: &Handle) -> Result<()> {
    let hosts = cluster.hosts().await?;
    for pod in hosts.keys() {
        let node = door::target(cluster, pod).await?;
        let owners: Vec<_> =
            Jolokia::new(Http::new()?).ring(&node).await?.peers.into_iter().filter(|peer| peer.owner).collect();
        let is_member = |host: String| hosts.values().any(|member| *member == host);
        let is_whole =
            owners.len() == hosts.len() && owners.iter().all(|peer| peer.alive && is_member(peer.host.to_string()));
        ensure!(is_whole, "{pod} sees {owners:?}, but the members are {hosts:?}");
    }
    Ok(())
}

pub async fn ensure_no_restarts(cluster: &Handle) -> Result<()> {
    for pod in cluster.pods().await? {
        for container in pod.status.iter().flat_map(|status| status.container_statuses.iter().flatten()) {
            ensure!(container.restart_count == 0, "container {} of {} has restarted", container.name, pod.name_any());
        }
    }
    Ok(())
}

pub async fn restarts(cluster: &Handle, pod: &str) -> Result<i32> {
    let containers = cluster.api::<Pod>().get(pod).await?.status.and_then(|status| status.container_statuses);
    Ok(containers.iter().flatten().map(|container| container.restart_count).sum())
}

/// The lab's network gives out the first free address after the last one.
pub fn give_out_next(address: IpAddr) -> Result<()> {
    let IpAddr::V4(address) = address else { bail!("the lab has only IPv4") };
    Ok(std::fs::write(
        "/run/ipam/lab/last_reserved_ip.0",
        std::net::Ipv4Addr::from(u32::from(address) - 1).to_string(),
    )?)
}

/// The commands of a page of the manual.
pub fn shell_blocks(page: &str) -> Result<Vec<&str>> {
    let blocks: Vec<_> = page.split("```sh\n").skip(1).filter_map(|rest| rest.split("```").next()).collect();
    ensure!(!blocks.is_empty(), "the page has no commands");
    Ok(blocks)
}

/// Changes the lab's packet filter.
pub fn nft(script: &str) -> Result<String> {
    ensure!(lab::is_inside(), "packets are filtered only inside the lab");
    run(Command::new("nft").arg(script))
}

/// Deletes these pods, and waits until Kubernetes calls their successors ready. That takes no operator.
pub async fn renew_pods(cluster: &Handle, pods: &[&str]) -> Result<()> {
    let before = cluster.pod_uids().await?;
    futures::future::try_join_all(pods.iter().map(|pod| delete_pod(cluster, pod))).await?;
    let is_back = |pod: &&Pod| is_ready(pod) && before.get(&pod.name_any()) != Some(&pod.uid());
    let are_back = async || Ok((cluster.pods().await?.iter().filter(is_back).count() == pods.len()).then_some(()));
    until("the new pods to be ready", cluster.patience, are_back).await
}

/// The version of Cassandra that each pod says it runs.
pub async fn versions(cluster: &Handle) -> Result<Vec<String>> {
    let mut all = Vec::new();
    for pod in cluster.pod_uids().await?.keys() {
        let session = login(cluster, pod).await?;
        let rows = session.query_unpaged("SELECT release_version FROM system.local", ()).await?;
        all.push(rows.into_rows_result()?.single_row::<(String,)>()?.0);
    }
    Ok(all)
}
