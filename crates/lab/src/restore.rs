//! Copies a cluster's objects as a restore from a backup does: with their names and contents, and new UIDs.

use std::fmt::Debug;

use anyhow::{Context, Result};
use k8s_openapi::{
    NamespaceResourceScope,
    api::core::v1::{ConfigMap, PersistentVolumeClaim, Secret},
};
use kube::{Resource, ResourceExt, api::ListParams};
use ringwright_api::{CassandraCluster, names};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::json;

use crate::handle::Handle;

/// Copies the ledger, the other ConfigMaps, the Secrets and the claims, but neither the resource nor any data.
pub async fn objects(from: &Handle, to: &Handle) -> Result<()> {
    copy::<ConfigMap>(from, to).await?;
    copy::<Secret>(from, to).await?;
    copy::<PersistentVolumeClaim>(from, to).await
}

async fn copy<K>(from: &Handle, to: &Handle) -> Result<()>
where
    K: Resource<DynamicType = (), Scope = NamespaceResourceScope> + Clone + Debug + Serialize + DeserializeOwned,
{
    for object in from.api::<K>().list(&ListParams::default().labels(names::CLUSTER)).await? {
        let (mut copy, mut annotations) = (json!(object), object.annotations().clone());
        annotations.retain(|key, _| !key.starts_with("pv.kubernetes.io/"));
        copy["metadata"] = json!({"name": object.name_any(), "labels": object.labels(), "annotations": annotations});
        copy["status"].take();
        copy.pointer_mut("/spec/volumeName").map(serde_json::Value::take);
        to.create::<K>(copy).await?;
    }
    Ok(())
}

/// Gives the word that the status of a waiting copy asks for.
pub async fn separate(copy: &mut Handle) -> Result<()> {
    let uid = copy.api::<CassandraCluster>().get(copy.name()).await?.uid().context("the resource has no UID")?;
    copy.blocked_by(&format!("spec.separateCopy to \"{uid}\"")).await?;
    copy.edit(&json!({"separateCopy": uid}));
    copy.apply().await
}
