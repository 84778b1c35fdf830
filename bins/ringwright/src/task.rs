//! `ringwright task`: creates a task, and follows it.

use std::{net::IpAddr, time::Duration};

use anyhow::{Context, Result, anyhow};
use indicatif::{ProgressBar, ProgressStyle};
use kube::{Api, ResourceExt, api::PostParams};
use ringwright_api::{
    CassandraCluster, CassandraTask, CassandraTaskSpec, PodProgress, TaskOperation, TaskPhase, resolve_member,
};

use crate::{
    connection::Connection,
    exit::{Outcome, Stop, print},
};

const POLL: Duration = Duration::from_millis(500);
/// A repair can outlast a restart of the API server.
const READ_PATIENCE: u32 = 120;

#[derive(clap::Args)]
pub struct Args {
    /// cleanup, rebuild, upgradesstables, repair, flush, compact, garbagecollect, scrub, snapshot, clearsnapshot,
    /// restart, removenode or replace.
    operation: TaskOperation,
    /// The CassandraCluster.
    cluster: String,
    /// Its namespace. The default is the kubeconfig's.
    #[arg(long, short)]
    namespace: Option<String>,
    /// The task's name. The default is made from the cluster, the operation and the time.
    #[arg(long)]
    name: Option<String>,
    /// Only this datacenter.
    #[arg(long)]
    datacenter: Option<String>,
    /// Only racks of this name.
    #[arg(long)]
    rack: Option<String>,
    /// Only this pod; it can be repeated. For removenode and replace, the one member to give up.
    #[arg(long)]
    pod: Vec<String>,
    /// Only this keyspace; it can be repeated.
    #[arg(long)]
    keyspace: Vec<String>,
    /// Only this table of the one keyspace; it can be repeated.
    #[arg(long)]
    table: Vec<String>,
    /// How many nodes of one rack may work at once.
    #[arg(long)]
    parallelism: Option<i32>,
    /// How often a node's failure is followed by another try.
    #[arg(long)]
    retries: Option<i32>,
    /// For rebuild, the datacenter to copy from.
    #[arg(long, value_name = "NAME")]
    source_datacenter: Option<String>,
    /// For snapshot and clearsnapshot, the snapshot's name.
    #[arg(long, value_name = "NAME")]
    snapshot_name: Option<String>,
    /// For removenode and replace, the member to give up.
    #[arg(long, conflicts_with_all = ["pod", "address"])]
    host_id: Option<String>,
    /// For removenode and replace, the last address of the member to give up.
    #[arg(long)]
    address: Option<IpAddr>,
    /// For replace, go ahead even if that member may hold the only copy of some data.
    #[arg(long)]
    accept_data_loss: bool,
    /// Show progress until the task ends. Interrupting this does not cancel the task.
    #[arg(long)]
    wait: bool,
    /// Print the manifest, and create nothing.
    #[arg(long, conflicts_with = "wait")]
    dry_run: bool,
    #[command(flatten)]
    connection: Connection,
}

impl Args {
    fn names_a_member(&self) -> bool {
        matches!(self.operation, TaskOperation::RemoveNode | TaskOperation::Replace) && self.host_id.is_none()
    }

    /// `cluster` is needed to find the host in a pod or at an address.
    fn task(&self, cluster: Option<&CassandraCluster>) -> Result<CassandraTask> {
        let listed = |list: &[String]| Some(list.to_vec()).filter(|list| !list.is_empty());
        let mut spec = CassandraTaskSpec::new(&self.cluster, self.operation);
        (spec.datacenter, spec.rack, spec.pods) = (self.datacenter.clone(), self.rack.clone(), listed(&self.pod));
        (spec.keyspaces, spec.tables) = (listed(&self.keyspace), listed(&self.table));
        (spec.parallelism, spec.retries, spec.host_id) = (self.parallelism, self.retries, self.host_id.clone());
        (spec.source_datacenter, spec.snapshot_name) = (self.source_datacenter.clone(), self.snapshot_name.clone());
        spec.accept_data_loss = self.accept_data_loss.then_some(true);
        if self.names_a_member() {
            anyhow::ensure!(self.pod.len() <= 1, "{} gives up one member; name one pod", self.operation);
            anyhow::ensure!(
                !self.pod.is_empty() || self.address.is_some(),
                "name the member with --host-id, --pod or --address"
            );
            let members =
                cluster.and_then(|cluster| cluster.status.as_ref()).into_iter().flat_map(|status| &status.members);
            let members = members.filter_map(|member| {
                let address = member.address.as_ref().and_then(|address| address.parse().ok());
                Some((Some(member.pod.clone()), address, member.host_id.as_ref()?.parse().ok()?))
            });
            let host = resolve_member(members, self.pod.first().map(String::as_str), self.address)
                .map_err(anyhow::Error::msg)?;
            (spec.host_id, spec.pods) = (Some(host.to_string()), None);
        } else {
            anyhow::ensure!(self.address.is_none(), "only removenode and replace take --address");
        }
        let now = k8s_openapi::jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S-%3f");
        let name = self.name.clone().unwrap_or_else(|| format!("{}-{}-{now}", self.cluster, self.operation));
        let mut task = CassandraTask::new(&name, spec);
        task.metadata.namespace.clone_from(&self.namespace);
        let problems: Vec<_> = task.validate().iter().map(ToString::to_string).collect();
        anyhow::ensure!(problems.is_empty(), "{}", problems.join("\n"));
        Ok(task)
    }
}

