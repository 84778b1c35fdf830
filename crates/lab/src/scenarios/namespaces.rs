//! One operator, three clusters of one name.

use anyhow::{Context, Result, ensure};
use k8s_openapi::{api::core::v1::Secret, jiff::Timestamp};
use kube::api::{Patch, PatchParams};
use ringwright_api::CassandraClusterStatus;
use ringwright_node::{Http, NodeClient, jolokia::Jolokia};
use serde_json::json;

use super::{
    door::Key,
    hands::{self, Cordon},
    operator,
    workload::{self, Workload},
};
use crate::{
    command::run_line,
    handle::{Handle, until},
};

pub async fn run() -> Result<()> {
    let client = operator::install().await?;
    let mut broken = Handle::new(&client, "broken").await?;
    broken.edit(&json!({"authentication": {"superuserSecretName": "absent"}}));
    broken.apply().await?;
    ensure!(broken.blocked("SecretUnusable").await?.contains("absent"), "the message lacks the Secret's name");

    let (mut dev, mut prod) = (Handle::new(&client, "dev").await?, Handle::new(&client, "prod").await?);
    prod.supply_secret("admin", "o'admin", "it's \"quoted\" $$ ü").await?;
    prod.supply_secret("jmx", "ops", "a=b,c\\d #e").await?;
    prod.edit(&json!({
        "allowSharedWorkers": false,
        "authentication": {"superuserSecretName": "admin"},
        "management": {"secretName": "jmx"},
    }));
    for cluster in [&mut dev, &mut prod] {
        cluster.edit(&json!({"clusterName": "Shop"}));
    }
    let (_, prod_status) = tokio::try_join!(dev.resize(2), prod.resize(1))?;
    let prod_node = workload::addresses(&prod_status)?[0];
    ensure!(
        broken.pods().await?.is_empty() && broken.claims().await?.is_empty(),
        "something was made for the broken cluster"
    );

    let (jolokia, dev_key) = (Jolokia::new(Http::new()?), Key::of(&dev).await?);
    let answer = jolokia.status(&dev_key.target(prod_node)).await;
    ensure!(answer.is_err(), "another cluster's certificate opens the door: {answer:?}");
    // The door keeps the password that Jolokia started with.
    let edit = Patch::Merge(json!({"stringData": {"password": "another"}}));
    prod.api::<Secret>().patch("jmx", &PatchParams::default(), &edit).await?;
    ensure!(
        tokio::net::TcpStream::connect((prod_node, 7199)).await.is_err(),
        "JMX can be reached from outside the pod"
    );
    workload::ensure_refused(prod_node, &dev.superuser().await?).await?;

    let prod_status = take_over_an_address(&dev, &prod).await?;
    println!("   the rings are apart, and each refuses the other's credentials");

    let mut workload = Workload::start(&prod, "one", 1, 100).await?;
    let claims = prod.claims().await?;
    dev.resize(1).await?;
    operator::remove(&dev)?;
    workload.end_phase().await?;
    workload.stop().await?.ensure_intact(&prod).await?;
    let after = prod.status().await?.context("prod has no status")?;
    ensure!(
        after.members == prod_status.members && prod.claims().await? == claims,
        "shrinking and deleting dev touched prod"
    );
    operator::remove(&prod)?;
    operator::remove(&broken)
}

/// The node of `prod` restarts at an address that the first node of `dev` still gossips to.
async fn take_over_an_address(dev: &Handle, prod: &Handle) -> Result<CassandraClusterStatus> {
    let (leaver, taker) = ("shop-dc1-b-0", "shop-dc1-a-0");
    let (address, pods, cordon) =
        (hands::address(dev, leaver).await?, dev.pod_uids().await?, Cordon::around("worker2")?);
    hands::delete_pod(dev, leaver).await?;
    until("the pod to go", dev.patience, async || Ok((dev.kept(&pods).await? == 1).then_some(()))).await?;
    let since = Timestamp::now();
    hands::give_out_next(address)?;
    hands::renew_pods(prod, &[taker]).await?;
    ensure!(hands::address(prod, taker).await? == address, "the pod has another address");

    hands::await_log(dev, taker, "SSLHandshakeException", since).await?;
    prod.ready().await?;
    hands::ensure_whole_ring(prod).await?;
    drop(cordon);
    run_line(&format!("kubectl wait --namespace {} --for condition=Ready --timeout 180s pod/{leaver}", dev.namespace))?;
    dev.ready().await?;
    hands::ensure_whole_ring(dev).await?;
    println!("   with one cluster name, prod started at an address of dev, whose handshakes there failed");
    prod.ready().await
}
