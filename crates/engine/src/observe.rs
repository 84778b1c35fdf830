//! Turns Kubernetes objects into what the planner reads.

use std::{collections::BTreeMap, time::Duration};

use k8s_openapi::{
    api::{
        apps::v1::{StatefulSet, StatefulSetSpec},
        core::v1::{ContainerStatus, PersistentVolumeClaim, Pod},
        policy::v1::PodDisruptionBudget,
    },
    apimachinery::pkg::{api::resource, apis::meta::v1::Time, util::intstr::IntOrString},
};
use kube::ResourceExt;
use ringwright_api::{
    Quantity,
    names::{self, Names},
};
use ringwright_planner::{
    Name, Observation, RackId, Slot, Timestamp, Uid,
    observation::{BudgetView, ClaimView, PodView, RackView},
};

use crate::{
    objects::{Object, Objects},
    render,
};

/// A worker that runs has begun to stop a pod long before this.
const DELETION_PATIENCE: Duration = Duration::from_secs(15);
/// A new pod is unschedulable for a moment, until its claims exist.
const SCHEDULING_PATIENCE: Duration = Duration::from_secs(15);

const CREATION_PATIENCE: Duration = Duration::from_secs(180);

fn rack_of(object: &impl Object) -> Option<RackId> {
    let annotations = object.annotations();
    Some(RackId::new(annotations.get(names::DATACENTER)?.as_str(), annotations.get(names::RACK)?.as_str()))
}

/// The slot of a pod or claim. One that only copies our labels has not got the slot's name, and is ignored.
fn slot_of(names: &Names, object: &impl Object) -> Option<Slot> {
    let name = object.meta().name.as_ref()?;
    let slot = rack_of(object)?.slot(name.rsplit('-').next()?.parse::<u16>().ok()?.into());
    name.ends_with(&names.pod(&slot)).then_some(slot)
}

fn uid_of(object: &impl Object) -> Uid {
    Uid::new(object.uid().unwrap_or_default())
}

fn revision_of(annotations: Option<&BTreeMap<String, String>>) -> Name {
    annotations.and_then(|all| all.get(names::REVISION)).map(|text| text.as_str().into()).unwrap_or_default()
}

/// What Kubernetes alone knows.
pub(crate) fn objects(names: &Names, objects: &Objects, now: Timestamp) -> Observation {
    let mut seen = Observation::default();
    seen.now = now;
    for (name, set) in &objects.stateful_sets {
        if let Some(rack) = rack_of(&**set).filter(|rack| names.stateful_set(rack) == *name) {
            seen.racks.insert(rack, rack_view(set));
        }
    }
    for (name, pod) in &objects.pods {
        if let Some(slot) = slot_of(names, &**pod).filter(|slot| names.pod(slot) == *name) {
            seen.pods.insert(slot, pod_view(pod, now));
        }
    }
    let mut claims: BTreeMap<Slot, Vec<ClaimView>> = BTreeMap::new();
    for (name, claim) in &objects.claims {
        if let Some(slot) = slot_of(names, &**claim) {
            let volume = name.strip_suffix(&format!("-{}", names.pod(&slot))).unwrap_or_default();
            claims.entry(slot).or_default().push(claim_view(claim, volume));
        }
    }
    seen.claims = claims.into_iter().map(|(slot, claims)| (slot, claims.into())).collect();
    let roster = objects.config_maps.get(&names.roster()).and_then(|map| map.data.as_ref()?.get(render::ROSTER_KEY));
    seen.roster = roster.and_then(|text| serde_json::from_str(text).ok());
    seen.budget = objects.budgets.get(&names.budget()).map(|budget| budget_view(budget));
    seen
}

fn claim_view(claim: &PersistentVolumeClaim, volume: &str) -> ClaimView {
    let bytes =
        |amounts: Option<&BTreeMap<String, resource::Quantity>>| Quantity::from(&*amounts?.get("storage")?.0).value();
    let mut view = ClaimView::new(claim.name_any().into(), uid_of(claim), claim.metadata.deletion_timestamp.is_some());
    view.volume = volume.into();
    view.requested =
        bytes(claim.spec.as_ref().and_then(|spec| spec.resources.as_ref()?.requests.as_ref())).unwrap_or(0);
    view.capacity = bytes(claim.status.as_ref().and_then(|status| status.capacity.as_ref()));
    view
}

fn budget_view(budget: &PodDisruptionBudget) -> BudgetView {
    let mut view = BudgetView::default();
    view.min_available = match budget.spec.as_ref().and_then(|spec| spec.min_available.as_ref()) {
        Some(IntOrString::Int(count)) => count.cast_unsigned(),
        _ => u32::MAX,
    };
    let current = budget.status.as_ref().filter(|status| status.observed_generation >= budget.metadata.generation);
    view.allows = current.is_some_and(|status| Option::from(status.disruptions_allowed) > Some(0));
    view
}

