//! What the API server and the engine make of the resource itself.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::core::v1::{ConfigMap, PersistentVolumeClaim, Pod, Secret};
use kube::{
    ResourceExt,
    api::{DeleteParams, PostParams},
};
use ringwright_api::CassandraCluster;
use serde_json::{Value, json};

use crate::{
    handle::{Handle, until},
    rig::{
        kubelet::Kubelet,
        operator::{Operator, Rig},
        proxy::{Proxy, Verdict},
    },
};

const PATIENCE: Duration = Duration::from_secs(90);

pub async fn run() -> Result<()> {
    let rig = Rig::start("resource").await?;
    let client = rig.plane.client();
    let mut cluster = Handle::new(&client, "resource").await?;
    (cluster.narrate, cluster.patience) = (false, PATIENCE);
    cluster.manifest["metadata"]["name"] = json!("a-b");
    cluster.manifest["spec"]["datacenters"] = json!([{"name": "c", "size": 2}]);
    the_api_server_and_validate_refuse_alike(&cluster).await?;

    let operator = Operator::new(&rig.logs, &cluster.namespace);
    let proxy = Proxy::start(client.clone(), Arc::new(|_| Verdict::Reply)).await?;
    proxy.write_kubeconfig(&operator.kubeconfig)?;
    operator.start()?;
    let mut kubelet = Kubelet::start(&client, &cluster.namespace, cluster.name(), || {});
    let members = cluster.resize(2).await?.members;
    let (claims, password) = (cluster.claims().await?, cluster.superuser().await?);

    an_invalid_spec_changes_nothing(&cluster).await?;
    a_newcomer_with_clashing_names_is_blocked(&cluster).await?;
    a_look_alike_pod_is_ignored(&mut cluster).await?;
    super::readers::run(&rig, &operator, &mut cluster).await?;

    println!("   deleting the resource keeps the data, and applying it again brings the cluster back");
    let before_deletion = proxy.now().await?;
    delete(&cluster).await?;
    let hosts = |members: &[ringwright_api::MemberStatus]| {
        members.iter().map(|member| member.host_id.clone()).collect::<Vec<_>>()
    };
    ensure!(hosts(&cluster.resize(2).await?.members) == hosts(&members), "other members came back");
    ensure!(cluster.superuser().await?.expose_password() == password.expose_password(), "the password changed");

    println!("   an operator that still sees the old resource touches nothing of the new one");
    let pods: Vec<_> = cluster.pods().await?.iter().map(ResourceExt::uid).collect();
    proxy.rewind(before_deletion);
    operator.start()?;
    tokio::time::sleep(Duration::from_secs(3)).await;
    proxy.thaw();
    cluster.ready().await?;
    ensure!(
        cluster.claims().await? == claims && cluster.pods().await?.iter().map(ResourceExt::uid).eq(pods),
        "a claim or pod changed"
    );
    kubelet.check()?;

    deletion_on_request_takes_only_what_is_ours(&mut cluster).await
}

fn variant(cluster: &Handle, change: impl FnOnce(&mut Value)) -> Handle {
    let mut manifest = cluster.manifest.clone();
    change(&mut manifest);
    Handle {
        client: cluster.client.clone(),
        namespace: cluster.namespace.clone(),
        manifest,
        patience: PATIENCE,
        narrate: false,
    }
}

async fn delete(cluster: &Handle) -> Result<()> {
    cluster.api::<CassandraCluster>().delete(cluster.name(), &DeleteParams::background()).await?;
    until("the pods to go", PATIENCE, async || Ok(cluster.pods().await?.is_empty().then_some(()))).await
}

async fn the_api_server_and_validate_refuse_alike(cluster: &Handle) -> Result<()> {
    let racks = |racks: Value| json!([{"name": "c", "racks": racks}]);
    let cases = [
        ("version", json!("5.0")),
        ("version", json!(5.0)),
        ("version", json!("3.11.4")),
        ("storage", json!({"storageClassName": "fast"})),
        ("storage", json!({"size": "100GB"})),
        ("storage", json!({"size": "1Gi", "whenDeleted": "Keep"})),
        ("datacentres", json!([])),
        ("datacenters", json!([])),
        ("datacenters", json!([{"name": "c"}])),
        ("datacenters", json!([{"name": "c", "size": 0}])),
        ("datacenters", json!([{"name": "c", "size": 1}, {"name": "c", "size": 2}])),
        ("datacenters", json!([{"name": "c", "size": 2, "racks": [{"name": "a", "size": 2}]}])),
        ("datacenters", racks(json!([{"name": "a", "size": 2}, {"name": "b"}]))),
        ("datacenters", racks(json!([{"name": "a", "size": 0}]))),
    ];
    for (field, value) in &cases {
        let bad = variant(cluster, |manifest| manifest["spec"][field] = value.clone());
        ensure!(bad.apply().await.is_err(), "the API server takes {field}: {value}");
        ensure!(ringwright_api::load_str("bad", &bad.manifest.to_string()).is_err(), "validate takes {field}: {value}");
    }
    println!("   the API server and `validate` both refuse {} bad specs", cases.len());
    Ok(())
}

