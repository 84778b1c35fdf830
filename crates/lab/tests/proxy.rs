//! The rig's proxy, in front of a real API server.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use futures::{StreamExt, TryStreamExt};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{DeleteParams, ListParams, ObjectMeta, PostParams, WatchEvent, WatchParams};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Api, Client, Config, ResourceExt};
use ringwright_lab::rig::ControlPlane;
use ringwright_lab::rig::proxy::{Proxy, Verdict, Write};
use tokio::time::timeout;

async fn create(maps: &Api<ConfigMap>, name: &str) -> kube::Result<ConfigMap> {
    let metadata = ObjectMeta { name: Some(name.into()), ..ObjectMeta::default() };
    maps.create(&PostParams::default(), &ConfigMap { metadata, ..ConfigMap::default() }).await
}

#[tokio::test]
async fn serves_old_views_and_loses_replies() -> Result<()> {
    let dir = tempfile::tempdir()?;
    let plane = ControlPlane::start(dir.path()).await?;
    let lose_deletes = |write: &Write| if write.method == "DELETE" { Verdict::DropReply } else { Verdict::Reply };
    let proxy = Proxy::start(plane.client(), Arc::new(lose_deletes)).await?;
    let path = dir.path().join("proxied");
    proxy.write_kubeconfig(&path)?;
    let mut config =
        Config::from_custom_kubeconfig(Kubeconfig::read_from(path)?, &KubeConfigOptions::default()).await?;
    config.proxy_url = None;
    let maps = Api::<ConfigMap>::default_namespaced(Client::try_from(config)?);

    create(&maps, "old").await?;
    let moment = proxy.freeze().await?;
    create(&maps, "new").await?;
    let lost = maps.delete("old", &DeleteParams::default()).await;
    assert!(matches!(&lost, Err(error) if !matches!(error, kube::Error::Api(_))), "{lost:?}");

    let list = maps.list(&ListParams::default()).await?;
    assert_eq!(list.iter().map(ResourceExt::name_any).collect::<Vec<_>>(), ["old"]);
    assert_eq!(maps.get_metadata("old").await?.name_any(), "old");
    assert!(maps.get_opt("new").await?.is_none());
    let version = list.metadata.resource_version.context("no resource version")?;
    let mut events = maps.watch(&WatchParams::default(), &version).await?.boxed();
    assert!(timeout(Duration::from_millis(300), events.next()).await.is_err());

    proxy.thaw();
    let event = timeout(Duration::from_secs(30), events.try_next()).await??;
    assert!(matches!(event, Some(WatchEvent::Added(map)) if map.name_any() == "new"));
    assert!(maps.get_opt("old").await?.is_none());

    proxy.rewind(moment);
    assert_eq!(maps.get("old").await?.name_any(), "old");
    Ok(())
}
