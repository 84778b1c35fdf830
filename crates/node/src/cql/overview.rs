//! Streams, racks, loads and tokens, from a node's own tables.

use std::{collections::BTreeMap, net::IpAddr};

use ringwright_planner::{
    Name,
    overview::{Holding, Transfer},
};
use serde::{Deserialize, de::IgnoredAny};

use super::sessions::Sessions;
use crate::{NodeError, Target, text};

/// The table also keeps days of streams that have ended.
const STREAMS: &str = "SELECT JSON id, operation, bytes_received, bytes_to_receive, bytes_sent, bytes_to_send \
                       FROM system_views.streaming WHERE status = 'start' ALLOW FILTERING";
const GOSSIP: &str = "SELECT JSON rack, load, address FROM system_views.gossip_info";
const TOKENS: [&str; 2] = ["SELECT JSON tokens, peer FROM system.peers_v2", "SELECT JSON tokens FROM system.local"];

/// The counts are null until the nodes have agreed on what to send.
#[derive(Deserialize)]
struct Stream {
    id: Name,
    operation: Name,
    bytes_received: Option<u64>,
    bytes_to_receive: Option<u64>,
    bytes_sent: Option<u64>,
    bytes_to_send: Option<u64>,
}

#[derive(Deserialize)]
struct Gossiped {
    address: IpAddr,
    rack: Option<Name>,
    load: Option<String>,
}

#[derive(Deserialize)]
struct Owner {
    peer: Option<IpAddr>,
    tokens: Option<Vec<IgnoredAny>>,
}

pub(super) async fn transfers(sessions: &Sessions, node: &Target) -> Result<Vec<Transfer>, NodeError> {
    let transfer = |row: Stream| {
        let mut transfer = Transfer::default();
        (transfer.plan, transfer.operation) = (row.id, row.operation);
        (transfer.received, transfer.to_receive) = (row.bytes_received.unwrap_or(0), row.bytes_to_receive.unwrap_or(0));
        (transfer.sent, transfer.to_send) = (row.bytes_sent.unwrap_or(0), row.bytes_to_send.unwrap_or(0));
        transfer
    };
    Ok(sessions.select(node, STREAMS).await?.into_iter().map(transfer).collect())
}

pub(super) async fn holdings(sessions: &Sessions, node: &Target) -> Result<BTreeMap<IpAddr, Holding>, NodeError> {
    let mut holdings = BTreeMap::<_, Holding>::new();
    for row in sessions.select::<Gossiped>(node, GOSSIP).await? {
        let holding = holdings.entry(row.address).or_default();
        (holding.rack, holding.load) = (row.rack, row.load.as_deref().and_then(text::load));
    }
    for statement in TOKENS {
        for row in sessions.select::<Owner>(node, statement).await? {
            holdings.entry(row.peer.unwrap_or(node.address)).or_default().tokens = row.tokens.map(|all| all.len());
        }
    }
    Ok(holdings)
}
