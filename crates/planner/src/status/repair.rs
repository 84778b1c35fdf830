//! How repair is doing, for the status. Nothing is decided from this, and nothing in it changes with the time alone
//! until a range falls due.

use std::{fmt, time::Duration};

use serde::Serialize;

use crate::{
    Goal, Ledger, Observation, Timestamp,
    facts::{Cause, Facts, failure},
    repair::{Freshness, TableSet},
    replication::is_system,
};

/// How routine repair stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub enum RepairState {
    /// The tables have not been read yet.
    Unknown,
    /// No range is due.
    Fresh,
    /// Ranges are due, and are being worked through.
    Repairing,
    /// Ranges are due, and none of them can be repaired now.
    Paused,
    /// Some ranges keep failing.
    Failing,
    /// The spec turns it off.
    Disabled,
    /// Someone else repairs.
    Delegated,
}

impl fmt::Display for RepairState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// How repair is doing. The counts are of the users' tables that have more than one replica.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct RepairReport {
    /// How it stands.
    pub state: RepairState,
    /// The same, for people.
    pub message: String,
    /// The share of the ranges that are not due, rounded down. Each table counts alike.
    pub percent: u32,
    /// The tables of which no range is due.
    pub fresh: usize,
    /// Those that have been repaired in full, and of which some range is due again.
    pub due: usize,
    /// Those of which some range has never been repaired.
    pub never: usize,
    /// Those that are repaired only on request.
    pub excluded: usize,
    /// The table that first uses up seven tenths of its grace, if we are the ones to repair it.
    pub nearest: Option<Deadline>,
}

/// When deleted rows could come back in a table that is not repaired again.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Deadline {
    /// As `keyspace.table`.
    pub table: String,
    /// Its `gc_grace_seconds`.
    pub grace: u32,
    /// When the repair of its oldest range began, unless some range has never had one.
    pub repaired_at: Option<Timestamp>,
    /// A grace after that, or else after the table was first seen.
    pub at: Timestamp,
}

/// Describes how repair is doing.
pub fn repair_report(goal: &Goal, ledger: &Ledger, seen: &Observation) -> Option<RepairReport> {
    let facts = Facts::new(goal, ledger, ledger.cluster.as_ref()?, seen);
    let (ring, now) = (ledger.repairs.partitioner.ring(), seen.now);
    let as_it_is = |set: &TableSet| match seen.keyspaces.as_deref().and_then(|all| all.get(&set.keyspace)) {
        Some(replication) if !set.holds_under(replication) => {
            TableSet { since: set.behind_since(ring), freshness: Freshness::default(), ..set.clone() }
        }
        _ => set.clone(),
    };
    let sets: Vec<_> = facts.regrouped().unwrap_or(&ledger.repairs).sets.iter().map(as_it_is).collect();
    let (routine, users) = (sets.iter().filter(|set| set.routine), sets.iter().filter(|set| !is_system(&set.keyspace)));
    let count =
        |is_it: &dyn Fn(&TableSet) -> bool| users.clone().filter(|set| is_it(set)).map(|set| set.tables.len()).sum();
    let is_new = |set: &TableSet| set.freshness.oldest(ring).is_none();
    let left = |set: &TableSet| {
        let due = set.freshness.stretches(ring).filter(|(_, at)| *at < Some(set.due_before(now)));
        ledger.repairs.partitioner.share(due.map(|(range, _)| range.width()).sum()) * set.tables.len() as f64
    };
    let tables = routine.clone().map(|set| set.tables.len()).sum::<usize>().max(1);
    let percent = 100 - (routine.clone().map(left).sum::<f64>() * 100.0 / tables as f64).ceil().min(100.0) as u32;

    let deadlines = users.clone().filter(|set| set.routine && facts.repairs_unasked()).filter_map(|set| {
        let (grace, since) = (set.grace?, set.behind_since(ring));
        let (table, span) = (format!("{}.{}", set.keyspace, set.tables.first()?), Duration::from_secs(grace.into()));
        let deadline = Deadline { table, grace, repaired_at: set.freshness.oldest(ring), at: since.after(span) };
        Some((since.after(span / 10 * 7), deadline))
    });
    let nearest = deadlines.min_by_key(|(warning, _)| *warning).map(|(_, deadline)| deadline);
    let (state, message) = standing(&facts, routine.clone().any(|set| set.is_due(ring, now)));
    Some(RepairReport {
        state,
        message,
        percent,
        fresh: count(&|set| set.routine && !set.is_due(ring, now)),
        due: count(&|set| set.routine && set.is_due(ring, now) && !is_new(set)),
        never: count(&|set| set.routine && is_new(set)),
        excluded: count(&|set| !set.routine),
        nearest,
    })
}

fn standing(facts: &Facts, is_due: bool) -> (RepairState, String) {
    let repairs = &facts.ledger.repairs;
    let missed = facts.members.iter().find(|known| known.member.missed_until.is_some());
    let failing =
        repairs.setbacks.iter().filter(|one| one.failures > 2 && repairs.set(one.set).is_some_and(|set| set.routine));
    if facts.goal.repair.enabled == Some(false) {
        return (RepairState::Disabled, "spec.repair.enabled is false, so nothing is repaired unasked".to_owned());
    }
    if let Some(who) = facts.other_repairer() {
        return (RepairState::Delegated, who.to_owned());
    }
    match (&facts.seen.layout, facts.layout()) {
        (Some(Err(_)), Err(why)) => return (RepairState::Unknown, why),
        (_, Err(why)) if repairs.hint_window.is_none() => return (RepairState::Unknown, why),
        _ => {}
    }
    if let Some(setback) = failing.max_by_key(|setback| setback.failures) {
        return (RepairState::Failing, failure(repairs, setback));
    }
    let (cause, doing) = match missed {
        Some(known) => (Cause::Missed, format!("repairing what {} has missed", known.slot)),
        None if is_due => (Cause::Routine, "working through the ranges that are due".to_owned()),
        None => return (RepairState::Fresh, "no range is due".to_owned()),
    };
    let may_go_on = facts.is_calm_for_repair() || facts.is_repair_urgent();
    let other_work = || (!may_go_on).then(|| "waiting for other work to end".to_owned());
    let pause = facts.repair_obstacle().or_else(other_work).or_else(|| facts.ranges().ok()?.pause(cause));
    pause.map_or((RepairState::Repairing, doing), |why| (RepairState::Paused, why))
}