fn print_manifest(task: &CassandraTask) -> Result<Outcome, Stop> {
    print(&serde_saphyr::to_string(task).map_err(|error| Stop::Unknown(error.into()))?).map(|()| Outcome::Fine)
}

pub async fn run(args: &Args) -> Result<Outcome, Stop> {
    if !args.names_a_member() {
        let task = args.task(None).map_err(Stop::BadInput)?;
        if args.dry_run {
            return print_manifest(&task);
        }
    }
    let client = args.connection.client().await.map_err(Stop::Unknown)?;
    let namespace = args.namespace.clone().unwrap_or_else(|| client.default_namespace().to_owned());
    let cluster = Api::<CassandraCluster>::namespaced(client.clone(), &namespace).get_opt(&args.cluster).await;
    let cluster = cluster.context("cannot read the cluster").map_err(Stop::Unknown)?;
    let cluster = cluster.ok_or_else(|| {
        Stop::BadInput(anyhow!("there is no CassandraCluster {} in namespace {namespace}", args.cluster))
    })?;
    let task = args.task(Some(&cluster)).map_err(Stop::BadInput)?;
    if let Some(refusal) = task.request(&cluster).refusal {
        return Err(Stop::BadInput(anyhow!(refusal)));
    }
    if args.dry_run {
        return print_manifest(&task);
    }
    let tasks = Api::<CassandraTask>::namespaced(client, &namespace);
    let created = tasks.create(&PostParams::default(), &task).await.map_err(|error| match error {
        kube::Error::Api(status) if matches!(status.code, 409 | 422) => Stop::BadInput(anyhow!(status.message)),
        error => Stop::Unknown(anyhow!(error).context("cannot create the task")),
    })?;
    print(&format!("cassandratask/{} created", created.name_any()))?;
    if args.wait { follow(&tasks, &created.name_any()).await } else { Ok(Outcome::Fine) }
}

async fn follow(tasks: &Api<CassandraTask>, name: &str) -> Result<Outcome, Stop> {
    // The bar draws on standard error, and only if that is a terminal.
    let style = ProgressStyle::with_template("{bar:30} {pos}/{len} pods {wide_msg}")
        .unwrap_or_else(|_| ProgressStyle::default_bar());
    let bar = ProgressBar::new(0).with_style(style).with_finish(indicatif::ProgressFinish::AndClear);
    let (mut shown, mut failed_reads) = (Vec::<PodProgress>::new(), 0);
    loop {
        tokio::time::sleep(POLL).await;
        let task = match tasks.get_opt(name).await {
            Ok(task) => task.ok_or_else(|| Stop::Unknown(anyhow!("task {name} was deleted")))?,
            Err(error) if failed_reads == READ_PATIENCE => {
                return Err(Stop::Unknown(anyhow!(error).context("cannot read the task")));
            }
            Err(_) => {
                failed_reads += 1;
                continue;
            }
        };
        failed_reads = 0;
        let (has_ended, status) = (task.has_ended(), task.status.unwrap_or_default());
        for pod in status.pods.iter().filter(|pod| pod.phase != TaskPhase::Waiting && !shown.contains(pod)) {
            let error = pod.error.as_ref().map(|error| format!(": {error}")).unwrap_or_default();
            bar.suspend(|| print(&format!("{}  {:?}{error}", pod.pod, pod.phase)))?;
        }
        if has_ended {
            bar.finish_and_clear();
            print(&format!("{:?}: {}", status.phase, status.message))?;
            return Ok(if status.phase == TaskPhase::Succeeded { Outcome::Fine } else { Outcome::BlockedOrViolated });
        }
        bar.set_length(status.pods.len() as u64);
        bar.set_position(status.pods.iter().filter(|pod| pod.ended_at.is_some()).count() as u64);
        bar.set_message(status.message);
        shown = status.pods;
    }
}
