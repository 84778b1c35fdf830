//! The rig pulls no image and reads no configuration, so every trial passes on it.

use anyhow::Result;
use futures::StreamExt;
use k8s_openapi::api::core::v1::Pod;
use kube::{
    Api, ResourceExt,
    api::{Patch, PatchParams},
    runtime::{WatchStreamExt, watcher},
};
use ringwright_api::{names, pod::CONTAINER};
use serde_json::json;

use super::writes::unless_gone;

pub(super) async fn pass(api: Api<Pod>, cluster: String) -> Result<()> {
    let chosen = watcher::Config::default().labels(&format!("{}={cluster}", names::TRIAL));
    let mut pods = watcher(api.clone(), chosen).default_backoff().applied_objects().boxed();
    let ended = json!({
        "name": CONTAINER, "image": "", "imageID": "", "ready": false, "restartCount": 0,
        "state": {"terminated": {"exitCode": 0}},
    });
    while let Some(event) = pods.next().await {
        let is_open = |pod: &Pod| pod.status.as_ref().is_none_or(|status| status.container_statuses.is_none());
        let Some(pod) = event.ok().filter(is_open) else { continue };
        let patch =
            json!({"metadata": {"uid": pod.uid()}, "status": {"phase": "Succeeded", "containerStatuses": [ended]}});
        unless_gone(api.patch_status(&pod.name_any(), &PatchParams::default(), &Patch::Merge(patch)).await)?;
    }
    Ok(())
}
