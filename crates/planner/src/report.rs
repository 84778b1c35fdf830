//! How the cluster is doing, for the status. Nothing is decided from this.

use std::{fmt, net::IpAddr};

use serde::Serialize;

use crate::{
    HostId, Ledger, Observation, Slot, Timestamp,
    decide::trouble,
    degraded::{Degraded, degraded},
    ledger::Change,
    observation::{Mode, PodView},
    replication::has_local_quorum,
    topology::Shape,
};

/// The cluster's health.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Report {
    /// The members, and a node that is joining.
    pub members: Vec<MemberReport>,
    /// Whether every range is sure to have a local quorum.
    pub available: bool,
    /// What is wrong that we did not choose.
    pub degraded: Option<Degraded>,
}

/// One node's health.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct MemberReport {
    /// Its position.
    pub slot: Slot,
    /// Its identity, once it has one.
    pub host: Option<HostId>,
    /// Its last address.
    pub address: Option<IpAddr>,
    /// Its state.
    pub state: MemberState,
    /// When Cassandra last started on it.
    pub started: Option<Timestamp>,
    /// Whether work was sent to it, and has not been seen to end.
    pub working: bool,
    /// Why it is down, if it is.
    pub trouble: Option<String>,
}

/// What a node is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub enum MemberState {
    /// It is not yet allowed to start.
    Pending,
    /// It is being added.
    Joining,
    /// It serves.
    Normal,
    /// It is taking over from a dead member.
    Replacing,
    /// It has been stopped, with the whole cluster.
    Stopped,
    /// We are restarting it.
    Restarting,
    /// It is being removed.
    Leaving,
    /// It does not serve, or does not answer.
    Down,
}

impl fmt::Display for MemberState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

fn serves(pod: Option<&PodView>, host: HostId) -> bool {
    let node = pod.and_then(|pod| pod.node.as_ref());
    node.is_some_and(|node| node.host == Some(host) && node.serving && node.mode != Mode::Decommissioned)
}

/// Describes the cluster's health.
pub fn report(ledger: &Ledger, seen: &Observation) -> Report {
    let mut members = Vec::new();
    let mut down = Shape::default();
    for (slot, member) in &ledger.members {
        let pod = seen.pods.get(slot);
        let up = serves(pod, member.host);
        let state = match up {
            _ if ledger.leaver() == Some(slot) => MemberState::Leaving,
            true => MemberState::Normal,
            false if ledger.stopped => MemberState::Stopped,
            false if ledger.is_restarting(slot) && pod.is_none_or(|pod| pod.problem.is_none()) => {
                MemberState::Restarting
            }
            false => MemberState::Down,
        };
        let gone = state == MemberState::Leaving && matches!(ledger.change, Some(Change::Departure { left: true, .. }));
        if !up && !gone {
            down.add(&slot.rack);
        }
        let (host, address, started) = (Some(member.host), member.address, member.started);
        let working = ledger.attempts.iter().any(|attempt| !attempt.ended && attempt.work.host() == host);
        let unmade = seen.racks.get(&slot.rack).and_then(|rack| rack.problem.clone()).filter(|_| pod.is_none());
        let trouble = (state == MemberState::Down).then(|| unmade.unwrap_or_else(|| trouble(pod)));
        members.push(MemberReport { slot: slot.clone(), host, address, state, started, working, trouble });
    }
    let joiner = match &ledger.change {
        Some(Change::Join { slot, ticketed: true, .. }) => Some((slot, MemberState::Joining)),
        Some(Change::Join { slot, .. }) => Some((slot, MemberState::Pending)),
        _ => None,
    };
    for (slot, state) in joiner.into_iter().chain(ledger.replacement().map(|slot| (slot, MemberState::Replacing))) {
        let pod = seen.pods.get(slot);
        members.push(MemberReport {
            slot: slot.clone(),
            host: pod.and_then(|pod| pod.node.as_ref()?.host),
            address: pod.and_then(|pod| pod.address),
            state,
            started: pod.and_then(|pod| pod.launcher.as_ref()?.started),
            working: false,
            trouble: None,
        });
        members.sort_by(|a, b| a.slot.cmp(&b.slot));
    }

    let shape: Shape = ledger.members.keys().chain(ledger.replacement()).collect();
    ledger.replacement().into_iter().for_each(|slot| down.add(&slot.rack));
    // A node that answers us may still be cut off from its peers, and each coordinator goes by its own view.
    let (mut worst_cases, mut cut_off) = (vec![down.clone()], None);
    for (viewer, ring) in seen.pods.iter().filter_map(|(slot, pod)| Some((slot, pod.ring.as_ref()?))) {
        let dead: Vec<_> =
            ring.peers.iter().filter(|peer| peer.owner && !peer.alive).map(|peer| Some(peer.host)).collect();
        let unheard: Vec<_> = members
            .iter()
            .filter(|member| member.state == MemberState::Normal && dead.contains(&member.host))
            .collect();
        if let Some(first) = unheard.first() {
            cut_off.get_or_insert_with(|| format!("{viewer} does not hear from {}", first.slot));
            let mut down = down.clone();
            unheard.iter().for_each(|member| down.add(&member.slot.rack));
            worst_cases.push(down);
        }
    }
    let quorum = seen
        .keyspaces
        .as_ref()
        .is_some_and(|keyspaces| worst_cases.iter().all(|down| has_local_quorum(keyspaces, &shape, down)));
    let degraded = degraded(ledger, seen, &members, cut_off);
    Report { available: shape.total() > 0 && quorum, members, degraded }
}
