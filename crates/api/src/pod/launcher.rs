//! The part of the pod template that goes with the launcher's build, and not with the spec.

use ringwright_pod::mounts;
use serde_json::{Value, json};

use super::{CONTAINER, INSTALLER, backend::SIDECAR, field, keystore};
use crate::{
    Backend,
    names::{self, Names, digest},
};

/// The launcher's image, and all that it needs beyond what the first release's did.
///
/// Merged over a template that an earlier operator made, it changes nothing that the user asked for.
pub fn launcher_layer(names: &Names, image: &str) -> Value {
    // No server accepts this audience. The launcher only reads which service account the token names.
    let token = json!({"serviceAccountToken": {"audience": "ringwright.dev/home", "path": "token"}});
    let first_role = json!({
        "secretName": names.logins_secret(),
        "optional": true,
        "items": [{"key": ringwright_pod::FIRST_ROLE, "path": ringwright_pod::FIRST_ROLE}],
        "defaultMode": 0o440,
    });
    let volumes = [
        (keystore("ringwright-management-keystore", names.management_keystore_secret()), mounts::MANAGEMENT_KEYSTORE),
        (json!({"name": "ringwright-account", "projected": {"sources": [token]}}), mounts::ACCOUNT),
        (json!({"name": "ringwright-logins", "secret": first_role}), mounts::LOGINS),
    ];
    let container = json!({
        "name": CONTAINER,
        "env": [
            field("RINGWRIGHT_CLUSTER", &format!("metadata.labels['{}']", names::CLUSTER)),
            {"name": "RINGWRIGHT_SERVICE", "value": names.nodes_service()},
        ],
        "volumeMounts": volumes.each_ref().map(|(volume, path)| json!({"name": volume["name"], "mountPath": path})),
    });
    let spec = json!({
        "initContainers": [{"name": INSTALLER, "image": image}],
        "containers": [container],
        "volumes": volumes.map(|(volume, _)| volume),
    });
    // The API server and its webhooks add to a template, so only this tells whether one has the layer.
    json!({"metadata": {"annotations": {names::DOOR: digest(&spec.to_string(), 5)}}, "spec": spec})
}

/// Has the Icarus sidecar of `template` listen on loopback, whatever other arguments the user gives it.
pub fn confine_sidecar(template: &mut Value) {
    if template["metadata"]["annotations"][names::BACKEND] != Backend::Icarus.to_string() {
        return;
    }
    let containers = template["spec"]["containers"].as_array_mut().into_iter().flatten();
    for sidecar in containers.filter(|container| container["name"] == SIDECAR) {
        let mut args = sidecar["args"].as_array().cloned().unwrap_or_default();
        let listen = json!(format!("--listen=127.0.0.1:{}", ringwright_pod::SIDECAR_PORT));
        if !args.contains(&listen) {
            args.push(listen);
        }
        sidecar["args"] = json!(args);
    }
}
