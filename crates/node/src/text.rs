//! Cassandra's own words, which every backend passes on.

use std::collections::{BTreeMap, BTreeSet};

use ringwright_planner::{
    Replication,
    observation::{Mode, Peer, PeerState, Ring},
};

pub(crate) fn mode(text: &str) -> Mode {
    match text {
        "STARTING" => Mode::Starting,
        "JOINING" => Mode::Joining,
        "JOINING_FAILED" => Mode::JoiningFailed,
        "NORMAL" => Mode::Normal,
        "LEAVING" => Mode::Leaving,
        "DECOMMISSION_FAILED" => Mode::DecommissionFailed,
        "DECOMMISSIONED" => Mode::Decommissioned,
        "MOVING" => Mode::Moving,
        "DRAINING" | "DRAINED" => Mode::Draining,
        _ => Mode::Unknown,
    }
}

/// Reads a gossip status such as `NORMAL,<token>`.
pub(crate) fn peer_state(status: &str) -> PeerState {
    match status.split(',').next().unwrap_or_default() {
        "BOOT" | "BOOT_REPLACE" => PeerState::Joining,
        "NORMAL" | "shutdown" => PeerState::Normal,
        "LEAVING" => PeerState::Leaving,
        "LEFT" => PeerState::Left,
        "removed" => PeerState::Removed,
        _ => PeerState::Other,
    }
}

/// Reads gossip's `LOAD`, a Java double such as `1.2345678E7`.
pub(crate) fn load(text: &str) -> Option<u64> {
    text.parse::<f64>().ok().filter(|bytes| bytes.is_finite() && *bytes >= 0.0).map(|bytes| bytes as u64)
}

/// Reads a count of bytes, which some servers put in quotes.
pub(crate) fn bytes(value: &serde_json::Value) -> Option<u64> {
    value.as_u64().or_else(|| value.as_str()?.parse().ok())
}

pub(crate) fn replication<'a>(class: &str, options: impl Iterator<Item = (&'a str, &'a str)>) -> Option<Replication> {
    // `3/1` is three replicas, one of them transient.
    let factors: Option<BTreeMap<_, u32>> =
        options.map(|(key, factor)| Some((key, factor.split('/').next()?.parse().ok()?))).collect();
    match class.rsplit('.').next()? {
        "SimpleStrategy" => factors?.get("replication_factor").copied().map(Replication::Simple),
        "NetworkTopologyStrategy" => Some(Replication::per_datacenter(factors?)),
        other => Some(Replication::Other(other.to_owned())),
    }
}

/// Reads a keyspace's `replication` as the schema holds it.
pub(crate) fn replication_map(map: &BTreeMap<String, String>) -> Option<Replication> {
    let options = map.iter().filter(|(key, _)| *key != "class");
    replication(map.get("class")?, options.map(|(key, value)| (key.as_str(), value.as_str())))
}

pub(crate) fn is_replicated(replication: &Replication) -> bool {
    !matches!(replication, Replication::Other(class) if class == "LocalStrategy")
}

/// Gossip keeps the old address of a host that has moved, for a while. Only one entry of a host owns its tokens.
pub(crate) fn ring(mut peers: Vec<Peer>) -> Ring {
    peers.sort_by_key(|peer| (peer.host, !peer.alive, peer.address));
    let mut owners = BTreeSet::new();
    for peer in &mut peers {
        peer.owner = peer.owner && owners.insert(peer.host);
    }
    peers.into_iter().collect()
}
