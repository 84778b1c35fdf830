//! Turns Kubernetes objects and the nodes' answers into what the planner reads.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use futures::StreamExt;
use k8s_openapi::api::{
    apps::v1::StatefulSet,
    core::v1::{ContainerStatus, Pod},
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;
use ringwright_api::names::{self, Names};
use ringwright_node::{Launchers, NodeClient, Target};
use ringwright_planner::{
    Ledger, Name, Observation, RackId, Slot, Timestamp, Uid,
    observation::{ClaimView, Mode, PodView, RackView, Ring},
};

use crate::{
    backends::Backends,
    credentials::Keyring,
    objects::{Object, Objects},
    render,
};

const CONCURRENT_CALLS: usize = 64;
const ROUTINE_VIEWS: usize = 3;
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
            let view =
                ClaimView::new(name.as_str().into(), uid_of(&**claim), claim.metadata.deletion_timestamp.is_some());
            claims.entry(slot).or_default().push(view);
        }
    }
    seen.claims = claims.into_iter().map(|(slot, claims)| (slot, claims.into())).collect();
    let roster = objects.config_maps.get(&names.roster()).and_then(|map| map.data.as_ref()?.get(render::ROSTER_KEY));
    seen.roster = roster.and_then(|text| serde_json::from_str(text).ok());
    seen
}

fn rack_view(set: &StatefulSet) -> RackView {
    let spec = set.spec.as_ref();
    let mut view = RackView::default();
    view.replicas = spec.and_then(|spec| u32::try_from(spec.replicas?).ok()).unwrap_or(0);
    view.revision = revision_of(spec.and_then(|spec| spec.template.metadata.as_ref()?.annotations.as_ref()));
    view.storage = render::storage_of(set).map(|storage| storage.revision()).unwrap_or_default();
    view.synced = set.status.as_ref().and_then(|status| status.observed_generation) >= set.metadata.generation;
    view
}

fn pod_view(pod: &Pod, now: Timestamp) -> PodView {
    let mut view = PodView::default();
    view.uid = uid_of(pod);
    view.address = pod.status.as_ref().and_then(|status| status.pod_ip.as_ref()?.parse().ok());
    view.revision = revision_of(pod.metadata.annotations.as_ref());
    view.terminating = pod.metadata.deletion_timestamp.is_some();
    view.problem = problem(pod, now);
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
    let stated = status.init_container_statuses.iter().flatten().chain(main).find_map(container_problem);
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

/// Asks the launchers and nodes of one cluster.
pub(crate) struct Asker<'a> {
    pub names: &'a Names,
    pub backends: &'a Backends,
    pub launchers: &'a dyn Launchers,
    pub keyring: &'a Keyring,
}

impl Asker<'_> {
    /// Where the pod is, and the client that speaks to it.
    pub fn target(&self, slot: &Slot, pod: &PodView) -> Option<(Target, &Arc<dyn NodeClient>)> {
        let mut target = Target::new(pod.address?);
        let name = self.names.pod(slot);
        let (backend, credentials) = self.keyring.pods.get(&name).cloned().unwrap_or_default();
        (target.credentials, target.superuser, target.pod) = (credentials, self.keyring.superuser.clone(), Some(name));
        Some((target, self.backends.get(backend).ok()?))
    }

    /// Asks every pod about itself, and a few members about the ring and the keyspaces.
    pub async fn ask(&self, seen: &mut Observation, ledger: Option<&Ledger>) {
        let questions: Vec<_> = seen.pods.iter_mut().map(|(slot, pod)| self.ask_pod(slot, pod)).collect();
        futures::stream::iter(questions).buffer_unordered(CONCURRENT_CALLS).collect::<()>().await;

        let changing = ledger.and_then(|ledger| ledger.change.as_ref()).map(|change| change.slot());
        let is_steady = |slot: &Slot, pod: &PodView| {
            let known = ledger.is_some_and(|ledger| ledger.members.contains_key(slot)) && changing != Some(slot);
            known && pod.node.as_ref().is_some_and(|node| matches!(node.mode, Mode::Normal | Mode::DecommissionFailed))
        };
        let mut steady: Vec<_> =
            seen.pods.iter().filter(|(slot, pod)| is_steady(slot, pod)).map(|(slot, _)| slot.clone()).collect();
        // One from each rack, before a second from any.
        steady.sort_by_key(|slot| slot.ordinal);
        steady.truncate(ROUTINE_VIEWS);
        self.read_rings(seen, |slot| steady.contains(slot)).await;
        seen.surveyed = seen.pods.iter().all(|(slot, pod)| pod.node.is_none() || steady.contains(slot));

        let serving = |(_, pod): &(&Slot, &PodView)| pod.node.as_ref().is_some_and(|node| node.serving);
        let sources = steady
            .iter()
            .filter_map(|slot| seen.pods.get_key_value(slot))
            .chain(seen.pods.iter().filter(serving).take(1));
        let targets: Vec<_> = sources.filter_map(|(slot, pod)| self.target(slot, pod)).collect();
        for (target, nodes) in targets {
            if let Ok(keyspaces) = nodes.keyspaces(&target).await {
                seen.keyspaces = Some(Arc::new(keyspaces));
                break;
            }
        }
    }

    /// Asks every node for its view of the ring.
    pub async fn survey(&self, seen: &mut Observation) {
        self.read_rings(seen, |_| true).await;
        seen.surveyed = true;
    }

    async fn ask_pod(&self, slot: &Slot, pod: &mut PodView) {
        let Some((target, nodes)) = self.target(slot, pod) else { return };
        match self.launchers.state(&target).await {
            // The address may be another pod's by now, which must get neither our trust nor our password.
            Ok(state) if state.pod != pod.uid => pod.silence = Some("another pod answers at its address".to_owned()),
            Ok(state) => pod.launcher = Some(state),
            Err(error) => pod.silence = Some(error.to_string()),
        }
        if pod.launcher.as_ref().is_some_and(|launcher| launcher.started.is_some()) {
            match nodes.status(&target).await {
                Ok(status) => pod.node = Some(status),
                Err(error) => pod.silence = Some(error.to_string()),
            }
        }
    }

    async fn read_rings(&self, seen: &mut Observation, chosen: impl Fn(&Slot) -> bool) {
        let due = seen.pods.iter_mut().filter(|(slot, pod)| pod.node.is_some() && pod.ring.is_none() && chosen(slot));
        let reads: Vec<_> = due
            .map(|(slot, pod)| async {
                let ring = match self.target(slot, pod) {
                    Some((target, nodes)) => nodes.ring(&target).await.ok(),
                    None => None,
                };
                (pod, ring)
            })
            .collect();
        let mut answers = futures::stream::iter(reads).buffered(CONCURRENT_CALLS);
        // In a healthy ring all views are equal. Sharing one keeps memory and the planner's checks linear.
        let mut last: Option<Arc<Ring>> = None;
        while let Some((pod, ring)) = answers.next().await {
            if let Some(ring) = ring {
                last = last.filter(|last| **last == ring).or_else(|| Some(Arc::new(ring)));
                pod.ring.clone_from(&last);
            }
        }
    }
}
