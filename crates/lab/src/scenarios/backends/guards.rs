//! What keeps strangers from a backend.

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::networking::v1::NetworkPolicy;
use ringwright_api::CassandraClusterStatus;
use ringwright_node::{Dialled, NodeClient, Target, Tcp, management_api::ManagementApi};
use ringwright_pod::{
    AGENT_METRICS_PORT, CQL_PORT, INTERNODE_PORT, MANAGEMENT_API_PORT, PORT, PROMETHEUS_PORT, SIDECAR_PORT,
};

use crate::{
    handle::Handle,
    scenarios::{door::Key, stranger, tls, workload},
};

pub async fn check(cluster: &Handle, status: &CassandraClusterStatus) -> Result<()> {
    let backend = cluster.manifest["spec"]["management"]["backend"].as_str();
    // The lab's network enforces no policy, so this shows only that there is one.
    let policy = cluster.api::<NetworkPolicy>().get_opt(&tls::names(cluster).network_policy()).await?;
    ensure!(policy.is_some() == (backend == Some("Icarus")), "only Icarus should have a NetworkPolicy, and always");
    let (node, key) =
        (*workload::addresses(status)?.first().context("the cluster has no member")?, Key::of(cluster).await?);
    let (mut doors, mut open) = (vec![PORT], stranger::open_ports(node).await);
    open.retain(|port| ![INTERNODE_PORT, CQL_PORT, PROMETHEUS_PORT].contains(port));
    match backend {
        Some("Icarus") => doors.insert(0, SIDECAR_PORT),
        Some("ManagementApi") => {
            doors.insert(0, MANAGEMENT_API_PORT);
            open.retain(|port| *port != AGENT_METRICS_PORT);
            // As a user's own tool does.
            let mut target = Target::new(node);
            target.management_tls = Some(key.tls.clone());
            ManagementApi::new(Dialled::mutual_tls(Tcp::new(MANAGEMENT_API_PORT))).snapshots(&target).await?;
        }
        _ => {}
    }
    ensure!(open == doors, "the management ports are {open:?}, not {doors:?}");
    for port in &doors {
        stranger::ensure_door_is_shut(&key, node, *port).await?;
    }
    println!("   the management ports {doors:?} refuse plain text, no certificate, and one from another CA");
    Ok(())
}
