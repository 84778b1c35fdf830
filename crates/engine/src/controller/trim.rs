//! Cuts pods and claims down to what a pass reads, since the cache holds thousands of them.
//!
//! Both are only ever patched or deleted, so what is cut here cannot be missing from a write.

use k8s_openapi::api::core::v1::{ContainerStatus, PersistentVolumeClaim, Pod, PodSpec, PodStatus};

use ringwright_api::pod::MANAGEMENT_VOLUME;

pub(crate) fn pod(pod: &mut Pod) {
    // Few pods are like that, and what is wrong with one is in its containers and volumes.
    if crate::observe::mounts::misplaced(pod).is_none() {
        pod.spec = pod.spec.take().map(|PodSpec { mut volumes, host_network, security_context, .. }| {
            volumes.iter_mut().for_each(|volumes| volumes.retain(|volume| volume.name == MANAGEMENT_VOLUME));
            PodSpec { volumes, host_network, security_context, ..PodSpec::default() }
        });
    }
    pod.status = pod.status.take().map(|status| PodStatus {
        phase: status.phase,
        pod_ip: status.pod_ip,
        host_ip: status.host_ip,
        start_time: status.start_time,
        conditions: status.conditions.map(|all| all.into_iter().filter(|one| one.status != "True").collect()),
        init_container_statuses: status.init_container_statuses.map(containers),
        container_statuses: status.container_statuses.map(containers),
        ..PodStatus::default()
    });
}

fn containers(all: Vec<ContainerStatus>) -> Vec<ContainerStatus> {
    let trimmed = |ContainerStatus { name, image, ready, restart_count, state, last_state, .. }| ContainerStatus {
        name,
        image,
        ready,
        restart_count,
        state,
        last_state,
        ..ContainerStatus::default()
    };
    all.into_iter().map(trimmed).collect()
}

pub(crate) fn claim(claim: &mut PersistentVolumeClaim) {
    (claim.metadata.labels, claim.metadata.finalizers) = (None, None);
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use ringwright_api::{
        names::{self, Names},
        pod::MANAGEMENT_VOLUME,
    };
    use ringwright_planner::{RackId, Timestamp};
    use serde_json::{Value, json};

    use crate::{objects::Objects, observe, secrets::mounted_secret};

    #[test]
    fn a_trimmed_pod_and_claim_are_observed_as_whole_ones_are() {
        let container = |name: &str, state: Value, last: Value| json!([{"name": name, "image": "i", "imageID": "", "ready": false, "restartCount": 1, "state": state, "lastState": last}]);
        let (waiting, failed) =
            (|reason| json!({"waiting": {"reason": reason}}), json!({"terminated": {"exitCode": 3}}));
        let since = "2020-01-01T00:00:00Z";
        let unscheduled =
            json!({"type": "PodScheduled", "status": "False", "message": "full", "lastTransitionTime": since});
        let statuses = [
            json!({"podIP": "10.0.0.1", "conditions": [{"type": "Ready", "status": "True"}]}),
            json!({"conditions": [{"type": "Ready", "status": "Unknown"}]}),
            json!({"conditions": [unscheduled]}),
            json!({"phase": "Pending", "startTime": since}),
            json!({"containerStatuses": container("cassandra", waiting("CrashLoopBackOff"), failed.clone())}),
            json!({"containerStatuses": container("logs", failed, Value::Null)}),
            json!({"initContainerStatuses": container("ringwright", waiting("ErrImagePull"), Value::Null)}),
        ];
        let metadata = |name: &str| json!({"name": name, "uid": "u", "labels": {"a": "b"}, "annotations": {names::DATACENTER: "dc1", names::RACK: "a"}});
        let volumes =
            json!([{"name": "other", "emptyDir": {}}, {"name": MANAGEMENT_VOLUME, "secret": {"secretName": "s"}}]);
        let claim = json!({"metadata": metadata("data-shop-dc1-a-0"),
            "spec": {"resources": {"requests": {"storage": "2Gi"}}}, "status": {"capacity": {"storage": "1Gi"}}});
        let mut views = Vec::new();
        for status in statuses {
            let pod = json!({"metadata": metadata("shop-dc1-a-0"), "spec": {"containers": [], "volumes": volumes}, "status": status});
            let [whole, trimmed] = [false, true].map(|is_trimmed| {
                let mut pod = serde_json::from_value(pod.clone()).unwrap();
                let mut claim = serde_json::from_value(claim.clone()).unwrap();
                if is_trimmed {
                    super::pod(&mut pod);
                    super::claim(&mut claim);
                }
                assert_eq!(mounted_secret(&pod).unwrap(), "s");
                let objects = Objects {
                    pods: [("shop-dc1-a-0".to_owned(), Arc::new(pod))].into(),
                    claims: [("data-shop-dc1-a-0".to_owned(), Arc::new(claim))].into(),
                    ..Objects::default()
                };
                let seen = observe::objects::read(&Names::new("prod", "shop"), &objects, Timestamp(2 << 40));
                let slot = RackId::new("dc1", "a").slot(0);
                json!([seen.pods[&slot], seen.claims[&slot]])
            });
            assert_eq!(whole, trimmed);
            assert!(!views.contains(&whole), "{status} shows nothing of its own");
            views.push(whole);
        }
    }
}
