//! One operator, three clusters of one name.

use anyhow::{Context, Result, ensure};
use ringwright_node::{Http, NodeClient, NodeError, Target, jolokia::Jolokia};
use serde_json::json;

use super::{
    operator,
    workload::{self, Workload},
};
use crate::handle::Handle;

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
    let (dev_status, prod_status) = tokio::try_join!(dev.resize(2), prod.resize(1))?;
    let (dev_node, prod_node) = (workload::addresses(&dev_status)?[0], workload::addresses(&prod_status)?[0]);
    ensure!(
        broken.pods().await?.is_empty() && broken.claims().await?.is_empty(),
        "something was made for the broken cluster"
    );

    let jolokia = Jolokia::new(Http::new()?);
    let (dev_login, prod_login) = (dev.credentials("shop-management").await?, prod.credentials("jmx").await?);
    for (node, login, size) in [(dev_node, &dev_login, 2), (prod_node, &prod_login, 1)] {
        let ring = jolokia.ring(&Target::new(node).with_credentials(login.clone())).await?;
        ensure!(ring.peers.len() == size, "the rings have mixed: {ring:?}");
    }
    for intruder in [Target::new(prod_node), Target::new(prod_node).with_credentials(dev_login)] {
        let answer = jolokia.status(&intruder).await;
        ensure!(
            matches!(answer, Err(NodeError::Refused { .. })),
            "Jolokia answered without its credentials: {answer:?}"
        );
    }
    ensure!(
        tokio::net::TcpStream::connect((prod_node, 7199)).await.is_err(),
        "JMX can be reached from outside the pod"
    );
    workload::ensure_refused(prod_node, &dev.superuser().await?).await?;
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
