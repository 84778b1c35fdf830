//! CassKop's pod labels, as a front end: `operation-status: ToDo` creates a task, and the labels then mirror it.
//!
//! The task's name goes onto the pod first, so that a crash between two writes cannot create a second one.

use std::{collections::BTreeMap, net::IpAddr};

use k8s_openapi::{api::core::v1::Pod, apimachinery::pkg::apis::meta::v1::Time};
use kube::ResourceExt;
use ringwright_api::{CassandraTask, CassandraTaskSpec, TaskOperation, TaskPhase, resolve_member};
use ringwright_planner::{HostId, Observation};
use serde_json::{Value, json};

use crate::{Error, objects::in_order, pass::Pass, status::time};

const NAME: &str = "operation-name";
const STATUS: &str = "operation-status";
const ARGUMENT: &str = "operation-argument";
const START: &str = "operation-start";
const END: &str = "operation-end";
/// On the pod, the task that it mirrors; on that task, what the labels asked for.
const LINK: &str = "ringwright.dev/operation";
/// On the pod, how the last operation ended.
const MESSAGE: &str = "ringwright.dev/operation-message";
const HISTORY: usize = 20;

fn stamp(Time(moment): &Time) -> String {
    moment.strftime("%Y%m%dT%H%M%S").to_string()
}

fn request(pod: &Pod) -> String {
    [NAME, ARGUMENT].map(|label| pod.labels().get(label).map_or("", String::as_str)).join(" ")
}

fn ending(status: &str, at: &Time, message: &str) -> Value {
    json!({"metadata": {"labels": {STATUS: status, END: stamp(at)}, "annotations": {LINK: null, MESSAGE: message}}})
}

/// `[pod][_IP]`. A label cannot start with an underscore, so an address may also stand alone.
fn parse_member(argument: &str) -> Result<(Option<&str>, Option<IpAddr>), String> {
    match (argument.parse(), argument.split_once('_')) {
        (Ok(address), _) => Ok((None, Some(address))),
        (_, None) => Ok((Some(argument).filter(|pod| !pod.is_empty()), None)),
        (_, Some((pod, address))) => {
            let address = address.parse().map_err(|_| format!("`{address}` is not an address"))?;
            Ok((Some(pod).filter(|pod| !pod.is_empty()), Some(address)))
        }
    }
}

