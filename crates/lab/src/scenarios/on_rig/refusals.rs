//! What happens when Kubernetes refuses a cluster's pods, and when the operator refuses a running cluster's spec.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::{
    apps::v1::StatefulSet,
    core::v1::{LimitRange, Pod, ResourceQuota},
};
use kube::api::{DeleteParams, Patch, PatchParams};
use ringwright_planner::{RackId, Replication};
use serde_json::{Value, json};

use crate::{
    handle::{Handle, until},
    rig::{cassandra::VOLUME_BYTES, kubelet::Kubelet, operator::Rig},
};

pub async fn run() -> Result<()> {
    let rig = Rig::start("refusals").await?;
    let template = |spec: Value| json!({"podTemplate": {"spec": spec}});
    let (quota, range) = (rig.cluster("quota").await?, rig.cluster("range").await?);
    let none = json!({"pods": "0"});
    quota.create::<ResourceQuota>(json!({"metadata": {"name": "none"}, "spec": {"hard": none}})).await?;
    // The rig runs no controller that would count.
    let counted = Patch::Merge(json!({"status": {"hard": none, "used": none}}));
    quota.api::<ResourceQuota>().patch_status("none", &PatchParams::default(), &counted).await?;
    let limits = json!([{"type": "Container", "max": {"memory": "8Mi"}}]);
    range.create::<LimitRange>(json!({"metadata": {"name": "small"}, "spec": {"limits": limits}})).await?;
    let (mut account, mut priority) = (rig.cluster("account").await?, rig.cluster("priority").await?);
    account.edit(&template(json!({"serviceAccountName": "absent"})));
    priority.edit(&template(json!({"priorityClassName": "absent"})));

    tokio::try_join!(
        is_quoted(&rig, quota, "exceeded quota: none"),
        is_quoted(&rig, range, "maximum memory usage per Container is 8Mi"),
        is_quoted(&rig, account, "serviceaccount \"absent\" not found"),
        is_quoted(&rig, priority, "no PriorityClass with name absent"),
    )?;
    a_refused_spec_stops_no_upkeep(&rig).await
}

async fn is_quoted(rig: &Rig, mut cluster: Handle, words: &str) -> Result<()> {
    let (_operator, start) = (rig.operate(&cluster.namespace)?, Instant::now());
    cluster.patience = Duration::from_secs(60);
    cluster.apply().await?;
    let message = cluster.blocked_by(words).await?;
    println!("   after {} s: {message}", start.elapsed().as_secs());
    Ok(())
}

async fn a_refused_spec_stops_no_upkeep(rig: &Rig) -> Result<()> {
    const USER: i64 = 1_000_680_000;
    let mut cluster = rig.cluster("refused").await?;
    cluster.allot_users(USER).await?;
    cluster.manifest["spec"]["datacenters"][0]["racks"] = json!([{"name": "a"}, {"name": "b"}]);
    let _operator = rig.operate(&cluster.namespace)?;
    let mut kubelet = Kubelet::start(&cluster.client, &cluster.namespace, cluster.name(), || {});
    kubelet.cassandra.nodes().define_keyspace("app".into(), Replication::per_datacenter([("dc1", 2)]));
    cluster.resize(2).await?;
    for pod in cluster.pods().await? {
        let context = &json!(pod)["spec"]["securityContext"];
        ensure!(context["runAsUser"] == USER && context["fsGroup"] == USER, "OpenShift would refuse {context}");
    }
    println!("   in a namespace with OpenShift's range of users, the pods take the first");

    let (hosts, certificate) = (cluster.hosts().await?, cluster.entry("shop-keystore", "tls.crt").await?);
    let mount = json!([{"name": "scratch", "mountPath": "/var/lib/cassandra"}]);
    let volumes = json!([{"name": "scratch", "emptyDir": {}}]);
    let template = json!({"spec": {"volumes": volumes, "containers": [{"name": "cassandra", "volumeMounts": mount}]}});
    // A shorter life makes a renewal due.
    cluster.edit(&json!({"podTemplate": template, "tls": {"certificateLifetimeSeconds": 3600}}));
    cluster.apply().await?;
    let message = cluster.blocked("InvalidSpec").await?;
    ensure!(message.contains("spec.podTemplate.spec.containers[0].volumeMounts[0]"), "no field is named: {message}");
    let is_renewed = async || Ok((cluster.entry("shop-keystore", "tls.crt").await? != certificate).then_some(()));
    until("a renewal", cluster.patience, is_renewed).await?;

    let (slot, pod) = (RackId::new("dc1", "b").slot(0), "shop-dc1-b-0");
    let serving = || {
        let nodes = kubelet.cassandra.nodes();
        nodes
            .process(&slot)
            .filter(|one| one.serves())
            .map(|one| one.pod.clone())
            .zip(nodes.sites.get(&slot)?.disk.host)
    };
    let (first_pod, host) = serving().context("the member is down")?;
    cluster.api::<Pod>().delete(pod, &DeleteParams::default()).await?;
    let is_back = async || Ok(serving().filter(|(pod, _)| *pod != first_pod));
    ensure!(until("the member to restart", cluster.patience, is_back).await?.1 == host, "it lost its data");
    ensure!(!json!(cluster.pods().await?).to_string().contains("scratch"), "a pod has the refused template");

    let sets = cluster.api::<StatefulSet>();
    let (before, _) = serving().context("the member is down")?;
    sets.patch("shop-dc1-b", &PatchParams::default(), &Patch::Merge(json!({"spec": {"replicas": 0}}))).await?;
    let is_restored = async || Ok((json!(sets.get("shop-dc1-b").await?)["spec"]["replicas"] == 1).then_some(()));
    until("the StatefulSet to be put right", cluster.patience, is_restored).await?;
    let serves = async || Ok(serving());
    let (after, same) = until("the member to serve", cluster.patience, serves).await?;
    ensure!(same == host, "the member in {before} came back in {after} as another host");

    kubelet.cassandra.stir().wipe(&slot, VOLUME_BYTES);
    let is_replaced = async || Ok(cluster.hosts().await?.get(pod).filter(|new| Some(*new) != hosts.get(pod)).map(drop));
    until("a replacement", cluster.patience, is_replaced).await?;
    cluster.blocked("InvalidSpec").await?;
    println!(
        "   with its spec refused, a cluster renews its certificate, restarts a pod, undoes a scaling and replaces a member"
    );
    kubelet.check()
}
