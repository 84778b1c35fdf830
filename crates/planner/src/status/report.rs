//! How the cluster is doing, for the status. Nothing is decided from this.

use super::{
    degraded::{Degraded, degraded},
    members::{MemberReport, MemberState},
};
use crate::{
    HostId, Ledger, Observation, RackSizes,
    ledger::{JoinPhase, WorkKind},
    observation::{Mode, PodView, trouble},
    replication::has_local_quorum,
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

fn serves(pod: Option<&PodView>, host: HostId) -> bool {
    let node = pod.and_then(|pod| pod.node.as_ref());
    node.is_some_and(|node| node.host == Some(host) && node.serving && node.mode != Mode::Decommissioned)
}

/// Describes the cluster's health.
pub fn report(ledger: &Ledger, seen: &Observation) -> Report {
    let mut members = Vec::new();
    let mut down = RackSizes::default();
    let at_work: Vec<_> = ledger
        .pending
        .attempts()
        .filter(|(work, one)| !one.ended && !work.kind.is_segments() && work.kind != WorkKind::Backup)
        .map(|(work, _)| work.host)
        .collect();
    for (slot, member) in &ledger.members {
        let pod = seen.pods.get(slot);
        let up = serves(pod, member.host);
        let state = match up {
            _ if ledger.leaver() == Some(slot) => MemberState::Leaving,
            true => MemberState::Normal,
            false if ledger.stopped => MemberState::Stopped,
            false if ledger.founding.is_some() => MemberState::Joining,
            false if ledger.is_restarting(slot) && pod.is_none_or(|pod| pod.problem.is_none()) => {
                MemberState::Restarting
            }
            false => MemberState::Down,
        };
        let gone = ledger.has_left(slot);
        if !up && !gone {
            down.add(&slot.rack);
        }
        let (host, address, started) = (Some(member.host), member.address, member.started);
        let working = at_work.contains(&host);
        let unmade = seen.racks.get(&slot.rack).and_then(|rack| rack.problem.clone()).filter(|_| pod.is_none());
        let trouble = (state == MemberState::Down).then(|| unmade.unwrap_or_else(|| trouble(pod)));
        members.push(MemberReport { slot: slot.clone(), host, address, state, started, working, trouble });
    }
    let joiner = ledger.join().and_then(|join| match join.phase {
        JoinPhase::Recorded => Some((&join.slot, MemberState::Pending)),
        JoinPhase::Ticketed => Some((&join.slot, MemberState::Joining)),
        JoinPhase::Abandoned => None,
    });
    let founders = ledger.founding_slots().iter().map(|slot| (slot, MemberState::Pending));
    for (slot, state) in
        founders.chain(joiner).chain(ledger.replacement_slots().map(|slot| (slot, MemberState::Replacing)))
    {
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

    let sizes = ledger.rack_sizes();
    ledger.replacement_slots().for_each(|slot| down.add(&slot.rack));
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
    let quorum = seen.keyspaces.as_ref().is_some_and(|keyspaces| {
        worst_cases.iter().all(|down| has_local_quorum(keyspaces, ledger.has_passwords(), &sizes, down))
    });
    let degraded = degraded(ledger, seen, &members, cut_off);
    Report { available: sizes.total() > 0 && quorum, members, degraded }
}