fn rack_view(set: &StatefulSet) -> RackView {
    // Whether this field is optional depends on the Kubernetes version that the program has chosen.
    let spec: Option<&StatefulSetSpec> = (&set.spec).into();
    let mut view = RackView::default();
    view.replicas = spec.and_then(|spec| u32::try_from(spec.replicas?).ok()).unwrap_or(0);
    view.revision = revision_of(spec.and_then(|spec| spec.template.metadata.as_ref()?.annotations.as_ref()));
    (view.storage, view.volumes) =
        render::storage_of(set).map(|storage| (storage.revision(), storage.sizes())).unwrap_or_default();
    view.terminating = set.metadata.deletion_timestamp.is_some();
    view.synced = set.status.as_ref().and_then(|status| status.observed_generation) >= set.metadata.generation;
    view
}

fn pod_view(pod: &Pod, now: Timestamp) -> PodView {
    let mut view = PodView::default();
    view.uid = uid_of(pod);
    view.address = pod.status.as_ref().and_then(|status| status.pod_ip.as_ref()?.parse().ok());
    view.revision = revision_of(pod.metadata.annotations.as_ref());
    view.terminating = pod.metadata.deletion_timestamp.is_some();
    // The deletion's time is when the grace period ends.
    let grace = Duration::from_secs(pod.metadata.deletion_grace_period_seconds.unwrap_or(0).unsigned_abs());
    view.lingering = has_lasted(pod.metadata.deletion_timestamp.as_ref(), DELETION_PATIENCE, now.after(grace));
    view.problem = problem(pod, now);
    let status = pod.status.iter();
    let others = status
        .clone()
        .flat_map(|status| status.init_container_statuses.iter().chain(&status.container_statuses).flatten());
    view.side_problem = others.filter(|container| container.name != render::CONTAINER).find_map(container_problem);
    view.unready =
        status.flat_map(|status| status.conditions.iter().flatten()).any(|c| c.type_ == "Ready" && c.status != "True");
    view.ticket = pod.annotations().get(names::TICKET).and_then(|text| serde_json::from_str(text).ok());
    view
}

fn problem(pod: &Pod, now: Timestamp) -> Option<String> {
    let status = pod.status.as_ref()?;
    let unscheduled = status.conditions.iter().flatten().find(|c| c.type_ == "PodScheduled" && c.status == "False");
    if let Some(condition) = unscheduled {
        return condition
            .message
            .clone()
            .filter(|_| has_lasted(condition.last_transition_time.as_ref(), SCHEDULING_PATIENCE, now));
    }
    // Side containers are the user's business, and one that fails does not stop Cassandra.
    let main = status.container_statuses.iter().flatten().filter(|container| container.name == render::CONTAINER);
    let runs = main.clone().any(|main| main.state.as_ref().is_some_and(|state| state.running.is_some()));
    // An init container can be a sidecar that goes on running.
    let stated =
        status.init_container_statuses.iter().flatten().filter(|_| !runs).chain(main).find_map(container_problem);
    // A volume that cannot be mounted shows only in events.
    let is_overdue =
        status.phase.as_deref() == Some("Pending") && has_lasted(status.start_time.as_ref(), CREATION_PATIENCE, now);
    stated.or_else(|| {
        is_overdue.then(|| "its containers are still being created, and the pod's events say why".to_owned())
    })
}

fn has_lasted(since: Option<&Time>, patience: Duration, now: Timestamp) -> bool {
    since
        .and_then(|since| u64::try_from(since.0.as_millisecond()).ok())
        .is_some_and(|since| now >= Timestamp(since).after(patience))
}

fn container_problem(container: &ContainerStatus) -> Option<String> {
    let state = container.state.as_ref()?;
    let reason = state.waiting.as_ref().and_then(|waiting| waiting.reason.as_deref());
    let last = container.last_state.as_ref().and_then(|last| last.terminated.as_ref());
    let exit = state.terminated.as_ref().or(last.filter(|_| reason == Some("CrashLoopBackOff")));
    if let Some(exit) = exit.filter(|exit| exit.exit_code != 0) {
        let lines = exit.message.as_deref().unwrap_or_default().lines();
        let cause =
            lines.rev().find(|line| !line.trim().is_empty() && !line.starts_with('\t')).or(exit.reason.as_deref());
        let cause: String = cause.unwrap_or_default().chars().take(400).collect();
        return Some(format!("container {} exits with code {} ({cause})", container.name, exit.exit_code));
    }
    match reason? {
        "ContainerCreating" | "PodInitializing" => None,
        // The reason alternates while the kubelet backs off, and the status should not.
        "ErrImagePull" | "ImagePullBackOff" => Some(format!("image {} cannot be pulled", container.image)),
        reason => Some(format!(
            "container {}: {reason} {}",
            container.name,
            state.waiting.as_ref()?.message.as_deref().unwrap_or_default()
        )),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_injected_container_that_fails_is_not_taken_for_cassandra() {
        let failing = |name: &str| {
            let state = json!({"terminated": {"exitCode": 1}});
            let container =
                json!({"name": name, "image": "", "imageID": "", "ready": false, "restartCount": 0, "state": state});
            problem(
                &serde_json::from_value(json!({"status": {"containerStatuses": [container]}})).unwrap(),
                Timestamp(0),
            )
        };
        assert!(failing("istio-proxy").is_none() && failing(render::CONTAINER).is_some());
    }
}
