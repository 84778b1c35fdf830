//! What is shown of one cluster, and the part of it that the resources alone tell. This is the shape of `-o json`.

use ringwright_api::{
    BackupStatus, CassandraCluster, CassandraKeyspace, CassandraRole, CassandraTask, MemberStatus, RepairStatus,
    TaskOperation, TaskPhase,
};
use serde::Serialize;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Sheet {
    pub name: String,
    pub namespace: String,
    pub version: String,
    /// For this generation of the spec.
    pub ready: bool,
    /// The reason of the `Ready` condition, or `Pending` until the operator has reported on this generation.
    pub reason: String,
    pub available: Option<bool>,
    pub step: Option<String>,
    pub degraded: Option<String>,
    pub degraded_since: Option<String>,
    /// The ports that are open to strangers.
    pub exposed: Vec<String>,
    pub blocked: Vec<Block>,
    /// What is no fault yet, and will be one.
    pub warnings: Vec<String>,
    /// The keyspaces and roles that are not as they are declared.
    pub declared: Vec<String>,
    pub repair: Option<RepairStatus>,
    pub backup: Option<BackupStatus>,
    pub tasks: Vec<Task>,
    /// `None` is unknown, here and below.
    pub streams: Option<Vec<Stream>>,
    pub next: Option<Vec<Step>>,
    pub seen_by: Option<String>,
    pub nodes: Vec<Node>,
    pub notes: Vec<String>,
}

#[derive(Serialize)]
pub struct Block {
    pub reason: String,
    pub message: String,
}

#[derive(Serialize)]
pub struct Task {
    pub name: String,
    pub operation: TaskOperation,
    pub phase: TaskPhase,
    pub message: String,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Stream {
    pub operation: String,
    pub bytes: u64,
    pub total_bytes: u64,
    pub from: Vec<String>,
    pub to: Vec<String>,
}

#[derive(Serialize)]
pub struct Step {
    pub action: String,
    pub pod: String,
    pub reason: String,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Node {
    pub datacenter: Option<String>,
    pub rack: Option<String>,
    pub pod: Option<String>,
    pub state: Option<String>,
    pub code: Option<String>,
    pub address: Option<String>,
    pub host_id: Option<String>,
    pub load_bytes: Option<u64>,
    pub disk_bytes: Option<u64>,
    pub disk_free_bytes: Option<u64>,
    pub disk_used_percent: Option<u64>,
    pub tokens: Option<usize>,
    pub owns: Option<f64>,
}

impl Sheet {
    pub fn show_declared(&mut self, keyspaces: &[CassandraKeyspace], roles: &[CassandraRole]) {
        let keyspaces = keyspaces.iter().map(|it| ("keyspace", &it.spec.name, &it.status));
        let all = keyspaces.chain(roles.iter().map(|it| ("role", &it.spec.name, &it.status)));
        self.declared.extend(all.filter_map(|(kind, name, status)| {
            let ready = status.as_ref()?.conditions.first().filter(|ready| ready.status != "True")?;
            Some(format!("{kind} {name} ({}) {}", ready.reason, ready.message))
        }));
    }

    /// What the operator last reported.
    pub fn reported(cluster: &CassandraCluster, tasks: &[CassandraTask]) -> Self {
        let (names, status) = (cluster.names(), cluster.status.clone().unwrap_or_default());
        let is_current = cluster.status.is_some() && status.observed_generation >= cluster.metadata.generation;
        let holding = |kind| status.condition(kind).filter(|condition| condition.status == "True");
        // The edit that has yet to be seen may well be the way out.
        let blocked = holding("Blocked")
            .filter(|_| is_current)
            .map(|blocked| Block { reason: blocked.reason.clone(), message: blocked.message.clone() });
        let ready = status.condition("Ready").filter(|_| is_current);
        // The operator also waits for a member that is down, but does not call that progress.
        let step = status.condition("Progressing").filter(|step| step.status == "True" || step.reason == "MemberDown");
        let behind = (!is_current).then(|| {
            format!(
                "the operator has yet to report on generation {} of the spec; \
                 if that lasts, check that one runs for this namespace and the controllerName `{}`",
                cluster.metadata.generation.unwrap_or_default(),
                cluster.spec.controller()
            )
        });
        Self {
            name: names.resource().to_owned(),
            namespace: names.namespace().to_owned(),
            version: cluster.spec.version.clone(),
            ready: ready.is_some_and(|ready| ready.status == "True"),
            reason: ready.map_or_else(|| "Pending".to_owned(), |ready| ready.reason.clone()),
            available: status.condition("Available").map(|available| available.status == "True"),
            step: step.map(|step| step.message.clone()),
            degraded: holding("Degraded").map(|degraded| degraded.message.clone()),
            degraded_since: holding("Degraded").map(|degraded| degraded.last_transition_time.0.to_string()),
            exposed: holding("Exposed").iter().flat_map(|exposed| exposed.message.lines()).map(str::to_owned).collect(),
            blocked: blocked.into_iter().collect(),
            warnings: Vec::new(),
            declared: Vec::new(),
            repair: status.repair.clone(),
            backup: status.backup.clone(),
            tasks: tasks.iter().map(task).collect(),
            streams: None,
            next: None,
            seen_by: None,
            nodes: status.members.iter().cloned().map(node).collect(),
            notes: behind.into_iter().collect(),
        }
    }
}

fn task(task: &CassandraTask) -> Task {
    let status = task.status.clone().unwrap_or_default();
    let name = task.metadata.name.clone().unwrap_or_default();
    Task { name, operation: task.spec.operation, phase: status.phase, message: status.message }
}

fn node(member: MemberStatus) -> Node {
    Node {
        datacenter: Some(member.datacenter),
        rack: Some(member.rack),
        pod: Some(member.pod),
        state: Some(member.state),
        address: member.address,
        host_id: member.host_id,
        ..Node::default()
    }
}
