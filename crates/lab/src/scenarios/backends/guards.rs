//! What keeps strangers from the ports of the management API and Icarus.

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::networking::v1::NetworkPolicy;
use ringwright_api::CassandraClusterStatus;
use ringwright_node::{Dialled, Http, NodeClient, Target, Tcp, Tls, management_api::ManagementApi};
use ringwright_planner::launch::MANAGEMENT_API_PORT;

use crate::{
    handle::Handle,
    scenarios::{tls, workload},
};

pub async fn check(cluster: &Handle, status: &CassandraClusterStatus) -> Result<()> {
    let (names, backend) = (tls::names(cluster), &cluster.manifest["spec"]["management"]["backend"]);
    // The lab's network enforces no policy, so this shows only that there is one.
    let policy = cluster.api::<NetworkPolicy>().get_opt(&names.network_policy()).await?;
    ensure!(policy.is_some() == (backend == "Icarus"), "only Icarus should have a NetworkPolicy, and always");
    if backend != "ManagementApi" {
        return Ok(());
    }
    let mut node = Target::new(*workload::addresses(status)?.first().context("the cluster has no member")?);
    let plain = ManagementApi::new(Http::new()?).snapshots(&node).await;
    ensure!(plain.is_err(), "the management API answers plain HTTP");
    let entry = async |key| tls::entry(cluster, &names.management_keystore_secret(), key).await;
    let authority = entry("ca.crt").await?;
    tls::ensure_mutual(&tls::trusting(cluster, &authority)?, node.address, MANAGEMENT_API_PORT).await?;

    let api = ManagementApi::new(Dialled::mutual_tls(Tcp::new(MANAGEMENT_API_PORT)));
    let host = names.pod_domain();
    node.management_tls = Some(Tls::from_pem(&authority, &entry("tls.crt").await?, &entry("tls.key").await?, &host)?);
    api.snapshots(&node).await?;
    let own = rcgen::generate_simple_self_signed([host.clone()])?;
    node.management_tls = Some(Tls::from_pem(&authority, &own.cert.pem(), &own.signing_key.serialize_pem(), &host)?);
    ensure!(api.snapshots(&node).await.is_err(), "the management API takes a certificate from another CA");
    println!("   the management API refuses plain text, no certificate, and one from another CA");
    Ok(())
}
