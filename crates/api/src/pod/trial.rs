//! The pod that tries a rack's image and configuration.

use ringwright_planner::RackId;
use ringwright_pod::{Identity, TRIAL_VARIABLE, mounts};
use serde_json::{Value, json};

use super::{CONTAINER, template};
use crate::{CassandraCluster, merge, names};

fn remove(object: &mut Value, fields: &[&str]) {
    object.as_object_mut().into_iter().for_each(|all| all.retain(|field, _| !fields.contains(&&**field)));
}

/// It is a member's pod with no claim, no side container and little memory. No Service or budget selects it, and it
/// neither keeps a member from a worker nor pushes another pod off one.
pub fn trial(cluster: &CassandraCluster, identity: &Identity, rack: &RackId, launcher_image: &str, user: i64) -> Value {
    let (names, mut settings) = (cluster.names(), cluster.spec.rack_settings(rack));
    let (subject, mut pod) = (settings.trial(), template(cluster, rack, &settings, launcher_image, user));
    let metadata = &mut pod["metadata"];
    metadata["annotations"]
        .as_object_mut()
        .into_iter()
        .for_each(|all| all.retain(|key, _| !key.starts_with("ringwright.dev/")));
    metadata["annotations"][names::TRIAL] = json!(subject);
    (metadata["name"], metadata["labels"]) = (json!(names.trial()), json!({names::TRIAL: names.resource()}));

    let spec = &mut pod["spec"];
    remove(spec, &["hostNetwork", "priorityClassName", "topologySpreadConstraints", "readinessGates"]);
    remove(&mut spec["affinity"], &["podAntiAffinity"]);
    spec["containers"].as_array_mut().into_iter().for_each(|all| all.retain(|one| one["name"] == CONTAINER));
    let main = &mut spec["containers"][0];
    remove(main, &["ports", "readinessProbe", "livenessProbe", "startupProbe", "lifecycle"]);
    main["command"] = json!([format!("{}/ringwright-launcher", mounts::TOOLS), "try"]);
    main["resources"] = json!({"requests": {"cpu": "100m", "memory": "1Gi"}, "limits": {"cpu": "2", "memory": "1Gi"}});
    // Kubernetes would expand `$(NAME)` in the cluster's name.
    merge(
        main,
        &json!({"env": [{"name": TRIAL_VARIABLE, "value": json!(identity).to_string().replace('$', "\\u0024")}]}),
    );
    let claims =
        settings.storage.volumes.take().into_iter().flatten().map(|volume| volume.name).chain(["data".to_owned()]);
    let scratch: Vec<_> = claims.map(|name| json!({"name": name, "emptyDir": {}})).collect();
    merge(spec, &json!({"restartPolicy": "Never", "terminationGracePeriodSeconds": 0, "volumes": scratch}));
    pod
}
