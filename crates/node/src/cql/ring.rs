//! A node's view of the ring, from its own tables.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::IpAddr,
    sync::{Mutex, PoisonError},
    time::Duration,
};

use ringwright_planner::{
    HostId, Name,
    observation::{Peer, PeerState, Ring},
};
use serde::Deserialize;
use tokio::time::Instant;

use super::{
    heartbeats::{Beat, Heartbeats},
    sessions::Sessions,
};
use crate::{NodeError, Target, text};

const GOSSIP: &str =
    "SELECT JSON address, generation, heartbeat, host_id, dc, status, status_with_port FROM system_views.gossip_info";
const PEERS: &str = "SELECT JSON peer, host_id, data_center, tokens FROM system.peers_v2";
/// How long one reading waits for heartbeats to advance.
const PATIENCE: Duration = Duration::from_secs(3);
const PAUSE: Duration = Duration::from_millis(250);

#[derive(Deserialize)]
struct Gossiped {
    address: IpAddr,
    generation: i64,
    heartbeat: i64,
    host_id: Option<HostId>,
    dc: Option<Name>,
    status: Option<String>,
    status_with_port: Option<String>,
}

impl Gossiped {
    fn status(&self) -> Option<&str> {
        self.status_with_port.as_deref().or(self.status.as_deref())
    }

    /// A shutdown sets the heartbeat to its maximum, which would pass for an advance.
    fn may_be_alive(&self) -> bool {
        self.status()
            .is_some_and(|status| ["NORMAL", "LEAVING", "MOVING", "BOOT"].iter().any(|s| status.starts_with(s)))
    }
}

/// The node keeps this table over a restart. If it misses the end of a replacement, the dead host stays in it.
#[derive(Deserialize)]
struct Saved {
    peer: IpAddr,
    host_id: Option<HostId>,
    data_center: Option<Name>,
    tokens: Option<BTreeSet<String>>,
}

pub(super) async fn read(
    sessions: &Sessions,
    heartbeats: &Mutex<Heartbeats>,
    node: &Target,
) -> Result<Ring, NodeError> {
    let (viewer, since) = (node.address, Instant::now());
    let gossip = loop {
        let asked = Instant::now();
        let entries: Vec<Gossiped> = sessions.select(node, GOSSIP).await?;
        let judged: Vec<_> = {
            let mut heartbeats = heartbeats.lock().unwrap_or_else(PoisonError::into_inner);
            let beat =
                |entry: &Gossiped| (entry.address, Beat { generation: entry.generation, version: entry.heartbeat });
            heartbeats.note(viewer, asked, entries.iter().map(beat));
            let heard = |peer| peer == viewer || heartbeats.has_advanced(viewer, peer, Instant::now());
            entries.into_iter().map(|entry| (entry.may_be_alive() && heard(entry.address), entry)).collect()
        };
        if judged.iter().all(|(alive, entry)| *alive || !entry.may_be_alive()) || since.elapsed() >= PATIENCE {
            break judged;
        }
        tokio::time::sleep(PAUSE).await;
    };
    let saved = sessions.select(node, PEERS).await?;
    combine(viewer, gossip, saved).ok_or_else(|| NodeError::unknown(viewer, "its ring cannot be read"))
}

/// An owner by either table is an owner, unless it has been replaced. One that cannot be named leaves no ring at all.
fn combine(viewer: IpAddr, gossip: Vec<(bool, Gossiped)>, saved: Vec<Saved>) -> Option<Ring> {
    let mut peers = BTreeMap::new();
    for (alive, entry) in gossip {
        let Some(state) = entry.status().map(text::peer_state) else { continue };
        let owner = !matches!(state, PeerState::Joining | PeerState::Left | PeerState::Removed);
        let Some(host) = entry.host_id else { if owner { return None } else { continue } };
        peers
            .insert((entry.address, host), Peer::new(host, entry.address, state, owner, alive).in_datacenter(entry.dc));
    }
    peers.keys().find(|(address, _)| *address == viewer)?;
    // Only a live member proves whose a token is: of two silent hosts that have it, either may be the later one.
    let is_live = |row: &&Saved| {
        row.host_id.and_then(|host| peers.get(&(row.peer, host))).is_some_and(|peer| peer.owner && peer.alive)
    };
    let held: BTreeSet<_> = saved.iter().filter(is_live).flat_map(|row| row.tokens.iter().flatten()).collect();
    for row in saved.iter().filter(|row| row.tokens.iter().flatten().any(|token| !held.contains(token))) {
        let host = row.host_id?;
        let unheard =
            || Peer::new(host, row.peer, PeerState::Other, true, false).in_datacenter(row.data_center.clone());
        peers.entry((row.peer, host)).or_insert_with(unheard).owner = true;
    }
    Some(text::ring(peers.into_values().collect()))
}
