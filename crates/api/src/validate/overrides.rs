//! The rules for the settings that a datacenter or a rack can override.

use ringwright_planner::StorageMode;
use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::PodTemplateSpec;
use ringwright_pod::refused_option;
use serde_json::{Map, Value, json};

use super::{LEAST_HEAP, check_names, mounts};
use crate::{
    COMMIT_LOG_VOLUME, ClaimSettings, Config, Overrides, Quantity, Resources, Storage,
    names::{is_dns_label, is_object_name},
    problem::{Path, Problems, excerpt},
    rack::PINNED_KEYS,
    schema,
};

/// Entries of `cassandra.yaml` that the operator's safety depends on, and what to do instead.
const MANAGED_KEYS: [(&[&str], &str); 4] = [
    (&["cluster_name"], "use spec.clusterName"),
    (&["authenticator"], "use spec.authentication"),
    (&["data_file_directories", "commitlog_directory", "local_system_data_file_directory"], "use spec.storage"),
    (
        &[
            "auto_bootstrap",
            "initial_token",
            "seed_provider",
            "endpoint_snitch",
            "listen_address",
            "listen_interface",
            "broadcast_address",
            "rpc_address",
            "rpc_interface",
            "broadcast_rpc_address",
            "native_transport_port",
            "start_native_transport",
            "storage_port",
        ],
        "remove it",
    ),
];

/// Whether the operator sets this entry of `cassandra.yaml`, so that a spec may not.
pub fn is_managed_setting(key: &str) -> bool {
    MANAGED_KEYS.iter().any(|(keys, _)| key.split('.').next().is_some_and(|section| keys.contains(&section)))
}

const PARTITIONERS: [&str; 4] =
    ["Murmur3Partitioner", "RandomPartitioner", "ByteOrderedPartitioner", "OrderPreservingPartitioner"];
const STORAGE_MODES: [&str; 3] = ["CASSANDRA_4", "UPGRADING", "NONE"];

const MANAGED_FILES: [&str; 5] = [
    "cassandra.yaml",
    "cassandra-rackdc.properties",
    "cassandra-topology.properties",
    "jolokia.properties",
    "triggers",
];

fn check_quantity(quantity: &Quantity, path: Path, least: u64, problems: &mut Problems) {
    let written = excerpt(&quantity.to_string());
    match quantity.value() {
        None => problems.add(
            path,
            format!("`{written}` is not a quantity; write a number and a unit such as Mi, Gi or G, with no B"),
        ),
        Some(value) if value < least => {
            problems.add(path, format!("`{written}` is only {value} byte(s); add a unit such as Mi or Gi, or raise it"))
        }
        Some(_) => {}
    }
}

pub(super) fn check_overrides(overrides: &Overrides, path: &Path, top: bool, problems: &mut Problems) {
    if let Some(storage) = &overrides.storage {
        check_storage(storage, &path.field("storage"), top, problems);
    }
    if let Some(resources) = &overrides.resources {
        check_resources(resources, &path.field("resources"), problems);
    }
    if let Some(config) = &overrides.config {
        check_config(config, &path.field("config"), top, problems);
    }
    if let Some(template) = &overrides.pod_template {
        check_pod_template(template, &path.field("podTemplate"), problems);
    }
}

pub(super) fn check_resources(resources: &Resources, path: &Path, problems: &mut Problems) {
    for (kind, amounts) in [("requests", &resources.requests), ("limits", &resources.limits)] {
        for (name, amount) in amounts.iter().flatten() {
            check_quantity(amount, path.field(kind).field(name), 0, problems);
        }
    }
}

fn check_storage(storage: &Storage, path: &Path, top: bool, problems: &mut Problems) {
    check_claim(&storage.claim, path, problems);
    if let Some(size) = &storage.max_size {
        check_quantity(size, path.field("maxSize"), 1 << 18, problems);
    }
    if !top && storage.when_deleted.is_some() {
        problems.add(path.field("whenDeleted"), "this holds for the whole cluster; move it to spec.storage");
    }
    let volumes = storage.volumes.as_deref().unwrap_or_default();
    check_names(volumes.iter().map(|volume| &*volume.name), &path.field("volumes"), problems);
    for (index, volume) in volumes.iter().enumerate() {
        let path = path.field("volumes").item(index);
        check_claim(&volume.claim, &path, problems);
        if !is_dns_label(&volume.name) || volume.name == "data" || volume.name.starts_with("ringwright") {
            problems.add(
                path.field("name"),
                "use lower-case letters, digits and dashes, and neither `data` nor `ringwright…`",
            );
        }
        match volume.mount_path.as_deref() {
            Some(_) if volume.name == COMMIT_LOG_VOLUME => {
                problems.add(path.field("mountPath"), "the commit log has its own place; remove this field")
            }
            Some(place) if !place.starts_with('/') => problems.add(path.field("mountPath"), "use an absolute path"),
            Some(place) => {
                if let Some(why) = mounts::refused_place(place, mounts::Source::OwnClaim) {
                    problems.add(path.field("mountPath"), why);
                }
            }
            _ => {}
        }
    }
}

