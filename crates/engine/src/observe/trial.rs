//! What has come of a trial.

use k8s_openapi::api::core::v1::{ContainerStatus, Pod};
use kube::ResourceExt;
use ringwright_api::{names, pod::CONTAINER};
use ringwright_planner::{
    Timestamp,
    observation::{TrialOutcome, TrialView},
};

use super::{
    containers::{SCHEDULING_PATIENCE, describe_exit, problem},
    metadata::has_lasted,
};
use crate::{Error, objects::Kube};

pub(crate) async fn pod(kube: &Kube) -> Result<Option<Pod>, Error> {
    let is_ours = |pod: &Pod| pod.labels().get(names::TRIAL).is_some_and(|name| name == kube.names.resource());
    match kube.get(&kube.names.trial()).await {
        // A role that was written for an earlier release allows no trial.
        Err(Error::Blocked(_)) => Ok(None),
        pod => Ok(pod?.filter(is_ours)),
    }
}

pub(crate) async fn read(kube: &Kube, now: Timestamp) -> Result<Option<TrialView>, Error> {
    Ok(pod(kube).await?.map(|pod| TrialView {
        subject: pod.annotations().get(names::TRIAL).map_or("", String::as_str).into(),
        outcome: outcome(&pod, now),
    }))
}

fn outcome(pod: &Pod, now: Timestamp) -> TrialOutcome {
    let status = pod.status.clone().unwrap_or_default();
    if pod.spec.as_ref().is_none_or(|spec| spec.node_name.is_none()) && status.container_statuses.is_none() {
        let has_waited = has_lasted(pod.metadata.creation_timestamp.as_ref(), SCHEDULING_PATIENCE, now);
        return if has_waited { TrialOutcome::NoRoom } else { TrialOutcome::Running };
    }
    let main = status.container_statuses.iter().flatten().filter(|container| container.name == CONTAINER);
    let ended = |container: &ContainerStatus| {
        let exit = container.state.as_ref()?.terminated.as_ref()?;
        match exit.exit_code {
            _ if exit.reason.as_deref() == Some("OOMKilled") => Some(TrialOutcome::NoRoom),
            0 => (container.name == CONTAINER).then_some(TrialOutcome::Passed),
            _ => Some(TrialOutcome::Failed(describe_exit(container, exit))),
        }
    };
    // The kubelet gives a reason for a pod that it has turned away or evicted.
    if status.reason.is_some() {
        return TrialOutcome::NoRoom;
    }
    let outcome = main.chain(status.init_container_statuses.iter().flatten()).find_map(ended);
    outcome.or_else(|| problem(&status, now).map(TrialOutcome::Failed)).unwrap_or(TrialOutcome::Running)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn of(status: Value) -> TrialOutcome {
        let pod = json!({"metadata": {"creationTimestamp": "1970-01-01T00:00:00Z"}, "status": status});
        outcome(&serde_json::from_value(pod).unwrap(), Timestamp(60_000))
    }

    fn in_state(state: Value) -> TrialOutcome {
        of(
            json!({"containerStatuses": [{"name": CONTAINER, "image": "absent:1", "imageID": "", "ready": false, "restartCount": 0, "state": state}]}),
        )
    }

    #[test]
    fn only_the_image_and_the_configuration_can_fail_a_trial() {
        assert_eq!(in_state(json!({"terminated": {"exitCode": 0}})), TrialOutcome::Passed);
        assert_eq!(in_state(json!({"running": {}})), TrialOutcome::Running);
        let unpulled = TrialOutcome::Failed("image absent:1 cannot be pulled".to_owned());
        assert_eq!(in_state(json!({"waiting": {"reason": "ImagePullBackOff"}})), unpulled);
        let refused = in_state(json!({"terminated": {"exitCode": 1, "message": "a bad value"}}));
        assert!(matches!(refused, TrialOutcome::Failed(why) if why.contains("a bad value")));
        assert_eq!(in_state(json!({"terminated": {"exitCode": 137, "reason": "OOMKilled"}})), TrialOutcome::NoRoom);
        assert_eq!(of(json!({"phase": "Pending"})), TrialOutcome::NoRoom);
    }
}
