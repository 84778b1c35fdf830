//! Someone else's operator, with its own resource, runs a cluster through the packaged engine.

mod build;

use std::{
    path::Path,
    process::Command,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use k8s_openapi::{
    api::apps::v1::StatefulSet, apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
};
use kube::{
    Api, ResourceExt,
    api::{ApiResource, DeleteParams, DynamicObject, GroupVersionKind, Patch, PatchParams, PostParams},
};
use ringwright_api::CassandraClusterStatus;
use ringwright_planner::RackId;
use serde_json::json;

use crate::{
    cache,
    command::{self, Daemons},
    handle::{Handle, until},
    rig::{
        ControlPlane,
        kubelet::Kubelet,
        proxy::{Proxy, Verdict},
    },
};

const PATIENCE: Duration = Duration::from_secs(120);
const NAME: &str = "shop";

pub async fn run() -> Result<()> {
    let (dir, start) = (tempfile::tempdir()?, Instant::now());
    let example = build::example(dir.path())?;
    println!("   built the example from the packaged crates in {} s", start.elapsed().as_secs());
    run_a_store(dir.path(), &example).await?;

    let installed = build::install_from_git(dir.path())?;
    let manifest = build::workspace().join("docs/examples/minimal.yaml");
    let plan = command::run(Command::new(installed).args(["plan", "--to"]).arg(manifest))?;
    ensure!(plan.matches("found the ring together").count() == 3, "the installed binary plans:\n{plan}");
    println!("   `cargo install --git` gives a binary that plans the README's cluster");
    Ok(())
}

async fn run_a_store(dir: &Path, example: &Path) -> Result<()> {
    // Ringwright's own CRDs are not installed.
    let plane = ControlPlane::start(&dir.join("plane")).await?;
    let client = plane.client();
    let crd: CustomResourceDefinition = serde_json::from_str(&command::run(Command::new(example).arg("crd"))?)?;
    Api::all(client.clone()).create(&PostParams::default(), &crd).await?;
    let cluster = Handle::new(&client, "embed").await?;
    let kind = ApiResource::from_gvk(&GroupVersionKind::gvk("example.com", "v1", "Store"));
    let stores = Api::<DynamicObject>::namespaced_with(client.clone(), &cluster.namespace, &kind);
    until("the CRD", PATIENCE, async || Ok(stores.list(&Default::default()).await.ok())).await?;

    let (kubeconfig, logs) = (dir.join("kubeconfig"), cache::root().join("rig/embed"));
    std::fs::create_dir_all(&logs)?;
    let proxy = Proxy::start(client.clone(), Arc::new(|_| Verdict::Reply)).await?;
    proxy.write_kubeconfig(&kubeconfig)?;
    let start = |region: &str| {
        let (mut daemons, mut command) = (Daemons::default(), Command::new(example));
        command.args(["run", "launcher", region]).env("KUBECONFIG", &kubeconfig);
        daemons.spawn(&mut command, logs.join(region).with_extension("log")).map(|_| daemons)
    };
    let operator = start("north")?;
    let mut kubelet = Kubelet::start(&client, &cluster.namespace, NAME, || {});

    for nodes in [3, 2] {
        let store = json!({"apiVersion": "example.com/v1", "kind": "Store", "metadata": {"name": NAME}, "spec": {"nodes": nodes}});
        stores.patch(NAME, &PatchParams::apply("lab"), &Patch::Apply(store)).await?;
        await_ready(&stores).await?;
        kubelet.check()?;
        ensure!(kubelet.cassandra.nodes().ring.size() == nodes, "the Store is Ready, but not with {nodes} nodes");
    }
    let log = std::fs::read_to_string(logs.join("north.log"))?;
    for sign in ["audit: decommission", r#"ringwright_steps_total{action="decommission"} 1"#] {
        ensure!(log.contains(sign), "the example's log lacks `{sign}`");
    }
    let set = cluster.api::<StatefulSet>().get("shop-dc1-rack1").await?;
    ensure!(set.owner_references().iter().map(|owner| &owner.kind).eq(["Store"]), "the Store should own the rack");
    println!("   a Store grew to 3 nodes and shrank to 2, through the example's client and into its registry");

    let slot = RackId::new("dc1", "rack1").slot(1);
    let cassandra = Arc::clone(&kubelet.cassandra);
    let host = || cassandra.nodes().sites.get(&slot).and_then(|site| site.disk.host);
    let old = host().context("the second pod has no member")?;
    kubelet.given_up.get_or_init(|| old);
    let store = json!({"spec": {"replace": [old]}});
    stores.patch(NAME, &PatchParams::default(), &Patch::Merge(store)).await?;
    until("the task to succeed", PATIENCE, async || {
        kubelet.check()?;
        let log = std::fs::read_to_string(logs.join("north.log"))?;
        Ok(log.contains(&format!("task replace-{old}: Succeeded")).then_some(()))
    })
    .await?;
    await_ready(&stores).await?;
    ensure!(host().is_some_and(|new| new != old), "the task has succeeded, but the member is the same");
    println!("   a field of the Store had a member replaced, through a task that exists only in the example");

    let (pods, claims) = (cluster.pod_uids().await?, cluster.claims().await?);
    drop(operator);
    let _operator = start("south")?;
    until("the hook's new label on every pod", PATIENCE, async || {
        let pods = cluster.pods().await?;
        let moved = pods.iter().filter(|pod| pod.labels().get("example.com/region").is_some_and(|at| at == "south"));
        Ok((moved.count() == 2).then_some(()))
    })
    .await?;
    await_ready(&stores).await?;
    ensure!(cluster.kept(&pods).await? == 0, "a pod was changed in place");
    println!("   a change of what the hook gives restarted both pods");

    stores.delete(NAME, &DeleteParams::background()).await?;
    until("the pods to go", PATIENCE, async || Ok(cluster.pods().await?.is_empty().then_some(()))).await?;
    ensure!(cluster.claims().await? == claims, "the claims should outlive the Store");
    kubelet.check()
}

async fn await_ready(stores: &Api<DynamicObject>) -> Result<()> {
    let mut said = None;
    let ready = until("the Store to be Ready", PATIENCE, async || {
        let store = stores.get(NAME).await?;
        let status: Option<CassandraClusterStatus> = serde_json::from_value(store.data["status"].clone())?;
        said = status.and_then(|status| status.condition("Ready").cloned());
        let is_current = |generation| generation == store.metadata.generation;
        Ok(said.as_ref().filter(|ready| ready.status == "True" && is_current(ready.observed_generation)).map(drop))
    });
    ready.await.with_context(|| format!("whose status says {said:?}"))
}
