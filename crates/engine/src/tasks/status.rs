//! A task's status, as a projection of the ledger.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::ResourceExt;
use ringwright_api::{CassandraTask, CassandraTaskStatus, PodProgress, TaskPhase, names::Names};
use ringwright_planner::task::{TaskNode, TaskRun};

use crate::{Error, reconcile::Pass, status::time};

impl Pass<'_> {
    /// Returns whether a task has now been reported as ended.
    pub(super) async fn publish_tasks(&self, waits_for: Option<&str>) -> Result<bool, Error> {
        let runs = self.ledger().map_or(&[][..], |ledger| &ledger.tasks);
        let run_of = |task: &CassandraTask| runs.iter().find(|run| task.uid() == Some(run.id.to_string()));
        let queue = self.queue();
        let is_open = |task: &&&CassandraTask| run_of(task).is_some_and(|run| run.queued && run.end.is_none());
        let head = queue.iter().find(is_open).or_else(|| queue.iter().find(|task| run_of(task).is_none()));
        let mut ended = false;
        for task in &queue {
            let mut status = run_of(task).map(|run| project(&self.kube.names, run)).unwrap_or_default();
            if status.ended_at.is_none() {
                status.message = match head {
                    Some(head) if head.uid() != task.uid() && task.spec.host_id.is_none() => {
                        format!("waiting for task {}", head.name_any())
                    }
                    _ => waits_for.unwrap_or("waiting for the cluster").to_owned(),
                };
            }
            if task.status.as_ref() != Some(&status) {
                ended |= status.ended_at.is_some();
                self.kube.replace_status(&CassandraTask { status: Some(status), ..(*task).clone() }).await?;
            }
        }
        Ok(ended)
    }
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
