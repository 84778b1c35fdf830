//! Deletes replaced hosts from a node's tables of peers.

use std::{net::IpAddr, time::Duration};

use ringwright_planner::HostId;
use serde::{Deserialize, de::DeserializeOwned};

use super::{
    rows::Rows,
    wire::{Connection, Consistency, Statement},
};
use crate::NodeError;

const DEADLINE: Duration = Duration::from_secs(30);
const PEERS: &str = "SELECT JSON peer, peer_port, host_id FROM system.peers_v2";

#[derive(Deserialize)]
struct PeerRow {
    peer: IpAddr,
    peer_port: u16,
    host_id: Option<HostId>,
}

impl PeerRow {
    /// The older table goes first, so that a second try still finds the row.
    fn deletions(&self, hosts: &[HostId]) -> Vec<String> {
        let Self { peer, peer_port, host_id } = self;
        if !host_id.is_some_and(|host| hosts.contains(&host)) {
            return Vec::new();
        }
        vec![
            format!("DELETE FROM system.peers WHERE peer = '{peer}'"),
            format!("DELETE FROM system.peers_v2 WHERE peer = '{peer}' AND peer_port = {peer_port}"),
        ]
    }
}

pub(super) async fn select<T: DeserializeOwned>(
    connection: &mut Connection,
    node: IpAddr,
    text: &str,
) -> Result<Vec<T>, NodeError> {
    let (mut rows, mut from) = (Rows::new(node, text), None);
    loop {
        from = rows.add(connection.query(&local(text), from.as_deref()).await?)?;
        if from.is_none() {
            return Ok(rows.all);
        }
    }
}

pub(super) fn local(text: &str) -> Statement<'_> {
    Statement { text, consistency: Consistency::One, deadline: DEADLINE }
}

/// All goes over the one connection, since a new one might reach another node at that address.
pub(super) async fn forget(mut connection: Connection, node: IpAddr, hosts: &[HostId]) -> Result<(), NodeError> {
    let rows: Vec<PeerRow> = select(&mut connection, node, PEERS).await?;
    let deletions: Vec<_> = rows.iter().flat_map(|row| row.deletions(hosts)).collect();
    for deletion in &deletions {
        connection.query(&local(deletion), None).await?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_row_of_a_named_host_is_deleted() {
        let (gone, member) = (HostId::from_u128(1), HostId::from_u128(2));
        let row = |host_id| PeerRow { peer: [127, 0, 0, 9].into(), peer_port: 7000, host_id };
        assert_eq!(
            row(Some(gone)).deletions(&[gone]),
            [
                "DELETE FROM system.peers WHERE peer = '127.0.0.9'",
                "DELETE FROM system.peers_v2 WHERE peer = '127.0.0.9' AND peer_port = 7000"
            ]
        );
        assert!(row(Some(member)).deletions(&[gone]).is_empty() && row(None).deletions(&[gone]).is_empty());
    }
}
