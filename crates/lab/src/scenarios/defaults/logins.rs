//! Tries Cassandra's default login on every pod, from before it starts.

use std::{
    net::{IpAddr, Ipv4Addr},
    time::Duration,
};

use anyhow::{Result, ensure};
use k8s_openapi::api::core::v1::Pod;
use ringwright_node::Credentials;
use ringwright_pod::{CQL_PORT, inner};
use tokio::sync::watch;

use crate::{
    handle::{Handle, until},
    scenarios::{
        stranger::{Stranger, is_let_in},
        workload,
    },
};

const PAUSE: Duration = Duration::from_millis(20);
/// Longer than Cassandra waits before it makes its default role.
const AFTERWARDS: Duration = Duration::from_secs(15);

#[derive(Debug, Default)]
struct Tries {
    closed: usize,
    refused: usize,
    let_in: usize,
}

/// Goes on until the sender of `targets` is dropped.
async fn besiege(targets: watch::Receiver<Vec<(IpAddr, u16)>>) -> Tries {
    let (login, mut tries) = (Credentials::new("cassandra", "cassandra"), Tries::default());
    while targets.has_changed().is_ok() {
        let targets = targets.borrow().clone();
        for (node, port) in targets {
            *match is_let_in(node, port, &login).await {
                None => &mut tries.closed,
                Some(false) => &mut tries.refused,
                Some(true) => &mut tries.let_in,
            } += 1;
        }
        tokio::time::sleep(PAUSE).await;
    }
    tries
}

pub async fn create_under_siege(stranger: &Stranger, cluster: &mut Handle, size: u32) -> Result<()> {
    let (targets, seen) = watch::channel(Vec::new());
    let outside = stranger.spawn(besiege(seen))?;
    cluster.set_size(size);
    cluster.apply().await?;
    let first = async || Ok(cluster.api::<Pod>().get_opt("shop-dc1-a-0").await?);
    let neighbour = Stranger::within(&until("the first pod", cluster.patience, first).await?).await?;
    let (loopback, seen) = watch::channel(vec![(Ipv4Addr::LOCALHOST.into(), inner::CQL)]);
    let inside = neighbour.spawn(besiege(seen))?;

    let address = |pod: &Pod| Some((pod.status.as_ref()?.pod_ip.as_ref()?.parse().ok()?, CQL_PORT));
    let follow = until::<()>("the end", cluster.patience * 2, async || {
        targets.send_replace(cluster.pods().await?.iter().filter_map(address).collect());
        Ok(None)
    });
    let created = async {
        let status = cluster.ready().await;
        tokio::time::sleep(AFTERWARDS).await;
        status
    };
    let status = tokio::select! {
        status = created => status?,
        failure = follow => return failure,
    };
    drop((targets, loopback));
    for (place, tries) in [("another pod", outside.await?), ("the first pod's loopback", inside.await?)] {
        println!("   cassandra/cassandra from {place}: {tries:?}");
        ensure!(tries.closed > 0 && tries.refused > 0, "the tries from {place} missed the start");
        ensure!(tries.let_in == 0, "the default login worked from {place}");
    }
    for node in workload::addresses(&status)? {
        let is_in = is_let_in(node, CQL_PORT, &cluster.superuser().await?).await;
        ensure!(is_in == Some(true), "the same try with the superuser's login gives {is_in:?}");
    }
    Ok(())
}