async fn an_invalid_spec_changes_nothing(cluster: &Handle) -> Result<()> {
    println!("   a spec that only the operator can fault is Blocked at the present size");
    let bad = variant(cluster, |manifest| {
        manifest["spec"]["datacenters"][0]["size"] = json!(3);
        manifest["spec"]["podTemplate"] = json!({"spec": {"tolerations": [{"kee": "x"}]}});
    });
    bad.apply().await?;
    let message = bad.blocked("InvalidSpec").await?;
    ensure!(
        message.contains("spec.podTemplate.spec.tolerations[0].kee") && message.contains("`key`"),
        "unhelpful message: {message}"
    );
    ensure!(
        bad.status().await?.and_then(|status| status.size) == Some(2) && bad.pods().await?.len() == 2,
        "the size changed"
    );
    cluster.apply().await?;
    cluster.ready().await.map(drop)
}

async fn a_newcomer_with_clashing_names_is_blocked(cluster: &Handle) -> Result<()> {
    println!("   cluster `a` with datacenter `b-c` is Blocked beside `a-b` with `c`, and its deletion harms nothing");
    let newcomer = variant(cluster, |manifest| {
        manifest["metadata"]["name"] = json!("a");
        manifest["spec"]["datacenters"][0]["name"] = json!("b-c");
    });
    newcomer.apply().await?;
    ensure!(newcomer.blocked("NameClash").await?.contains("cluster a-b"), "the message lacks the other cluster");
    newcomer.api::<CassandraCluster>().delete("a", &DeleteParams::background()).await?;
    cluster.ready().await.map(drop)
}

async fn a_look_alike_pod_is_ignored(cluster: &mut Handle) -> Result<()> {
    println!("   a pod that copies a member's labels and annotations is neither used nor deleted");
    let real = cluster.pods().await?.into_iter().next().context("there is no pod")?;
    let mut copy = Pod { spec: real.spec, ..Pod::default() };
    (copy.metadata.name, copy.metadata.labels, copy.metadata.annotations) =
        (Some("copy-2".into()), real.metadata.labels, real.metadata.annotations);
    cluster.api::<Pod>().create(&PostParams::default(), &copy).await?;
    ensure!(cluster.resize(3).await?.members.iter().all(|member| member.pod != "copy-2"), "the copy became a member");
    cluster.resize(2).await?;
    cluster.api::<Pod>().delete("copy-2", &DeleteParams::default()).await.map(drop).context("the copy is gone")
}

async fn deletion_on_request_takes_only_what_is_ours(cluster: &mut Handle) -> Result<()> {
    println!("   with whenDeleted: Delete, the claims, ledger and Secrets go, and the user's own claim stays");
    let backup = json!({
        "metadata": {"name": "backup", "labels": {ringwright_api::names::CLUSTER: cluster.name()}},
        "spec": {"accessModes": ["ReadWriteMany"], "resources": {"requests": {"storage": "1Gi"}}},
    });
    cluster.api::<PersistentVolumeClaim>().create(&PostParams::default(), &serde_json::from_value(backup)?).await?;
    cluster.edit(&json!({"storage": {"whenDeleted": "Delete"}}));
    cluster.resize(2).await?;
    delete(cluster).await?;
    until("everything but the user's claim to go", PATIENCE, async || {
        let only_theirs = cluster.claims().await?.iter().map(|(name, _)| name).eq(["backup"]);
        let ledger = cluster.api::<ConfigMap>().get_opt("a-b-ledger").await?;
        let secret = cluster.api::<Secret>().get_opt("a-b-superuser").await?;
        Ok((only_theirs && ledger.is_none() && secret.is_none()).then_some(()))
    })
    .await
}