impl Pass<'_> {
    /// Deletes the oldest of `tasks` that have ended, until `limit` are left.
    async fn prune(&self, limit: usize, chosen: impl Fn(&CassandraTask) -> bool) -> Result<(), Error> {
        let ended = in_order(self.objects.tasks.values().filter(|task| task.has_ended() && chosen(task)));
        for task in ended.into_iter().rev().skip(limit) {
            self.kube.delete(task).await?;
        }
        Ok(())
    }

    /// Returns whether anything was written.
    pub async fn follow_labels(&self, seen: &Observation) -> Result<bool, Error> {
        let mut wrote = false;
        for pod in self.objects.pods.values().filter(|pod| pod.metadata.deletion_timestamp.is_none()) {
            if let Some(patch) = self.next_labels(pod, seen).await? {
                self.kube.patch(&**pod, patch).await?;
                wrote = true;
            }
        }
        let is_mirrored = |task: &CassandraTask| {
            self.objects.pods.values().any(|pod| pod.annotations().get(LINK) == task.metadata.name.as_ref())
        };
        self.prune(HISTORY, |task| task.annotations().contains_key(LINK) && !is_mirrored(task)).await?;
        Ok(wrote)
    }

    async fn next_labels(&self, pod: &Pod, seen: &Observation) -> Result<Option<Value>, Error> {
        let now = time(seen.now);
        // The annotation could be anyone's, and the name goes into a URL.
        let link = pod.annotations().get(LINK).filter(|name| {
            name.strip_prefix(&pod.name_any())
                .is_some_and(|rest| rest.chars().all(|c| c.is_ascii_alphanumeric() || c == '-'))
        });
        Ok(match (pod.labels().get(STATUS).map(String::as_str), link) {
            (Some("ToDo"), None) => {
                let name = format!("{}-{}", pod.name_any(), pod.resource_version().unwrap_or_default());
                Some(
                    json!({"metadata": {"labels": {START: stamp(&now), END: null}, "annotations": {LINK: name, MESSAGE: null}}}),
                )
            }
            // The user has asked for something else meanwhile. The earlier task goes on by itself.
            (Some("ToDo"), Some(name))
                if self
                    .objects
                    .tasks
                    .get(name)
                    .is_some_and(|task| task.annotations().get(LINK) != Some(&request(pod))) =>
            {
                Some(json!({"metadata": {"annotations": {LINK: null}}}))
            }
            (Some("ToDo"), Some(name)) if self.objects.tasks.contains_key(name) => {
                Some(json!({"metadata": {"labels": {STATUS: "Ongoing"}}}))
            }
            (Some("ToDo"), Some(name)) => match self.spec_of(pod, seen) {
                Ok(spec) => {
                    let mut task = CassandraTask::new(name, spec);
                    task.metadata.annotations = Some(BTreeMap::from([(LINK.to_owned(), request(pod))]));
                    task.metadata.owner_references = self.cluster.as_owner().map(|owner| vec![owner]);
                    self.create_task(&task).await?;
                    None
                }
                Err(problem) => Some(ending("Error", &now, &problem)),
            },
            (Some("Ongoing"), Some(name)) => match self.objects.tasks.get(name) {
                Some(task) => task.status.as_ref().filter(|_| task.has_ended()).map(|status| {
                    let outcome = if status.phase == TaskPhase::Succeeded { "Done" } else { "Error" };
                    ending(outcome, status.ended_at.as_ref().unwrap_or(&now), &status.message)
                }),
                None => self
                    .kube
                    .get::<CassandraTask>(name)
                    .await?
                    .is_none()
                    .then(|| ending("Error", &now, "its task was deleted")),
            },
            _ => None,
        })
    }

    fn spec_of(&self, pod: &Pod, seen: &Observation) -> Result<CassandraTaskSpec, String> {
        let label = |name| pod.labels().get(name).map_or("", String::as_str);
        let operation = match label(NAME) {
            "cleanup" => TaskOperation::Cleanup,
            "rebuild" => TaskOperation::Rebuild,
            "upgradesstables" => TaskOperation::UpgradeSstables,
            "remove" => TaskOperation::RemoveNode,
            other => return Err(format!("{NAME} is `{other}`; write cleanup, rebuild, upgradesstables or remove")),
        };
        let mut spec = CassandraTaskSpec::new(self.kube.names.resource(), operation);
        match operation {
            TaskOperation::RemoveNode => spec.host_id = Some(self.host_of(label(ARGUMENT), seen)?.to_string()),
            TaskOperation::Rebuild if label(ARGUMENT).is_empty() => {
                return Err(format!("{ARGUMENT} must name the source datacenter"));
            }
            _ => {
                spec.pods = Some(vec![pod.name_any()]);
                spec.source_datacenter = (operation == TaskOperation::Rebuild).then(|| label(ARGUMENT).to_owned());
            }
        }
        Ok(spec)
    }

    fn host_of(&self, argument: &str, seen: &Observation) -> Result<HostId, String> {
        let (pod, address) = parse_member(argument)?;
        let members = self.ledger().into_iter().flat_map(|ledger| &ledger.members);
        let members = members.map(|(slot, member)| (Some(self.kube.names.pod(slot)), member.address, member.host));
        // A dead host need not be in any pod.
        let peers = seen.pods.values().filter_map(|pod| pod.ring.as_ref()).flat_map(|ring| &ring.peers);
        let owners = peers.filter(|peer| peer.owner).map(|peer| (None, Some(peer.address), peer.host));
        resolve_member(members.chain(owners), pod, address).map_err(|problem| format!("{ARGUMENT}: {problem}"))
    }
}

#[cfg(test)]
mod tests {
    use super::parse_member;

    #[test]
    fn a_member_is_named_by_its_pod_its_address_or_both() {
        let address = Some([10, 0, 0, 7].into());
        assert_eq!(parse_member("shop-dc1-a-0"), Ok((Some("shop-dc1-a-0"), None)));
        assert_eq!(parse_member("shop-dc1-a-0_10.0.0.7"), Ok((Some("shop-dc1-a-0"), address)));
        assert_eq!((parse_member("_10.0.0.7"), parse_member("10.0.0.7")), (Ok((None, address)), Ok((None, address))));
        assert!(parse_member("shop-dc1-a-0_10.0").is_err());
    }
}
