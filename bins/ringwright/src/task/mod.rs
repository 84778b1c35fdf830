//! `ringwright task`: creates a task, and follows it.

mod wait;

use std::{collections::BTreeSet, net::IpAddr};

use anyhow::{Result, anyhow, bail};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use kube::{Api, ResourceExt, api::PostParams};
use ringwright_api::{CassandraCluster, CassandraTask, CassandraTaskSpec, TaskOperation, resolve_member};

use crate::{
    connection::{Connection, clusters},
    exit::{Outcome, Stop, print},
    names::dns_label,
};

/// The argument that sets each field of the task.
const ARGUMENTS: [(&str, &str); 17] = [
    ("spec.at", "--at"),
    ("spec.backup", "--backup"),
    ("spec.into", "--into"),
    ("spec.overwrite", "--overwrite"),
    ("metadata.name", "--name"),
    ("spec.acceptDataLoss", "--accept-data-loss"),
    ("spec.cluster", "<CLUSTER>"),
    ("spec.datacenter", "--datacenter"),
    ("spec.hostId", "--host-id"),
    ("spec.keyspaces", "--keyspace"),
    ("spec.parallelism", "--parallelism"),
    ("spec.pods", "--pod"),
    ("spec.rack", "--rack"),
    ("spec.retries", "--retries"),
    ("spec.snapshotName", "--snapshot-name"),
    ("spec.sourceDatacenter", "--source-datacenter"),
    ("spec.tables", "--table"),
];

#[derive(clap::Args)]
pub struct Args {
    /// What to do.
    #[arg(value_parser = PossibleValuesParser::new(TaskOperation::ALL.iter().map(ToString::to_string)).try_map(|name| name.parse::<TaskOperation>()))]
    operation: TaskOperation,
    /// The CassandraCluster.
    #[arg(value_parser = crate::names::cluster)]
    cluster: String,
    /// Its namespace. The default is the kubeconfig's.
    #[arg(long, short, value_parser = dns_label)]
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
    /// Only this pod; it can be repeated. For removenode, replace and release, the one member.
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
    /// For snapshot and clearsnapshot, the snapshot's name. For restore, how the name of a local one begins.
    #[arg(long, value_name = "NAME")]
    snapshot_name: Option<String>,
    /// For removenode, replace and release, the member.
    #[arg(long, conflicts_with_all = ["pod", "address"])]
    host_id: Option<String>,
    /// For those too, the last address of the member.
    #[arg(long)]
    address: Option<IpAddr>,
    /// For replace, go ahead even if that member may hold the only copy of some data.
    #[arg(long)]
    accept_data_loss: bool,
    /// For restore, the backup's ID, or `latest`.
    #[arg(long, value_name = "ID")]
    backup: Option<String>,
    /// For restore, the time to go back to, such as 2027-01-05T14:02:00Z.
    #[arg(long, value_name = "TIME")]
    at: Option<String>,
    /// For the restore of one table, another table of its keyspace that gets the rows.
    #[arg(long, value_name = "TABLE")]
    into: Option<String>,
    /// For restore, truncate the tables that exist first, after a snapshot.
    #[arg(long)]
    overwrite: bool,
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
        matches!(self.operation, TaskOperation::RemoveNode | TaskOperation::Replace | TaskOperation::Release)
            && self.host_id.is_none()
    }

    /// `cluster` is needed to find the host in a pod or at an address.
    fn task(&self, cluster: Option<&CassandraCluster>) -> Result<CassandraTask> {
        let listed = |list: &[String]| Some(list.to_vec()).filter(|list| !list.is_empty());
        let mut spec = CassandraTaskSpec::new(&self.cluster, self.operation);
        (spec.datacenter, spec.rack, spec.pods) = (self.datacenter.clone(), self.rack.clone(), listed(&self.pod));
        (spec.keyspaces, spec.tables) = (listed(&self.keyspace), listed(&self.table));
        (spec.parallelism, spec.retries, spec.host_id) = (self.parallelism, self.retries, self.host_id.clone());
        (spec.source_datacenter, spec.snapshot_name) = (self.source_datacenter.clone(), self.snapshot_name.clone());
        (spec.accept_data_loss, spec.at) = (self.accept_data_loss.then_some(true), self.at.clone());
        (spec.backup, spec.into, spec.overwrite) =
            (self.backup.clone(), self.into.clone(), self.overwrite.then_some(true));
        if self.names_a_member() {
            anyhow::ensure!(self.pod.len() <= 1, "{} is about one member; name one pod", self.operation);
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
            anyhow::ensure!(self.address.is_none(), "only removenode, replace and release take --address");
        }
        let now = k8s_openapi::jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S-%3f");
        let name = self.name.clone().unwrap_or_else(|| format!("{}-{}-{now}", self.cluster, self.operation));
        let mut task = CassandraTask::new(&name, spec);
        task.metadata.namespace.clone_from(&self.namespace);
        let problems: Vec<_> = task.validate().iter().map(|problem| by_argument(&problem.to_string())).collect();
        anyhow::ensure!(problems.is_empty(), "{}", problems.join("\n"));
        Ok(task)
    }

    /// The operator would fail such a task too, but only later, and its name would then be taken.
    fn check_place(&self, cluster: &CassandraCluster) -> Result<()> {
        let planned = cluster.spec.racks();
        // A rack that has left the spec may still have members.
        let members = cluster.status.iter().flat_map(|status| &status.members);
        let mut racks: Vec<(&str, &str)> = planned.iter().map(|rack| (&*rack.datacenter, &*rack.name)).collect();
        racks.extend(members.map(|member| (&*member.datacenter, &*member.rack)));
        let mut whole = format!("cluster {}", self.cluster);
        if let Some(wanted) = &self.datacenter {
            expect_among("datacenter", wanted, &whole, racks.iter().map(|(datacenter, _)| *datacenter).collect())?;
            racks.retain(|(datacenter, _)| datacenter == wanted);
            whole = format!("datacenter {wanted}");
        }
        let Some(wanted) = &self.rack else { return Ok(()) };
        expect_among("rack", wanted, &whole, racks.iter().map(|(_, rack)| *rack).collect())
    }
}

