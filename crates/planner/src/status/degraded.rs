//! What is wrong with a cluster that nobody chose, for the status. Nothing is decided from this.

use std::time::Duration;

use super::members::{MemberReport, MemberState};
use crate::{
    Ledger, Observation,
    capacity::{full_claim, size},
    ledger::WorkKind,
};

/// After a start, peers may go on knowing a node by its old address for about this long.
const GOSSIP_PATIENCE: Duration = Duration::from_secs(60);

/// The worst thing that is wrong.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Degraded {
    /// Its kind, as the reason of a condition.
    pub reason: &'static str,
    /// Its cause, in one line.
    pub message: String,
    /// Whether the cluster must not be called Ready, although every member may seem to serve.
    pub unready: bool,
}

/// `cut_off` says which member does not hear from which.
pub(crate) fn degraded(
    ledger: &Ledger,
    seen: &Observation,
    members: &[MemberReport],
    cut_off: Option<String>,
) -> Option<Degraded> {
    let verdict = |reason, unready| move |message| Degraded { reason, message, unready };
    (impostor(ledger, seen, members).map(verdict("IdentityConflict", true)))
        .or_else(|| full_volume(ledger, seen).map(verdict("DiskFull", true)))
        .or_else(|| overdue(ledger, seen).map(verdict("AwayTooLong", false)))
        .or_else(|| {
            down(members)
                .or(cut_off.filter(|_| ledger.restarts.is_empty() && ledger.founding.is_none()))
                .map(verdict("MemberDown", false))
        })
        .or_else(|| owed(ledger).map(verdict("RepairOwed", false)))
}

fn impostor(ledger: &Ledger, seen: &Observation, members: &[MemberReport]) -> Option<String> {
    let is_settled = |member: &&MemberReport| {
        member.state == MemberState::Normal && member.started.is_some_and(|at| at.after(GOSSIP_PATIENCE) < seen.now)
    };
    let settled: std::collections::BTreeMap<_, _> =
        members.iter().filter(is_settled).filter_map(|member| Some((member.host?, member))).collect();
    let mut views: Vec<_> = seen.pods.iter().filter_map(|(slot, pod)| Some((slot, pod.ring.as_ref()?))).collect();
    // A node that is starting or joining has yet to hear of the others.
    views.retain(|(slot, ring)| {
        !ring.peers.is_empty() && ledger.members.get(slot).is_some_and(|viewer| settled.contains_key(&viewer.host))
    });
    views.dedup_by(|(_, a), (_, b)| std::sync::Arc::ptr_eq(a, b));
    views.into_iter().find_map(|(viewer, ring)| {
        let mut unseen = settled.clone();
        for peer in &ring.peers {
            let Some(MemberReport { slot, .. }) = settled.get(&peer.host) else { continue };
            if peer.alive && seen.pods.get(slot).and_then(|pod| pod.address) != Some(peer.address) {
                let (host, address) = (peer.host, peer.address);
                return Some(format!(
                    "{viewer} sees host {host} of {slot} at {address}, which is not its pod; stop that node"
                ));
            }
            if peer.owner {
                unseen.remove(&peer.host);
            }
        }
        unseen.values().next().map(|member| format!("{viewer} sees {} own no tokens", member.slot))
    })
}

fn full_volume(ledger: &Ledger, seen: &Observation) -> Option<String> {
    ledger.members.keys().find_map(|slot| {
        let claim = full_claim(seen.claims.get(slot)?, seen.pods.get(slot)?.launcher.as_ref()?)?;
        // With the free bytes in it, the message would change at every look.
        Some(format!(
            "volume `{}` of {slot} is full, with under 5% of its {} free; raise its size in spec.storage, or clear \
             snapshots",
            claim.volume,
            size(claim.capacity?)
        ))
    })
}

/// A member that is past the deadline, and that could not be held.
fn overdue(ledger: &Ledger, seen: &Observation) -> Option<String> {
    let away = ledger.members.iter().filter(|(_, member)| !member.is_held() && !ledger.stopped);
    away.filter_map(|(slot, member)| Some((slot, member.away_since()?))).find_map(|(slot, since)| {
        let (grace, set) = ledger.repairs.shortest_grace(&slot.rack.datacenter)?;
        (seen.now >= since.after(grace)).then(|| {
            format!(
                "{slot} has been away for longer than the gc_grace_seconds of {}, and is not held; if it returns with \
                 its data, deleted rows can come back",
                set.describe()
            )
        })
    })
}

fn down(members: &[MemberReport]) -> Option<String> {
    let mut lost = members.iter().filter(|member| matches!(member.state, MemberState::Down | MemberState::Replacing));
    let (first, more) = (lost.next()?, lost.count());
    let cause = first.trouble.as_deref().unwrap_or("it is being replaced");
    let others = if more > 0 { format!(", and {more} more with it") } else { String::new() };
    Some(format!("{} is down{others}: {cause}", first.slot))
}

/// The roles are repaired after each step of a new cluster's growth, which is no fault until it fails.
fn owed(ledger: &Ledger) -> Option<String> {
    let fails = ledger.pending.attempts().any(|(work, one)| work.kind == WorkKind::RepairRoles && one.error.is_some());
    match ledger.pending.of(WorkKind::Repair).filter(|work| work.scope.is_none()).count() {
        0 => fails.then(|| "a repair of system_auth is owed, and has failed".to_owned()),
        owing => Some(format!("{owing} member(s) owe a repair")),
    }
}
