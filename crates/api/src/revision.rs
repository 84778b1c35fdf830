//! The hashes of a rack's template and of its claims. They are stored formats: another template hash restarts every
//! pod, and another storage hash blocks the cluster.
//!
//! So what is hashed is spelt out here, under names that never change. Each pattern names every field, so that a new
//! one does not compile until it is placed. It must then be null in the hash wherever a manifest does not set it.

use ringwright_planner::Name;
use serde_json::{Value, json};

use crate::{
    Backend, ClaimSettings, Config, ExposeType, Image, Jvm, PullPolicy, RackSettings, Resources, Sidecar, Storage,
    StoreMounts, Volume, rack::fingerprint,
};

impl RackSettings {
    /// Changes exactly when the pods have to be restarted.
    pub fn revision(&self) -> Name {
        let Self {
            version,
            image,
            zone,
            allow_shared_workers,
            management_secret,
            backend,
            sidecar,
            client_tls,
            allow_plain_clients,
            prometheus,
            tune_kernel,
            expose,
            backup,
            restore_from,
            resources,
            config,
            pod_template,
            storage: _,
        } = self;
        fingerprint(&json!({
            "version": version,
            "image": of_image(image),
            "zone": zone,
            "allowSharedWorkers": allow_shared_workers,
            "managementSecret": management_secret,
            "backend": backend.map(of_backend),
            "sidecar": sidecar.as_ref().map(of_sidecar),
            "clientTls": client_tls,
            "allowPlainClients": allow_plain_clients,
            "prometheus": prometheus,
            "tuneKernel": tune_kernel,
            "expose": expose.map(of_expose),
            "backup": backup.as_ref().map(of_store),
            "restoreFrom": restore_from.as_ref().map(of_store),
            "resources": of_resources(resources),
            "config": of_config(config),
            "podTemplate": pod_template,
        }))
    }

    /// Changes with what a trial proves. Racks that differ only in their zones or their way in share one.
    pub(crate) fn trial(&self) -> Name {
        Self { zone: None, expose: None, ..self.clone() }.revision()
    }
}

impl Storage {
    /// Changes exactly when the claims would differ in anything but size.
    pub fn revision(&self) -> Name {
        let Self { claim, max_size: _, when_deleted: _, volumes } = self;
        let mut volumes: Vec<_> = volumes.iter().flatten().collect();
        volumes.sort_by_key(|volume| &volume.name);
        let mut all = of_claim(claim);
        all["volumes"] = volumes.into_iter().map(of_volume).collect();
        fingerprint(&all)
    }
}

/// The fields that are set.
fn stated(mut fields: Value) -> Value {
    if let Some(fields) = fields.as_object_mut() {
        fields.retain(|_, value| !value.is_null());
    }
    fields
}

fn of_backend(backend: Backend) -> &'static str {
    match backend {
        Backend::Jolokia => "Jolokia",
        Backend::ManagementApi => "ManagementApi",
        Backend::Icarus => "Icarus",
    }
}

fn of_expose(expose: ExposeType) -> &'static str {
    match expose {
        ExposeType::LoadBalancer => "LoadBalancer",
        ExposeType::HostPort => "HostPort",
    }
}

fn of_policy(policy: PullPolicy) -> &'static str {
    match policy {
        PullPolicy::Always => "Always",
        PullPolicy::IfNotPresent => "IfNotPresent",
        PullPolicy::Never => "Never",
    }
}

fn of_image(Image { repository, tag, pull_policy, pull_secrets }: &Image) -> Value {
    stated(json!({
        "repository": repository,
        "tag": tag,
        "pullPolicy": pull_policy.map(of_policy),
        "pullSecrets": pull_secrets,
    }))
}

fn of_sidecar(
    Sidecar { image, pull_policy, env, resources, backup_secret_name, backup_secret_key }: &Sidecar,
) -> Value {
    stated(json!({
        "image": image,
        "pullPolicy": pull_policy.map(of_policy),
        "env": env,
        "resources": resources.as_ref().map(of_resources),
        "backupSecretName": backup_secret_name,
        "backupSecretKey": backup_secret_key,
    }))
}

/// A list, since an empty map would count as absent.
pub(crate) fn of_store(StoreMounts { credentials, key, claim, ships_log }: &StoreMounts) -> Value {
    json!([credentials, key, claim, ships_log])
}

fn of_resources(Resources { requests, limits }: &Resources) -> Value {
    stated(json!({"requests": requests, "limits": limits}))
}

fn of_config(Config { cassandra_yaml, jvm, files, config_map_name }: &Config) -> Value {
    let jvm = jvm.as_ref().map(|Jvm { heap, options }| stated(json!({"heap": heap, "options": options})));
    stated(json!({"cassandraYaml": cassandra_yaml, "jvm": jvm, "files": files, "configMapName": config_map_name}))
}

fn of_claim(claim: &ClaimSettings) -> Value {
    let ClaimSettings { size: _, storage_class_name, volume_attributes_class_name, access_modes, match_labels } = claim;
    stated(json!({
        "storageClassName": storage_class_name,
        "volumeAttributesClassName": volume_attributes_class_name,
        "accessModes": access_modes,
        "matchLabels": match_labels,
    }))
}

fn of_volume(Volume { name, mount_path, claim }: &Volume) -> Value {
    let mut volume = of_claim(claim);
    (volume["name"], volume["mountPath"]) = (json!(name), json!(mount_path));
    stated(volume)
}
