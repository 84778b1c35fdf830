//! A rack's StatefulSet and its configuration.

use std::collections::BTreeMap;

use k8s_openapi::api::{
    apps::v1::{StatefulSet, StatefulSetSpec},
    core::v1::{ConfigMap, PodTemplateSpec},
};
use kube::ResourceExt;
use ringwright_api::{
    ClaimSettings, Quantity, RackSettings, Storage, merge,
    names::{self, rack_annotations as annotations},
    pod,
};
use ringwright_planner::{BlockReason, RackId, observation::INHERITED};
use ringwright_pod::NodeConfig;
use serde_json::{Value, json};

use super::{inherited::keep_volumes, metadata::metadata};
use crate::{Error, cluster::Cluster};

/// The storage settings that `set` was created with.
pub(crate) fn storage_of(set: &StatefulSet) -> Option<Storage> {
    serde_json::from_str(set.annotations().get(names::STORAGE)?).ok()
}

/// One immutable ConfigMap per revision, so that a container which restarts cannot pick up an edit out of turn.
pub(crate) fn config(cluster: &Cluster, rack: &RackId, settings: &RackSettings) -> ConfigMap {
    let names = cluster.names();
    let jvm = settings.config.jvm.clone().unwrap_or_default();
    let node = json!(NodeConfig {
        version: settings.version.clone(),
        datacenter: rack.datacenter.to_string(),
        rack: rack.name.to_string(),
        heap_bytes: jvm.heap.as_ref().and_then(Quantity::value),
        memory_limit_bytes: settings.resources.limits.as_ref().and_then(|limits| limits.get("memory")?.value()),
        jvm_options: jvm.options.unwrap_or_default(),
        cassandra_yaml: settings.config.cassandra_yaml.clone().unwrap_or_default(),
        files: settings.config.files.clone().unwrap_or_default(),
        backend: settings.backend.unwrap_or_default(),
        client_tls: settings.client_tls,
        allow_plain_clients: settings.allow_plain_clients,
        prometheus: settings.prometheus,
        side_containers: has_side_containers(settings),
        expose: settings.expose,
        ships_log: settings.backup.as_ref().is_some_and(|store| store.ships_log),
    });
    ConfigMap {
        metadata: metadata(cluster, names.config(rack, &settings.revision()), names.rack_labels(rack)),
        immutable: Some(true),
        data: Some(BTreeMap::from([(NodeConfig::FILE.to_owned(), format!("{node:#}\n"))])),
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
    cluster: &Cluster,
    rack: &RackId,
    settings: &RackSettings,
    replicas: u32,
    launcher_image: &str,
    user: i64,
) -> Result<StatefulSet, Error> {
    let (names, storage) = (cluster.names(), &settings.storage);
    let mut metadata = metadata(cluster, names.stateful_set(rack), names.rack_labels(rack));
    metadata.owner_references.take_if(|_| cluster.spec.adoption.is_some());
    let stored = (names::STORAGE.to_owned(), json!(storage).to_string());
    metadata.annotations = Some(annotations(rack).into_iter().chain([stored]).collect());
    let further =
        storage.volumes.iter().flatten().map(|volume| claim(&volume.name, rack, &volume.claim, &storage.claim));
    let claims: Vec<_> = [claim("data", rack, &storage.claim, &storage.claim)].into_iter().chain(further).collect();
    let mut set = json!({
        "metadata": metadata,
        "spec": {
            "replicas": replicas,
            "serviceName": names.governing_service(rack),
            "selector": {"matchLabels": names.rack_labels(rack)},
            // The planner alone decides which pod stops, and launchers which one starts.
            "updateStrategy": {"type": "OnDelete"},
            "podManagementPolicy": "Parallel",
            "persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Retain", "whenScaled": "Retain"},
            "template": pod::template(cluster, rack, settings, launcher_image, user),
            "volumeClaimTemplates": claims,
        },
    });
    if let Some(inherited) = names.inherited(rack) {
        keep_volumes(&mut set["spec"], inherited);
    }
    serde_json::from_value(set).map_err(|error| {
        Error::blocked(BlockReason::InvalidSpec, format!("podTemplate: in rack {rack}, {error}; correct it"))
    })
}

pub(crate) fn template_of(set: &StatefulSet) -> Option<&PodTemplateSpec> {
    // Whether this field is optional depends on the Kubernetes version that the program has chosen.
    Option::<&StatefulSetSpec>::from(&set.spec).map(|spec| &spec.template)
}

/// The template that `set` had before an upgrade.
pub(crate) fn previous_template(set: &StatefulSet) -> Option<PodTemplateSpec> {
    serde_json::from_str(set.annotations().get(names::PREVIOUS_TEMPLATE)?).ok()
}

/// `set` with another template. With `keeps_previous`, it can go back to its present one.
pub(crate) fn with_template(
    set: &StatefulSet,
    template: PodTemplateSpec,
    replicas: Option<i32>,
    keeps_previous: bool,
) -> StatefulSet {
    let mut updated = set.clone();
    if let Some(spec) = Option::<&mut StatefulSetSpec>::from(&mut updated.spec) {
        (spec.replicas, spec.template) = (replicas.or(spec.replicas), template);
    }
    let previous = keeps_previous.then(|| (names::PREVIOUS_TEMPLATE.to_owned(), json!(template_of(set)).to_string()));
    updated.annotations_mut().extend(previous);
    updated.metadata.managed_fields = None;
    updated
}

pub(crate) fn launcher_hash(layer: &Value) -> &str {
    layer["metadata"]["annotations"][names::DOOR].as_str().unwrap_or_default()
}

/// Whether `set` is a rack's, and has not got the launcher whose layer has this `hash`.
pub(crate) fn has_other_launcher(set: &StatefulSet, hash: &str) -> bool {
    let lacks = |name, value: &str| {
        template_of(set)
            .and_then(|template| template.metadata.as_ref()?.annotations.as_ref()?.get(name))
            .is_none_or(|present| present != value)
    };
    lacks(names::DOOR, hash) && lacks(names::REVISION, INHERITED) && storage_of(set).is_some()
}

pub(crate) fn with_launcher(set: &StatefulSet, layer: &Value) -> Result<StatefulSet, Error> {
    let mut set = json!(set);
    set["metadata"]["managedFields"].take();
    merge(&mut set["spec"]["template"], layer);
    pod::confine_sidecar(&mut set["spec"]["template"]);
    pod::follow_launcher_image(&mut set["spec"]["template"]);
    serde_json::from_value(set).map_err(|error| Error::Internal(format!("cannot update a template: {error}")))
}
