//! What Kubernetes says only in events: why it makes no pod, no volume, or no mount.

use std::time::Duration;

use k8s_openapi::api::core::v1::Event;
use kube::api::ListParams;
use ringwright_planner::{Observation, Uid};

use super::metadata::{has_lasted, uid_of};
use crate::{
    error::one_line,
    objects::{Kube, Objects},
};

/// A new pod waits for its volumes about this long when all is well.
const PATIENCE: Duration = Duration::from_secs(20);

/// Adds the causes to `seen`. Events are read only while something is missing.
pub(crate) async fn add_causes(kube: &Kube, objects: &Objects, seen: &mut Observation) {
    for (rack, view) in &mut seen.racks {
        let lacks_pods = seen.pods.range(rack.slot(0)..rack.slot(view.replicas)).count() < view.replicas as usize;
        if let Some(set) = objects.stateful_sets.get(&kube.names.stateful_set(rack)).filter(|_| lacks_pods) {
            view.problem = complaint(kube, &uid_of(&**set), &["FailedCreate"]).await;
        }
    }
    let is_overdue = |slot: &_| {
        let pod = objects.pods.get(&kube.names.pod(slot));
        pod.is_some_and(|pod| has_lasted(pod.metadata.creation_timestamp.as_ref(), PATIENCE, seen.now))
    };
    // One pod is enough to name the cause, and a whole cluster may be waiting.
    let waiting =
        seen.pods.iter_mut().find(|(slot, pod)| pod.address.is_none() && !pod.terminating && is_overdue(slot));
    let Some((slot, pod)) = waiting else { return };
    let mut claims = seen.claims.get(slot).into_iter().flat_map(|claims| claims.iter());
    let cause = match claims.find(|claim| claim.capacity.is_none()) {
        Some(claim) => complaint(kube, &claim.uid, &["ProvisioningFailed", "FailedBinding"]).await,
        None => complaint(kube, &pod.uid, &["FailedMount", "FailedAttachVolume", "FailedCreatePodSandBox"]).await,
    };
    pod.problem = cause.or(pod.problem.take());
}

/// The message of the object's latest event, if that has one of `reasons`. The status can do without, so a failure to
/// read is only logged.
async fn complaint(kube: &Kube, object: &Uid, reasons: &[&str]) -> Option<String> {
    let about_it = ListParams::default().fields(&format!("involvedObject.uid={object}"));
    let events =
        kube.api::<Event>().list(&about_it).await.inspect_err(|error| tracing::warn!(%error, "cannot read events"));
    latest_complaint(events.ok()?.items, reasons)
}

fn latest_complaint(events: Vec<Event>, reasons: &[&str]) -> Option<String> {
    let is_complaint = |event: &Event| event.reason.as_deref().is_some_and(|reason| reasons.contains(&reason));
    // A provisioner announces each try, which is no news of success.
    let is_outcome = |event: &Event| {
        is_complaint(event) || event.reason.as_deref().is_some_and(|reason| reason.starts_with("Successful"))
    };
    // Times are whole seconds. Within one, a pod is made before the next is refused.
    let latest =
        events.into_iter().filter(is_outcome).max_by_key(|event| (event.last_timestamp.clone(), is_complaint(event)));
    Some(one_line(&latest.filter(is_complaint)?.message?).chars().take(600).collect())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    #[test]
    fn a_refusal_counts_until_something_has_succeeded_since() {
        let event = |(reason, second): &(&str, u8)| {
            let event = json!({"reason": reason, "message": "exceeded quota", "lastTimestamp": format!("2026-01-01T00:00:0{second}Z")});
            serde_json::from_value(event).unwrap()
        };
        let cause =
            |events: &[(&str, u8)]| super::latest_complaint(events.iter().map(event).collect(), &["FailedCreate"]);
        assert_eq!(cause(&[("FailedCreate", 1), ("SuccessfulCreate", 1)]).as_deref(), Some("exceeded quota"));
        assert_eq!(cause(&[("FailedCreate", 1), ("SuccessfulCreate", 2)]), None);
    }
}
