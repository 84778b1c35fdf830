//! Asks the launchers for the snapshots on their disks. The operator's passes never come here.

use std::collections::BTreeMap;

use futures::StreamExt;
use kube::Client;
use ringwright_api::CassandraCluster;
use ringwright_node::NodeError;
use ringwright_planner::Slot;
use ringwright_pod::LocalSnapshot;

use crate::{
    Error,
    observe::{inspect, nodes::CONCURRENT_CALLS},
};

/// The snapshots of each pod that has an address, by name.
///
/// # Errors
/// As for [`inspect`](crate::inspect()).
pub async fn snapshots(
    client: Client,
    cluster: &CassandraCluster,
) -> Result<Vec<(Slot, Result<BTreeMap<String, LocalSnapshot>, NodeError>)>, Error> {
    let mut all = Vec::new();
    inspect::look(client, cluster, async |reader, seen| {
        let targets = seen.pods.iter().filter_map(|(slot, pod)| Some((slot.clone(), reader.target(slot, pod)?.0)));
        let reads: Vec<_> =
            targets.map(|(slot, target)| async move { (slot, reader.launchers.snapshots(&target).await) }).collect();
        all = futures::stream::iter(reads).buffered(CONCURRENT_CALLS).collect().await;
    })
    .await?;
    Ok(all)
}