fn check_claim(claim: &ClaimSettings, path: &Path, problems: &mut Problems) {
    if let Some(size) = &claim.size {
        check_quantity(size, path.field("size"), 1 << 18, problems);
    }
    let classes = [
        ("storageClassName", &claim.storage_class_name),
        ("volumeAttributesClassName", &claim.volume_attributes_class_name),
    ];
    for (field, name) in classes {
        // Empty text asks for a volume with no class.
        if name.as_ref().is_some_and(|name| !name.is_empty() && !is_object_name(name)) {
            problems
                .add(path.field(field), "no class can have this name; use lower-case letters, digits, dashes and dots");
        }
    }
    let known = |mode: &String| ["ReadWriteOnce", "ReadWriteOncePod", "ReadWriteMany"].contains(&mode.as_str());
    if !claim.access_modes.iter().flatten().all(known) {
        problems.add(path.field("accessModes"), "write ReadWriteOnce, ReadWriteOncePod or ReadWriteMany");
    }
}

/// These are fixed when the first node is let start, so a mistake in them could not be corrected.
fn unknown_choice(key: &str, value: &str) -> Option<String> {
    let (choices, name) = match key {
        "partitioner" => (&PARTITIONERS[..], value.strip_prefix("org.apache.cassandra.dht.").unwrap_or(value)),
        StorageMode::SETTING => (&STORAGE_MODES[..], value),
        _ => return None,
    };
    (!choices.contains(&name)).then(|| format!("Cassandra has no `{}`; write {}", excerpt(value), choices.join(" or ")))
}

fn check_config(config: &Config, path: &Path, top: bool, problems: &mut Problems) {
    for (key, value) in config.cassandra_yaml.iter().flatten() {
        let path = path.field("cassandraYaml").field(key);
        // Cassandra reads `a.b` as the entry `b` of `a`.
        let section = key.split('.').next().unwrap_or_default();
        if let Some((_, fix)) = MANAGED_KEYS.iter().find(|(keys, _)| keys.contains(&section)) {
            problems.add(path, format!("the operator sets this; {fix}"));
        } else if PINNED_KEYS.contains(&key.as_str()) && !top {
            problems.add(path, "this holds for the whole cluster; move it to spec.config.cassandraYaml");
        } else if key == "num_tokens" && !value.as_u64().is_some_and(|tokens| (1..=1536).contains(&tokens)) {
            problems.add(path, "write a whole number from 1 to 1536");
        } else if key != "num_tokens" && PINNED_KEYS.contains(&key.as_str()) && !value.is_string() {
            problems.add(path, "this must be text");
        } else if let Some(why) = value.as_str().and_then(|value| unknown_choice(key, value)) {
            problems.add(path, why);
        }
    }
    if config.config_map_name.as_ref().is_some_and(|name| !is_object_name(name)) {
        problems.add(
            path.field("configMapName"),
            "this is not a ConfigMap's name; name one in the cluster's own namespace",
        );
    }
    for name in config.files.iter().flat_map(BTreeMap::keys) {
        let path = path.field("files").field(name);
        if name.is_empty()
            || name.starts_with('.')
            || !name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        {
            problems.add(path, "use a file name of letters, digits, dashes, underscores and dots");
        } else if MANAGED_FILES.contains(&name.as_str()) || name.ends_with(".options") {
            problems.add(path, "the operator writes this file; use `cassandraYaml` and `jvm`");
        } else if name.ends_with(".sh") {
            problems.add(path, "Cassandra's start-up scripts are not run; use `jvm.options`");
        }
    }
    let Some(jvm) = &config.jvm else { return };
    if let Some(heap) = &jvm.heap {
        check_quantity(heap, path.at("jvm.heap"), LEAST_HEAP, problems);
    }
    for (index, option) in jvm.options.iter().flatten().enumerate() {
        let path = path.at("jvm.options").item(index);
        if let Some(why) = refused_option(option) {
            problems.add(path, why);
        } else if !option.starts_with('-') || option.contains('\0') {
            problems
                .add(path, "each entry is one argument and starts with a dash; join a value to its option with `=`");
        }
    }
}

/// What one template can break by itself. The rest shows only in the merged pod.
fn check_pod_template(template: &Map<String, Value>, path: &Path, problems: &mut Problems) {
    let before = problems.0.len();
    let template = json!(template);
    schema::check_pod_template(&template, path, problems);
    if problems.0.len() > before {
        return;
    }
    let template: PodTemplateSpec = match serde_path_to_error::deserialize(&template) {
        Ok(template) => template,
        Err(error) => return problems.add(path.clone(), format!("{}; correct it", excerpt(&error.to_string()))),
    };
    let metadata = template.metadata.unwrap_or_default();
    for (field, entries) in [("labels", metadata.labels), ("annotations", metadata.annotations)] {
        for key in entries.unwrap_or_default().keys().filter(|key| key.starts_with("ringwright.dev/")) {
            problems.forbid(path.field("metadata").field(field).field(key), "this prefix is the operator's; remove it");
        }
    }
    let spec = template.spec.unwrap_or_default();
    for (list, containers) in
        [("containers", spec.containers), ("initContainers", spec.init_containers.unwrap_or_default())]
    {
        for (index, container) in containers.iter().enumerate() {
            let mounts = container.volume_mounts.iter().flatten().enumerate();
            // Mounts merge by path, so one without would take the place of all others.
            for (mount, _) in mounts.filter(|(_, mount)| mount.mount_path.is_empty()) {
                let path = path.field("spec").field(list).item(index).field("volumeMounts").item(mount);
                problems.add(path.field("mountPath"), "this field is required; add it");
            }
        }
    }
}
