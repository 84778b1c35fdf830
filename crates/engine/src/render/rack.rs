//! A rack's StatefulSet and its configuration.

use std::collections::BTreeMap;

use k8s_openapi::api::{
    apps::v1::{StatefulSet, StatefulSetSpec},
    core::v1::ConfigMap,
};
use kube::ResourceExt;
use ringwright_api::{
    ClaimSettings, Quantity, RackSettings, Storage, merge,
    names::{self, rack_annotations as annotations},
    pod,
};
use ringwright_planner::{BlockReason, RackId};
use serde_json::{Value, json};

use super::metadata;
use crate::{Error, subject::Subject};

/// The storage settings that `set` was created with.
pub(crate) fn storage_of(set: &StatefulSet) -> Option<Storage> {
    serde_json::from_str(set.annotations().get(names::STORAGE)?).ok()
}

/// One immutable ConfigMap per revision, so that a container which restarts cannot pick up an edit out of turn.
pub(crate) fn config(cluster: &Subject, rack: &RackId, settings: &RackSettings) -> ConfigMap {
    let names = cluster.names();
    let jvm = settings.config.jvm.clone().unwrap_or_default();
    let node = json!({
        "version": settings.version,
        "datacenter": rack.datacenter,
        "rack": rack.name,
        "heapBytes": jvm.heap.as_ref().and_then(Quantity::value),
        "memoryLimitBytes": settings.resources.limits.as_ref().and_then(|limits| limits.get("memory")?.value()),
        "jvmOptions": jvm.options.unwrap_or_default(),
        "cassandraYaml": settings.config.cassandra_yaml.clone().unwrap_or_default(),
        "files": settings.config.files.clone().unwrap_or_default(),
        "backend": settings.backend.unwrap_or_default(),
        "clientTls": settings.client_tls,
        "allowPlainClients": settings.allow_plain_clients,
        "prometheus": settings.prometheus,
        "sideContainers": has_side_containers(settings),
    });
    ConfigMap {
        metadata: metadata(cluster, names.config(rack, &settings.revision()), names.rack_labels(rack)),
        immutable: Some(true),
        data: Some(BTreeMap::from([("node.json".to_owned(), format!("{node:#}\n"))])),
        ..ConfigMap::default()
    }
}

fn has_side_containers(settings: &RackSettings) -> bool {
    let spec = settings.pod_template.get("spec").unwrap_or(&Value::Null);
    let mut containers = ["containers", "initContainers"].into_iter().flat_map(|list| {
        spec[list]
            .as_array()
            .into_iter()
            .flatten()
            .filter(move |one| list == "containers" || one["restartPolicy"] == "Always")
    });
    containers.any(|container| container["name"] != pod::CONTAINER)
}

fn claim(name: &str, rack: &RackId, claim: &ClaimSettings, data: &ClaimSettings) -> Value {
    json!({
        "metadata": {"name": name, "annotations": annotations(rack)},
        "spec": {
            "accessModes": claim.access_modes.clone().unwrap_or_else(|| vec!["ReadWriteOnce".to_owned()]),
            "resources": {"requests": {"storage": claim.size}},
            "storageClassName": claim.storage_class_name.as_ref().or(data.storage_class_name.as_ref()),
            "volumeAttributesClassName": claim.volume_attributes_class_name,
            "selector": claim.match_labels.as_ref().map(|labels| json!({"matchLabels": labels})),
        },
    })
}

pub(crate) fn stateful_set(
    cluster: &Subject,
    rack: &RackId,
    settings: &RackSettings,
    replicas: u32,
    launcher_image: &str,
    user: i64,
) -> Result<StatefulSet, Error> {
    let (names, storage) = (cluster.names(), &settings.storage);
    let mut metadata = metadata(cluster, names.stateful_set(rack), names.rack_labels(rack));
    let stored = (names::STORAGE.to_owned(), json!(storage).to_string());
    metadata.annotations = Some(annotations(rack).into_iter().chain([stored]).collect());
    let further =
        storage.volumes.iter().flatten().map(|volume| claim(&volume.name, rack, &volume.claim, &storage.claim));
    let claims: Vec<_> = [claim("data", rack, &storage.claim, &storage.claim)].into_iter().chain(further).collect();
    let set = json!({
        "metadata": metadata,
        "spec": {
            "replicas": replicas,
            "serviceName": names.nodes_service(),
            "selector": {"matchLabels": names.rack_labels(rack)},
            // The planner alone decides which pod stops, and launchers which one starts.
            "updateStrategy": {"type": "OnDelete"},
            "podManagementPolicy": "Parallel",
            "persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Retain", "whenScaled": "Retain"},
            "template": pod::template(cluster, rack, settings, launcher_image, user),
            "volumeClaimTemplates": claims,
        },
    });
    serde_json::from_value(set).map_err(|error| {
        Error::blocked(BlockReason::InvalidSpec, format!("podTemplate: in rack {rack}, {error}; correct it"))
    })
}

/// `set` with the launcher's `layer` of this operator, unless it has that or is not a rack's.
pub(crate) fn with_launcher(set: &StatefulSet, layer: &Value) -> Result<Option<StatefulSet>, Error> {
    // Whether this field is optional depends on the Kubernetes version that the program has chosen.
    let spec: Option<&StatefulSetSpec> = (&set.spec).into();
    let present = spec.and_then(|spec| spec.template.metadata.as_ref()?.annotations.as_ref()?.get(names::DOOR));
    if present.is_some_and(|hash| layer["metadata"]["annotations"][names::DOOR] == *hash) || storage_of(set).is_none() {
        return Ok(None);
    }
    let mut set = json!(set);
    set["metadata"]["managedFields"].take();
    merge(&mut set["spec"]["template"], layer);
    pod::confine_sidecar(&mut set["spec"]["template"]);
    serde_json::from_value(set).map(Some).map_err(|error| Error::Internal(format!("cannot update a template: {error}")))
}
