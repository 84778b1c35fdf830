//! A resource that is deleted by mistake.

use anyhow::{Result, ensure};
use k8s_openapi::api::core::v1::{ConfigMap, PersistentVolumeClaim};
use kube::api::DeleteParams;

use super::{hands, operator, workload::Workload};
use crate::handle::{Handle, until};

pub async fn run() -> Result<()> {
    let mut cluster = Handle::new(&operator::install().await?, "delete-and-restore").await?;
    cluster.resize(3).await?;
    let (hosts, claims, login) = (cluster.hosts().await?, cluster.claims().await?, cluster.superuser().await?);
    let mut workload = Workload::light(&cluster, "three", 3).await?;
    workload.end_phase().await?;

    println!("   deleting the resource, and applying it again");
    hands::delete_resource(&cluster).await?;
    cluster.resize(3).await?;
    ensure!(cluster.hosts().await? == hosts && cluster.claims().await? == claims, "another cluster came back");
    ensure!(cluster.superuser().await?.expose_password() == login.expose_password(), "the password changed");
    hands::ensure_whole_ring(&cluster).await?;
    workload.end_phase().await?;
    workload.stop().await?.ensure_kept(&cluster).await?;

    println!("   the same with the claims deleted too, and then the reset that the message names");
    hands::delete_resource(&cluster).await?;
    cluster.api::<PersistentVolumeClaim>().delete_collection(&Default::default(), &Default::default()).await?;
    until("the claims to go", cluster.patience, async || Ok(cluster.claims().await?.is_empty().then_some(()))).await?;
    cluster.set_size(1);
    cluster.apply().await?;
    ensure!(cluster.blocked("DataLost").await?.contains("delete configmap shop-ledger"), "the message lacks the reset");
    cluster.api::<ConfigMap>().delete("shop-ledger", &DeleteParams::default()).await?;
    ensure!(cluster.ready().await?.size == Some(1), "no new cluster was founded");
    operator::remove(&cluster)
}
