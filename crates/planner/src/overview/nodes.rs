//! Lists the nodes as `nodetool status` does, and matches them with the ledger's members.

use std::{cmp::Reverse, net::IpAddr};

use super::Overview;
use crate::{
    DiskUse, HostId, Ledger, MemberReport, MemberState, Name, Observation, Slot,
    observation::{Mode, Peer, PeerState},
    report,
};

/// One node of the ring, or one that is about to be or has just been.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct NodeLine {
    /// Its position and what it is doing, unless it is on none of the cluster's volumes.
    pub member: Option<(Slot, MemberState)>,
    /// Its datacenter.
    pub datacenter: Option<Name>,
    /// Its rack.
    pub rack: Option<Name>,
    /// `U` or `D`, and then `N`, `J`, `L` or `M`. There is none if the view does not have it in the ring.
    pub code: Option<String>,
    /// Its address.
    pub address: Option<IpAddr>,
    /// Its identity.
    pub host: Option<HostId>,
    /// The bytes on its disk.
    pub load: Option<u64>,
    /// How full its data volume is.
    pub disk: Option<DiskUse>,
    /// How many tokens it has.
    pub tokens: Option<usize>,
    /// The share of the data that it has a replica of, from 0 to 1.
    pub owns: Option<f64>,
}

/// The members and whoever else is in the ring, by datacenter and rack.
pub fn nodes(ledger: Option<&Ledger>, seen: &Observation, overview: &Overview) -> Vec<NodeLine> {
    let members = ledger.map(|ledger| report(ledger, seen).members).unwrap_or_default();
    let view = overview.view.iter().flat_map(|(_, ring)| &ring.peers);
    // Gossip remembers for days who has left, and for a while where a member used to be.
    let mut peers: Vec<_> = view.filter(|peer| peer.owner || peer.state == PeerState::Joining).collect();
    peers.sort_by_key(|peer| Reverse((peer.owner, peer.alive)));

    let mut lines = Vec::new();
    for MemberReport { slot, host, address, state, .. } in members {
        // Some backends cannot ask a joining node who it is.
        let is_it = |peer: &&Peer| match host {
            Some(host) => peer.host == host,
            None => !peer.owner && Some(peer.address) == address,
        };
        let peer = peers.iter().copied().find(is_it);
        peers.retain(|other| peer.is_none_or(|peer| other.host != peer.host));
        let own = seen.pods.get(&slot).and_then(|pod| pod.node.as_ref()).filter(|node| node.host == host);
        let is_moving = own.is_some_and(|node| node.mode == Mode::Moving);
        let line = peer.map(|peer| line(peer, is_moving, overview)).unwrap_or_default();
        lines.push(NodeLine {
            datacenter: Some(slot.rack.datacenter.clone()),
            rack: Some(slot.rack.name.clone()),
            address: line.address.or(address),
            host: line.host.or(host),
            // Gossip's figure can be a minute old.
            load: own.and_then(|node| node.load).or(line.load),
            disk: seen.pods.get(&slot).and_then(|pod| DiskUse::of(seen.claims.get(&slot)?, pod.launcher.as_ref()?)),
            member: Some((slot, state)),
            ..line
        });
    }
    peers.sort_by_key(|peer| peer.address);
    lines.extend(peers.into_iter().map(|peer| line(peer, false, overview)));
    lines.sort_by(|a, b| (&a.datacenter, &a.rack).cmp(&(&b.datacenter, &b.rack)));
    lines
}

fn line(peer: &Peer, is_moving: bool, overview: &Overview) -> NodeLine {
    let holding = overview.holdings.get(&peer.address).cloned().unwrap_or_default();
    let state = match peer.state {
        PeerState::Joining => 'J',
        PeerState::Leaving => 'L',
        _ if is_moving => 'M',
        _ => 'N',
    };
    NodeLine {
        member: None,
        datacenter: peer.datacenter.clone(),
        rack: holding.rack,
        code: Some(format!("{}{state}", if peer.alive { 'U' } else { 'D' })),
        address: Some(peer.address),
        host: Some(peer.host),
        load: holding.load,
        disk: None,
        tokens: holding.tokens,
        owns: overview.ownership.get(&peer.address).copied(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        RackId, Source, Timestamp, Uid,
        ledger::{Change, Join, JoinPhase, Member},
    };

    #[test]
    fn each_node_has_one_line_and_those_that_left_have_none() {
        let (host, address) = (HostId::from_u128, |n: u8| IpAddr::from([10, 0, 0, n]));
        let slot = |ordinal| RackId::new("dc1", "a").slot(ordinal);
        let mut ledger = Ledger::new(Source::new(Uid::new("x"), Timestamp(0), 1), None);
        ledger.members.extend([(slot(0), Member::new(host(1))), (slot(1), Member::new(host(2)))]);
        ledger.change = Some(Change::Join(Join::new(slot(2), JoinPhase::Ticketed)));
        let mut seen = Observation::default();
        seen.pods.entry(slot(2)).or_default().address = Some(address(3));

        let ring = [
            Peer::new(host(1), address(9), PeerState::Normal, false, false),
            Peer::new(host(1), address(1), PeerState::Normal, true, true),
            Peer::new(host(2), address(2), PeerState::Leaving, true, false),
            Peer::new(host(3), address(3), PeerState::Joining, false, true),
            Peer::new(host(4), address(4), PeerState::Left, false, false),
            Peer::new(host(5), address(5), PeerState::Normal, true, true).in_datacenter(Some("external".into())),
        ];
        let overview = Overview { view: Some((slot(0), ring.into_iter().collect())), ..Overview::default() };
        let lines = nodes(Some(&ledger), &seen, &overview);
        let found: Vec<_> =
            lines.iter().map(|line| (line.code.as_deref(), line.host, line.address, line.member.is_some())).collect();
        let expected = [("UN", 1, true), ("DL", 2, true), ("UJ", 3, true), ("UN", 5, false)];
        assert_eq!(found, expected.map(|(code, n, ours)| (Some(code), Some(host(n.into())), Some(address(n)), ours)));
    }
}