fn expect_among(kind: &str, wanted: &str, whole: &str, known: BTreeSet<&str>) -> Result<()> {
    if !known.contains(wanted) {
        bail!("--{kind}: {whole} has no {kind} `{wanted}`; it has {}", Vec::from_iter(known).join(", "));
    }
    Ok(())
}

/// A problem of the task's manifest, in terms of what the user typed.
fn by_argument(problem: &str) -> String {
    let reworded = problem.split_once(": ").and_then(|(field, message)| {
        let field = field.split('[').next()?;
        let (_, argument) = ARGUMENTS.iter().find(|(known, _)| *known == field)?;
        Some(format!("{argument}: {}", message.replace("in `keyspaces`", "with --keyspace")))
    });
    reworded.unwrap_or_else(|| problem.to_owned())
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
    let cluster = clusters::get(&client, &namespace, &args.cluster).await?;
    let task = args.task(Some(&cluster)).map_err(Stop::BadInput)?;
    args.check_place(&cluster).map_err(Stop::BadInput)?;
    if let Some(refusal) = task.request(&cluster).refusal {
        return Err(Stop::BadInput(anyhow!(by_argument(&refusal))));
    }
    if args.dry_run {
        return print_manifest(&task);
    }
    let tasks = Api::<CassandraTask>::namespaced(client, &namespace);
    let created = tasks.create(&PostParams::default(), &task).await.map_err(|error| match error {
        kube::Error::Api(status) if matches!(status.code, 409 | 422) => Stop::BadInput(anyhow!(status.message)),
        kube::Error::Api(status) if status.code == 404 => clusters::no_crd("CassandraTask"),
        error => Stop::Unknown(clusters::plainly(error).context("cannot create the task")),
    })?;
    print(&format!("cassandratask/{} created", created.name_any()))?;
    if args.wait { wait::follow(&tasks, &created.name_any()).await } else { Ok(Outcome::Fine) }
}
