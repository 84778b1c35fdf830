//! Repairs what changes have left owing, then what members have missed, and then every range once in a cycle.

mod outcomes;

use std::ops::ControlFlow::Continue;

pub use self::outcomes::follow_segments;
use super::segments::{self, needs_of_a_whole_repair, ranges};
use crate::{
    BlockReason, Milestone,
    declared::ReplicationPhase,
    facts::{Cause, Facts, PATIENCE, failure},
    ledger::WorkKind,
    operation::OperationKind,
    proposal::{Flow, Propose, halt, record, wait},
    repair::TableSet,
    task::Chore,
};

pub fn follow_tables(facts: &Facts) -> Flow {
    // The tables are not read while the ring changes, and a replica that goes and comes back meanwhile is a new one.
    let lowered = |set: &TableSet| {
        let now = facts.seen.keyspaces.as_deref()?.get(&set.keyspace)?;
        (*now != set.replication && set.holds_under(now)).then(|| now.clone())
    };
    if let Some(set) = facts.ledger.repairs.sets.iter().find(|set| lowered(set).is_some()) {
        return record(facts, format!("{} has fewer replicas", set.keyspace), |ledger| {
            for set in &mut ledger.repairs.sets {
                set.replication = lowered(set).unwrap_or_else(|| set.replication.clone());
            }
        })
        .in_the_background();
    }
    let Some(next) = facts.regrouped() else { return Continue(()) };
    record(facts, "recording the tables to repair", |ledger| ledger.repairs = next.clone()).in_the_background()
}

pub fn pay_debts(facts: &Facts) -> Flow {
    // The debt stays, and the cluster Degraded, until there is a backend that can pay it.
    let can_repair = || !facts.is_mixed() && !facts.goal.unsupported.contains(&OperationKind::Repair);
    if !facts.ledger.pending.has(WorkKind::Repair) || !can_repair() {
        return Continue(());
    }
    pay(facts).needing(needs_of_a_whole_repair(facts))
}

fn pay(facts: &Facts) -> Flow {
    let owed = facts.ledger.pending.of(WorkKind::Repair);
    let reason =
        match owed.clone().find_map(|work| work.scope.as_ref()).filter(|_| owed.clone().all(|one| one.scope.is_some()))
        {
            Some(keyspace)
                if facts.ledger.replication.as_ref().is_some_and(|it| it.phase == ReplicationPhase::Preparing) =>
            {
                format!("repairing {keyspace}, before its replication changes")
            }
            Some(keyspace) => format!("repairing {keyspace}, since it has new replicas"),
            None => "repairing, since a member was given up without handing over its data".to_owned(),
        };
    if facts.ledger.repairs.owed_since.is_none() {
        let owing = facts.members.iter().filter(|known| owed.clone().any(|work| work.host == Some(known.host)));
        return record(facts, reason, |ledger| ledger.repairs.owed_since = Some(facts.seen.now))
            .named(Milestone::Repair, owing.map(|known| known.slot));
    }
    let ranges = ranges(facts)?;
    if ranges.all_wanted(Cause::Owed).next().is_none() {
        return record(facts, "the repairs that were owed are done", |ledger| {
            ledger.pending.clear(WorkKind::Repair);
            ledger.repairs.owed_since = None;
        });
    }
    facts.repair_obstacle().map_or(Continue(()), wait)?;
    segments::start(&ranges, Cause::Owed)?;
    let mut setbacks = ranges.all_wanted(Cause::Owed).filter_map(|piece| piece.setback);
    match (setbacks.find(|setback| setback.failures >= PATIENCE), ranges.pause(Cause::Owed)) {
        (Some(setback), _) => {
            let failure = failure(&facts.ledger.repairs, setback);
            halt(
                BlockReason::OperationFailing,
                format!("{failure}; it is tried again, and goes on once that is put right"),
            )
        }
        (None, Some(why)) => wait(format!("{reason}: paused, since {why}")),
        (None, None) => wait(format!("{reason}: {}% of all ranges left", ranges.percent_left(Cause::Owed))),
    }
}

pub fn keep_fresh(facts: &Facts) -> Flow {
    if facts.is_calm_for_repair() { repair_unasked(facts) } else { Continue(()) }
}

/// Cleanups or a heavy task can take longer than a grace.
pub fn catch_up(facts: &Facts) -> Flow {
    // It would take the replicas that those are waiting for.
    let tasks = facts.open_tasks().filter(|(task, _)| task.chore == Chore::Repair);
    let owed = facts.ledger.repairs.owed_since.map(|_| Cause::Owed);
    let mut asked = tasks.map(|(task, run)| Cause::Task(task, run)).chain(owed);
    if !facts.is_repair_urgent() || asked.any(|cause| !facts.is_hindered(cause)) {
        return Continue(());
    }
    repair_unasked(facts)
}

fn repair_unasked(facts: &Facts) -> Flow {
    let repairs = &facts.ledger.repairs;
    let has_missed = facts.members.iter().any(|known| known.member.missed_until.is_some());
    if !facts.repairs_unasked() || !facts.ledger.wants_repair(facts.seen.now) {
        return Continue(());
    }
    let Some(ranges) = facts.ranges().ok().filter(|_| facts.repair_obstacle().is_none()) else { return Continue(()) };
    if has_missed && ranges.all_wanted(Cause::Missed).next().is_none() {
        return record(facts, "what members had missed has been repaired", |ledger| {
            ledger.members.values_mut().for_each(|member| (member.missed_until, member.away_for) = (None, 0));
        })
        .in_the_background();
    }
    if has_missed {
        segments::start(&ranges, Cause::Missed).in_the_background()?;
        // Routine segments would take its replicas away. Those that cannot run hold up nothing.
        if !repairs.segments.is_empty() && ranges.pause(Cause::Missed).is_none() && repairs.setbacks.is_empty() {
            return Continue(());
        }
    }
    segments::start(&ranges, Cause::Routine).in_the_background()
}
