//! Creates, grows and deletes `local` volumes, each a tmpfs of its claim's size.
//!
//! What a pod writes to one counts towards that pod's memory limit.

use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};
use futures::{StreamExt, stream};
use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeClaim};
use k8s_openapi::api::storage::v1::StorageClass;
use kube::api::{DeleteParams, ListParams, Patch, PatchParams, PostParams};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client, ResourceExt};
use ringwright_api::Quantity;
use serde_json::{from_value, json};

use super::state_dir;
use crate::command;

/// The name of the default storage class.
pub const STORAGE_CLASS: &str = "standard";
const PROVISIONER: &str = "lab.ringwright.test/tmpfs";
const PROVISIONED_BY: &str = "pv.kubernetes.io/provisioned-by";

pub async fn install(client: &Client) -> Result<()> {
    let class: StorageClass = from_value(json!({
        "metadata": {"name": STORAGE_CLASS, "annotations": {"storageclass.kubernetes.io/is-default-class": "true"}},
        "provisioner": PROVISIONER, "volumeBindingMode": "WaitForFirstConsumer", "allowVolumeExpansion": true,
    }))?;
    Api::all(client.clone()).create(&PostParams::default(), &class).await?;
    Ok(())
}

/// Looks at everything again after any change, and after a failure.
pub async fn run(client: Client) {
    let claims = watcher(Api::<PersistentVolumeClaim>::all(client.clone()), watcher::Config::default());
    let volumes = watcher(Api::<PersistentVolume>::all(client.clone()), watcher::Config::default());
    let changes = stream::select(claims.default_backoff().map(drop), volumes.default_backoff().map(drop));
    let mut changes = changes.ready_chunks(256).boxed();
    loop {
        let failures = reconcile(&client).await.unwrap_or_else(|error| vec![error]);
        for error in &failures {
            eprintln!("provisioner: {error:#}");
        }
        let patience = Duration::from_millis(if failures.is_empty() { 60_000 } else { 500 });
        let _ = tokio::time::timeout(patience, changes.next()).await;
    }
}

/// Returns the failures of single objects, so that one does not hold up the others.
async fn reconcile(client: &Client) -> Result<Vec<anyhow::Error>> {
    let volumes = Api::<PersistentVolume>::all(client.clone()).list(&ListParams::default()).await?;
    let claims = Api::<PersistentVolumeClaim>::all(client.clone()).list(&ListParams::default()).await?;
    let mut failures = Vec::new();
    for claim in claims.iter().filter(|claim| is_ours(*claim, "volume.kubernetes.io/storage-provisioner")) {
        let name = format!("pvc-{}", claim.uid().unwrap_or_default());
        let outcome = if volumes.iter().any(|volume| volume.name_any() == name) {
            grow(client, claim, &name).await
        } else {
            create(client, claim, &name).await
        };
        failures.extend(outcome.with_context(|| format!("claim {}", claim.name_any())).err());
    }
    for volume in volumes.iter().filter(|volume| is_ours(*volume, PROVISIONED_BY) && is_released(volume)) {
        failures.extend(delete(client, &volume.name_any()).await.err());
    }
    Ok(failures)
}

fn is_ours(object: &impl ResourceExt, annotation: &str) -> bool {
    object.annotations().get(annotation).is_some_and(|name| name == PROVISIONER)
}

fn is_released(volume: &PersistentVolume) -> bool {
    let phase = volume.status.as_ref().and_then(|status| status.phase.as_deref());
    let policy = volume.spec.as_ref().and_then(|spec| spec.persistent_volume_reclaim_policy.as_deref());
    phase == Some("Released") && policy == Some("Delete") && volume.metadata.deletion_timestamp.is_none()
}

async fn create(client: &Client, claim: &PersistentVolumeClaim, name: &str) -> Result<()> {
    let spec = claim.spec.as_ref().context("no spec")?;
    let Some(node) = claim.annotations().get("volume.kubernetes.io/selected-node") else { return Ok(()) };
    // A bound claim whose volume was removed has lost its data, and must not get an empty one.
    if spec.volume_name.is_some() || claim.metadata.deletion_timestamp.is_some() {
        return Ok(());
    }
    let class = spec.storage_class_name.as_deref().context("no storage class")?;
    let policy = Api::<StorageClass>::all(client.clone()).get(class).await?.reclaim_policy;
    let size = requested(claim)?;
    mount(name, size)?;
    let volume: PersistentVolume = from_value(json!({
        "metadata": {"name": name, "annotations": {PROVISIONED_BY: PROVISIONER}},
        "spec": {
            "capacity": {"storage": size}, "accessModes": spec.access_modes,
            "storageClassName": class, "persistentVolumeReclaimPolicy": policy,
            "claimRef": {
                "apiVersion": "v1", "kind": "PersistentVolumeClaim",
                "namespace": claim.namespace(), "name": claim.name_any(), "uid": claim.uid(),
            },
            "local": {"path": path(name).to_string_lossy()},
            "nodeAffinity": {"required": {"nodeSelectorTerms": [
                {"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": [node]}]},
            ]}},
        },
    }))?;
    Api::all(client.clone()).create(&PostParams::default(), &volume).await?;
    Ok(())
}

async fn grow(client: &Client, claim: &PersistentVolumeClaim, name: &str) -> Result<()> {
    let capacity = claim.status.as_ref().and_then(|status| status.capacity.as_ref()?.get("storage"));
    let Some(capacity) = capacity else { return Ok(()) };
    let size = requested(claim)?;
    if bytes(size)? <= bytes(&capacity.0)? {
        return Ok(());
    }
    mount(name, size)?;
    let (params, grown) = (PatchParams::default(), json!({"capacity": {"storage": size}}));
    Api::<PersistentVolume>::all(client.clone()).patch(name, &params, &Patch::Merge(json!({"spec": grown}))).await?;
    let claims = Api::<PersistentVolumeClaim>::namespaced(client.clone(), &claim.namespace().unwrap_or_default());
    claims.patch_status(&claim.name_any(), &params, &Patch::Merge(json!({"status": grown}))).await?;
    Ok(())
}

async fn delete(client: &Client, name: &str) -> Result<()> {
    if is_mounted(name)? {
        command::run(Command::new("umount").arg("--lazy").arg(path(name)))?;
    }
    crate::cache::remove(&path(name))?;
    Api::<PersistentVolume>::all(client.clone()).delete(name, &DeleteParams::default()).await?;
    Ok(())
}

fn path(name: &str) -> PathBuf {
    state_dir().join("volumes").join(name)
}

fn is_mounted(name: &str) -> Result<bool> {
    Ok(fs::read_to_string("/proc/self/mounts")?.contains(&format!("/volumes/{name} ")))
}

/// Mounts the volume, or resizes it. Like a new disk it is root's, so that a pod needs `fsGroup`.
fn mount(name: &str, size: &str) -> Result<()> {
    fs::create_dir_all(path(name))?;
    let options = format!("{},size={}", if is_mounted(name)? { "remount" } else { "mode=0755" }, bytes(size)?);
    command::run(Command::new("mount").args(["-t", "tmpfs", "-o", &options, "tmpfs"]).arg(path(name))).map(drop)
}

fn requested(claim: &PersistentVolumeClaim) -> Result<&str> {
    let size = claim.spec.as_ref().and_then(|spec| spec.resources.as_ref()?.requests.as_ref()?.get("storage"));
    Ok(&size.context("no size requested")?.0)
}

fn bytes(quantity: &str) -> Result<u64> {
    Quantity::from(quantity).value().with_context(|| format!("{quantity:?} is not a size"))
}
