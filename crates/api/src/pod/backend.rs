//! What each backend needs in the pod.

use ringwright_pod::mounts;
use serde_json::{Value, json};

use super::{CONTAINER, confined, field};
use crate::{Backend, RackSettings, Sidecar};

/// The container of Icarus.
pub(super) const SIDECAR: &str = "sidecar";
const POD_INFO: &str = "/etc/pod-info";
const BACKUP_CREDENTIALS: &str = "/var/run/secrets/backup";

/// The image of the Cassandra container.
pub(super) fn image(settings: &RackSettings) -> String {
    let (repository, flavour) = match (&settings.image.repository, settings.backend) {
        (Some(repository), _) => (repository.as_str(), ""),
        // This is the only flavour that is made for both 4.1 and 5.0.
        (None, Some(Backend::ManagementApi)) => ("k8ssandra/cass-management-api", "-ubi"),
        (None, _) => ("cassandra", ""),
    };
    let tag = settings.image.tag.clone().unwrap_or_else(|| format!("{}{flavour}", settings.version));
    format!("{repository}:{tag}")
}

/// A layer for the pod template.
pub(super) fn layer(settings: &RackSettings) -> Value {
    match (settings.backend, &settings.sidecar) {
        (Some(Backend::ManagementApi), _) => {
            let port = json!({"name": "management", "containerPort": ringwright_pod::MANAGEMENT_API_PORT});
            json!({"spec": {"containers": [{"name": CONTAINER, "ports": [port]}]}})
        }
        (Some(Backend::Icarus), Some(sidecar)) => icarus(sidecar, settings),
        _ => Value::Null,
    }
}

fn icarus(sidecar: &Sidecar, settings: &RackSettings) -> Value {
    let mut env = vec![field("POD_NAME", "metadata.name"), field("POD_NAMESPACE", "metadata.namespace")];
    let mut volume_mounts = vec![
        json!({"name": "data", "mountPath": mounts::DATA}),
        json!({"name": "ringwright-pod-info", "mountPath": POD_INFO}),
        json!({"name": "ringwright-sidecar-tmp", "mountPath": "/tmp"}),
    ];
    let info = ["name", "namespace", "labels", "annotations"]
        .map(|name| json!({"path": name, "fieldRef": {"fieldPath": format!("metadata.{name}")}}));
    let mut volumes = vec![
        json!({"name": "ringwright-pod-info", "downwardAPI": {"items": info}}),
        json!({"name": "ringwright-sidecar-tmp", "emptyDir": {}}),
    ];
    if let Some(secret) = &sidecar.backup_secret_name {
        let key = sidecar.backup_secret_key.as_deref().unwrap_or("gcp.json");
        env.push(json!({"name": "GOOGLE_APPLICATION_CREDENTIALS", "value": format!("{BACKUP_CREDENTIALS}/{key}")}));
        volume_mounts.push(json!({"name": "ringwright-backup", "mountPath": BACKUP_CREDENTIALS, "readOnly": true}));
        volumes.push(json!({"name": "ringwright-backup", "secret": {"secretName": secret, "defaultMode": 0o440}}));
    }
    for (name, value) in sidecar.env.iter().flatten() {
        env.retain(|entry| entry["name"] != *name);
        // Kubernetes would expand `$(NAME)`.
        env.push(json!({"name": name, "value": value.replace('$', "$$")}));
    }
    let container = json!({
        "name": SIDECAR,
        "image": sidecar.image,
        "imagePullPolicy": sidecar.pull_policy.or(settings.image.pull_policy),
        "env": env,

        "resources": sidecar.resources,
        "securityContext": confined(),
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "volumeMounts": volume_mounts,
    });
    json!({"spec": {"containers": [container], "volumes": volumes}})
}
