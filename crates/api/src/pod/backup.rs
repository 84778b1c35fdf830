//! The container that reaches the store. Cassandra's own never sees the store's secrets.

use std::collections::BTreeMap;

use ringwright_pod::{
    backup::{KEY, Side},
    mounts,
};
use serde_json::{Value, json};

use super::confined;
use crate::{CassandraClusterSpec, RackSettings, StoreMounts, names, rack::fingerprint};

/// Its name.
pub const BACKUP_CONTAINER: &str = "backup";

fn annotations(stores: [Option<&StoreMounts>; 2]) -> BTreeMap<&'static str, String> {
    let hash = |store: &StoreMounts| fingerprint(&crate::revision::of_store(store)).to_string();
    names::STORES.into_iter().zip(stores).filter_map(|(name, store)| Some((name, hash(store?)))).collect()
}

/// The annotations that a pod has if it can reach the stores of `spec`.
pub fn store_annotations(spec: &CassandraClusterSpec) -> BTreeMap<&'static str, String> {
    annotations([Side::Backup, Side::Restore].map(|side| spec.store_mounts(side)).each_ref().map(Option::as_ref))
}

pub(super) fn layer(settings: &RackSettings, image: &str) -> Value {
    let stores = [settings.backup.as_ref(), settings.restore_from.as_ref()];
    if stores == [None, None] {
        return Value::Null;
    }
    let mut volumes = Vec::new();
    for (side, store) in
        [Side::Backup, Side::Restore].into_iter().zip(stores).filter_map(|(side, store)| Some((side, store?)))
    {
        let [credentials, key, claim] = side.volumes();
        // A Secret that is missing fails a backup, and must not keep Cassandra from starting.
        let secret = |name: &String| json!({"secretName": name, "optional": true, "defaultMode": 0o440});
        volumes.extend(store.credentials.as_ref().map(|name| json!({"name": credentials, "secret": secret(name)})));
        volumes.extend(store.key.as_ref().map(secret).map(|mut secret| {
            secret["items"] = json!([{"key": KEY, "path": KEY}]);
            json!({"name": key, "secret": secret})
        }));
        volumes.extend(
            store.claim.as_ref().map(|name| json!({"name": claim, "persistentVolumeClaim": {"claimName": name}})),
        );
    }
    let mount = |name: &str, path: &str| json!({"name": name, "mountPath": path});
    let mut volume_mounts = vec![mount("data", mounts::DATA), mount("ringwright-tools", mounts::TOOLS)];
    // Any of them may hold a data directory, or the commit log.
    volume_mounts.extend(super::further_mounts(settings));
    volume_mounts.extend(
        volumes.iter().filter_map(|volume| volume["name"].as_str()).map(|name| mount(name, &Side::mount(name))),
    );
    // Where Cassandra's processors are limited, a container without a limit would change the pod's class of service.
    let is_limited = settings.resources.limits.as_ref().is_some_and(|limits| limits.contains_key("cpu"));
    let resources = json!({
        "requests": {"cpu": if is_limited { "500m" } else { "100m" }, "memory": "256Mi"},
        "limits": if is_limited { json!({"cpu": "500m", "memory": "256Mi"}) } else { json!({"memory": "256Mi"}) },
    });
    let container = json!({
        "name": BACKUP_CONTAINER,
        "image": image,
        "command": COMMAND,
        "resources": resources,
        "securityContext": confined(),
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "volumeMounts": volume_mounts,
    });
    json!({"metadata": {"annotations": annotations(stores)}, "spec": {"containers": [container], "volumes": volumes}})
}

const COMMAND: [&str; 3] = ["/ringwright", "backups", "serve"];

/// Gives the container of `template` that makes backups, if there is one, the image of the launcher.
pub fn follow_launcher_image(template: &mut Value) {
    let mut installers = template["spec"]["initContainers"].as_array().into_iter().flatten();
    let Some(image) = installers.find(|one| one["name"] == super::INSTALLER).map(|one| one["image"].clone()) else {
        return;
    };
    let containers = template["spec"]["containers"].as_array_mut().into_iter().flatten();
    containers
        .filter(|container| container["command"] == json!(COMMAND))
        .for_each(|ours| ours["image"] = image.clone());
}
