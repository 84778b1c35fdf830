//! Reads what Cassandra's MBeans print.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::{IpAddr, SocketAddr},
};

use ringwright_planner::{
    HostId, Name, Replication,
    observation::{Peer, PeerState, Ring},
    overview::{Holding, Transfer},
};
use serde_json::Value;

use crate::text::{self, peer_state};

/// Java may put a host name and a slash in front, and does not compress IPv6.
fn address(text: &str) -> Option<IpAddr> {
    let text = text.rsplit('/').next()?.trim();
    text.parse::<SocketAddr>().map(|socket| socket.ip()).or_else(|_| text.parse()).ok()
}

fn addresses(list: &Value) -> Option<BTreeSet<IpAddr>> {
    list.as_array()?.iter().map(|item| address(item.as_str()?)).collect()
}

#[derive(Default)]
struct Gossiped {
    host: Option<HostId>,
    state: Option<PeerState>,
    datacenter: Option<Name>,
    holding: Holding,
}

/// An unindented address, and then indented `KEY:version:value` lines. Any key may be missing.
fn gossip(text: &str) -> Option<BTreeMap<IpAddr, Gossiped>> {
    let mut entries: Vec<(IpAddr, Gossiped)> = Vec::new();
    for line in text.lines().filter(|line| !line.trim().is_empty()) {
        if !line.starts_with(char::is_whitespace) {
            entries.push((address(line)?, Gossiped::default()));
            continue;
        }
        let (_, entry) = entries.last_mut()?;
        let mut parts = line.trim().splitn(3, ':');
        match (parts.next(), parts.nth(1)) {
            (Some("HOST_ID"), Some(host)) => entry.host = host.parse().ok(),
            (Some("DC"), Some(datacenter)) => entry.datacenter = Some(datacenter.into()),
            (Some("RACK"), Some(rack)) => entry.holding.rack = Some(rack.into()),
            (Some("LOAD"), Some(load)) => entry.holding.load = text::load(load),
            (Some("STATUS_WITH_PORT"), Some(status)) => entry.state = Some(peer_state(status)),
            (Some("STATUS"), Some(status)) => drop(entry.state.get_or_insert(peer_state(status))),
            _ => {}
        }
    }
    Some(entries.into_iter().collect())
}

/// Ownership comes from the token metadata and states from gossip. If any owner cannot be read there is no ring at
/// all, since a shorter one would say that somebody has left.
pub(super) fn ring(hosts: &Value, joining: &Value, live: &Value, states: &Value) -> Option<Ring> {
    let (joining, live, mut gossip) = (addresses(joining)?, addresses(live)?, gossip(states.as_str()?)?);
    let mut peers = Vec::new();
    for (endpoint, host) in hosts.as_object()? {
        let (address, host): (_, HostId) = (address(endpoint)?, host.as_str()?.parse().ok()?);
        let said = gossip.remove(&address).filter(|said| said.host == Some(host)).unwrap_or_default();
        let state =
            if joining.contains(&address) { PeerState::Joining } else { said.state.unwrap_or(PeerState::Other) };
        let peer = Peer::new(host, address, state, state != PeerState::Joining, live.contains(&address));
        peers.push(peer.in_datacenter(said.datacenter));
    }
    for (address, said) in gossip {
        if let (Some(host), Some(state)) = (said.host, said.state) {
            peers.push(Peer::new(host, address, state, false, live.contains(&address)).in_datacenter(said.datacenter));
        }
    }
    (!peers.is_empty()).then(|| peers.into_iter().collect())
}

/// Reads text such as `Removing token (1). Waiting for replication confirmation from [/10.0.0.1:7000].`
pub(super) fn awaited(status: &str) -> Option<Vec<IpAddr>> {
    status.split_once("from [")?.1.rsplit_once(']')?.0.split(',').map(address).collect()
}

/// Gossip hides the tokens, so they are counted in the token metadata.
pub(super) fn holdings(tokens: &Value, states: &Value) -> Option<BTreeMap<IpAddr, Holding>> {
    let mut holdings: BTreeMap<_, _> =
        gossip(states.as_str()?)?.into_iter().map(|(address, said)| (address, said.holding)).collect();
    for owner in tokens.as_object()?.values() {
        *holdings.entry(address(owner.as_str()?)?).or_default().tokens.get_or_insert(0) += 1;
    }
    Some(holdings)
}

/// Cassandra adds up floats, and can come to a little over the whole.
pub(super) fn ownership(shares: &Value) -> Option<BTreeMap<IpAddr, f64>> {
    shares.as_object()?.iter().map(|(owner, share)| Some((address(owner)?, share.as_f64()?.min(1.0)))).collect()
}

pub(super) fn transfers(streams: &Value) -> Option<Vec<Transfer>> {
    let transfer = |stream: &Value| {
        let (mut transfer, bytes) = (Transfer::default(), |field| text::bytes(&stream[field]));
        transfer.plan = stream["planId"].as_str()?.into();
        transfer.operation = stream["description"].as_str()?.into();
        (transfer.received, transfer.to_receive) = (bytes("currentRxBytes")?, bytes("totalRxBytes")?);
        (transfer.sent, transfer.to_send) = (bytes("currentTxBytes")?, bytes("totalTxBytes")?);
        Some(transfer)
    };
    streams.as_array()?.iter().map(transfer).collect()
}

/// Reads text such as `NetworkTopologyStrategy {dc1=3, dc2=3}`.
pub(super) fn replication(text: &str) -> Option<Replication> {
    let (class, options) = text.split_once('{')?;
    let options = options.strip_suffix('}')?.split(", ").filter(|option| !option.is_empty());
    text::replication(class.trim(), options.map(|option| option.rsplit_once('=').unwrap_or((option, ""))))
}
