//! A task's status, as a projection of the ledger.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use ringwright_api::{CassandraTask, CassandraTaskStatus, PodProgress, TaskPhase, names::Names};
use ringwright_planner::{
    Decision, Ledger,
    task::{TaskNode, TaskRun},
};

use super::cluster::time;

/// The status that `task` should have, unless it has it.
pub(crate) fn news(
    names: &Names,
    task: &CassandraTask,
    ledger: Option<&Ledger>,
    decision: &Decision,
) -> Option<CassandraTaskStatus> {
    let (id, mut runs) = (task.id(), ledger.into_iter().flat_map(|ledger| &ledger.tasks));
    let mut status = runs.find(|run| run.id == id).map(|run| project(names, run)).unwrap_or_default();
    if status.ended_at.is_none() {
        status.message = decision.waits_by_task.get(&id).map_or("waiting for the cluster", String::as_str).to_owned();
    }
    (task.status.as_ref() != Some(&status)).then_some(status)
}

fn project(names: &Names, run: &TaskRun) -> CassandraTaskStatus {
    let mut status = CassandraTaskStatus::default();
    (status.phase, status.started_at) = (TaskPhase::Running, Some(time(run.began)));
    status.pods = run.nodes.iter().map(|node| progress(names, node)).collect();
    if let Some(end) = &run.end {
        let (phase, kind) =
            if end.succeeded { (TaskPhase::Succeeded, "Complete") } else { (TaskPhase::Failed, "Failed") };
        (status.phase, status.ended_at, status.message) = (phase, Some(time(end.at)), end.message.clone());
        status.conditions.push(Condition {
            type_: kind.to_owned(),
            status: "True".to_owned(),
            reason: format!("{phase:?}"),
            message: end.message.clone(),
            last_transition_time: time(end.at),
            observed_generation: None,
        });
    }
    status
}

fn progress(names: &Names, node: &TaskNode) -> PodProgress {
    let mut pod = PodProgress::default();
    (pod.pod, pod.host_id, pod.error) = (names.pod(&node.slot), node.host.to_string(), node.error.clone());
    (pod.started_at, pod.ended_at) = (node.began.or(node.ended).map(time), node.ended.map(time));
    pod.phase = match (node.began, node.ended, &node.error) {
        (_, Some(_), None) => TaskPhase::Succeeded,
        (_, Some(_), Some(_)) => TaskPhase::Failed,
        (Some(_), None, _) => TaskPhase::Running,
        (None, None, _) => TaskPhase::Waiting,
    };
    pod
}
