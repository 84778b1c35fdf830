//! Notes for how long the ring goes on without a member, and keeps one out that would bring deleted rows back.

use std::{ops::ControlFlow::Continue, time::Duration};

use ringwright_pod::{Grant, Role};

use super::shared::recreate;
use crate::{
    Ledger,
    facts::{Facts, Known},
    ledger::{Absence, AbsencePhase},
    proposal::{Flow, Need, Propose, act, record, several},
};

/// Cassandra's default, for as long as the nodes have not told theirs.
const HINT_WINDOW: u64 = 3 * 3600;
/// An absence within this is a restart, or the start of an outage of the whole ring.
const BRIEF: Duration = Duration::from_secs(300);

fn set(ledger: &mut Ledger, known: &Known, absence: Option<Absence>) {
    ledger.members.entry(known.slot.clone()).and_modify(|member| member.absence = absence);
}

fn end(facts: &Facts, reason: String, known: &Known, absence: &Absence) -> Flow {
    let (now, mut member) = (facts.seen.now, known.member.clone());
    let window = Duration::from_secs(facts.ledger.repairs.hint_window.unwrap_or(HINT_WINDOW));
    if now >= absence.since.after(window) && facts.repairs_unasked() {
        member.missed_until = Some(now);
        member.away_for = member.away_for.saturating_add(now.0.saturating_sub(absence.since.0));
    }
    // Past the deadline its rows are back, and to hold it at its next restart would mend nothing.
    if is_past_deadline(facts, known) {
        member.away_for = 0;
    }
    member.absence = None;
    record(facts, reason, |ledger| drop(ledger.members.insert(known.slot.clone(), member)))
}

pub fn note(facts: &Facts) -> Flow {
    let now = facts.seen.now;
    let away = facts.members.iter().filter(|known| !known.member.is_held());
    for (known, absence) in away.filter_map(|known| Some((known, known.member.absence.as_ref()?))) {
        if known.is_living() && facts.is_heard(known).unwrap_or(facts.members.len() == 1) {
            return end(facts, format!("its peers hear from {} again", known.slot), known, absence);
        }
        if now < absence.since.after(BRIEF) && (facts.ledger.stopped || !facts.members.iter().any(Known::is_living)) {
            return end(facts, format!("the ring has gone down with {}", known.slot), known, absence);
        }
    }
    if facts.ledger.stopped {
        return Continue(());
    }
    if facts.members.iter().any(|known| known.member.away_for > 0) && !facts.repairs_unasked() {
        return record(facts, "earlier absences no longer count, since their repair is left to others", |ledger| {
            ledger.members.values_mut().for_each(|member| member.away_for = 0);
        });
    }
    let mut unheard: Vec<_> = facts.peers().filter(|peer| peer.owner && !peer.alive).map(|peer| peer.host).collect();
    unheard.sort_unstable();
    let is_new = |known: &&Known| {
        known.member.absence.is_none()
            && unheard.binary_search(&known.host).is_ok()
            && facts.is_heard(known) == Some(false)
    };
    let gone: Vec<_> = facts.members.iter().filter(is_new).collect();
    let Some(first) = gone.first() else { return Continue(()) };
    let absence = Absence { since: now, phase: AbsencePhase::Away };
    // A few views may all be from one side of a partition.
    record(facts, format!("no peer hears from {}", first.slot), |ledger| {
        gone.iter().for_each(|known| set(ledger, known, Some(absence.clone())));
    })
    .needing([Need::Survey])
}

pub fn hold(facts: &Facts) -> Flow {
    let away = facts.members.iter().filter_map(|known| Some((known, known.member.absence.as_ref()?)));
    several(away.map(|(known, Absence { since, phase })| {
        let enter = |phase| move |ledger: &mut Ledger| set(ledger, known, Some(Absence { since: *since, phase }));
        match phase {
            AbsencePhase::Away if is_left_behind(facts, known) => {
                let reason = format!("{} is held: it has been away for nine tenths of gc_grace_seconds", known.slot);
                record(facts, reason, enter(AbsencePhase::Held(known.pod.map(|pod| pod.uid.clone()))))
                    .needing([Need::Survey])
            }
            AbsencePhase::Held(_) if is_needed_after_all(facts, known) => {
                let reason = format!("{} is held no longer, since a local quorum needs it", known.slot);
                record(facts, reason, enter(AbsencePhase::Away))
            }
            AbsencePhase::Held(pod) => stop(facts, known, known.pod.map(|now| &now.uid) == pod.as_ref()),
            AbsencePhase::Away | AbsencePhase::Released => Continue(()),
        }
    }))
}

/// The last tenth is for stopping a member that still runs, before any tombstone that it lacks can be purged.
fn is_past_deadline(facts: &Facts, known: &Known) -> bool {
    let both = known.member.away_since().zip(facts.ledger.repairs.shortest_grace(&known.slot.rack.datacenter));
    both.is_some_and(|(since, (grace, _))| facts.seen.now >= since.after(grace / 10 * 9))
}

fn is_left_behind(facts: &Facts, known: &Known) -> bool {
    is_past_deadline(facts, known)
        && !facts.is_lost(known)
        && !facts.ledger.has_left(known.slot)
        && facts.is_heard(known) == Some(false)
        && facts.is_needed(known, |other| !other.is_up() || other.member.absence.is_some() || facts.is_lost(other))
            == Some(false)
}

fn is_needed_after_all(facts: &Facts, known: &Known) -> bool {
    let is_gone = |other: &Known| {
        let absence = other.member.absence.as_ref();
        facts.is_lost(other)
            || other.member.is_held()
            || absence.is_some_and(|one| facts.seen.now >= one.since.after(BRIEF))
    };
    // With nobody to list the keyspaces, it may have the last copy of what a lost member had.
    let is_last = || facts.others(Some(known.slot)).any(|other| facts.is_lost(other));
    !facts.is_lost(known) && facts.is_needed(known, is_gone).unwrap_or_else(is_last)
}

/// A launcher stops Cassandra once its roster says so.
fn stop(facts: &Facts, known @ Known { slot, .. }: &Known, is_same_pod: bool) -> Flow {
    let Some(pod) = known.pod.filter(|pod| !pod.terminating && pod.address.is_some()) else { return Continue(()) };
    if is_same_pod && (pod.doorless || pod.launcher.is_none()) && !facts.seen.deletion_loses_data(slot) {
        return recreate(facts, format!("{slot} is held, and its launcher cannot be told to stop it"), slot, pod);
    }
    // A change of the pod has the kubelet bring in the roster at once.
    let runs = !pod.is_gated() && matches!(facts.role(pod), Some(Role::Member(_)));
    let nudge = Grant::Hold { after: known.member.absence.as_ref().map(|absence| absence.since) };
    let ticket = facts.ticket(slot, nudge).filter(|_| runs);
    ticket.map_or(Continue(()), |ticket| act(facts, format!("{slot} is held, and has to stop"), ticket))
}
