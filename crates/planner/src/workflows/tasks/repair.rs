//! The task `repair`. It is done when no range of its nodes is older in the record than the task.

use std::{collections::BTreeSet, ops::ControlFlow::Continue};

use crate::{
    HostId,
    facts::{Cause, Facts, Piece, Ranges, failure},
    proposal::{Flow, Propose, record, wait},
    task::{Task, TaskRun},
    workflows::segments::{self, is_spent, needs_of_a_whole_repair, ranges},
};

/// The rest would most likely fail too.
const MOST_FAILED_RANGES: usize = 10;

pub fn go_on(facts: &Facts, task: &Task, run: &TaskRun) -> Flow {
    let send = || {
        let (ranges, cause) = (ranges(facts)?, Cause::Task(task, run));
        facts.repair_obstacle().map_or(Continue(()), wait)?;
        segments::start(&ranges, cause)?;
        match (ranges.pause(cause), ranges.all_wanted(cause).find_map(|piece| piece.setback)) {
            (Some(why), _) => wait(format!("paused, since {why}")),
            (None, Some(setback)) => wait(format!("{}; it is tried again", failure(&facts.ledger.repairs, setback))),
            (None, None) => wait(format!("running, with {}% of all ranges left", ranges.percent_left(cause))),
        }
    };
    send().needing(needs_of_a_whole_repair(facts))
}

fn hosts<'p>(ranges: &Ranges, pieces: impl Iterator<Item = &'p Piece<'p>>) -> BTreeSet<HostId> {
    let positions: BTreeSet<_> = pieces.flat_map(|piece| piece.replicas).collect();
    positions.into_iter().map(|at| ranges.host(*at)).collect()
}

/// Brings the task's nodes up to date. Once it has ended, this returns whether it has succeeded, and a message.
pub fn note(facts: &Facts, task: &Task, run: &TaskRun, index: usize) -> Flow<Option<(bool, String)>> {
    // While a member is being given up, its ranges are nobody's.
    let Some(ranges) = facts.ranges().ok().filter(|_| facts.ledger.dead_member.is_none()) else {
        return Continue(None);
    };
    let (cause, repairs, now) = (Cause::Task(task, run), &facts.ledger.repairs, Some(facts.seen.now));
    let has_failed = |piece: &Piece| piece.setback.is_some_and(|setback| is_spent(cause, setback));
    let (failed, mut open): (Vec<_>, Vec<_>) = ranges.all_wanted(cause).partition(has_failed);
    open.retain(|_| failed.len() < MOST_FAILED_RANGES);
    let (unfinished, failing) = (hosts(&ranges, open.iter()), hosts(&ranges, failed.iter()));
    let error = failed.iter().find_map(|piece| piece.setback).map(|setback| failure(repairs, setback));

    let mut nodes = run.nodes.clone();
    nodes.retain(|node| node.ended.is_some() || facts.hosts().binary_search(&node.host).is_ok());
    let is_at_work = |host| repairs.segments.iter().any(|one| one.began >= run.began && one.replicas.contains(&host));
    for node in nodes.iter_mut().filter(|node| node.ended.is_none()) {
        if !unfinished.contains(&node.host) {
            (node.ended, node.error) = (now, error.clone().filter(|_| failing.contains(&node.host)));
        }
        node.began = node.began.or(node.ended).or(now.filter(|_| is_at_work(node.host)));
    }
    if nodes != run.nodes {
        return record(facts, format!("task {} has come further", task.name), |ledger| {
            ledger.tasks[index].nodes = nodes
        });
    }
    Continue(open.is_empty().then(|| match error {
        None => (true, format!("done on {} node(s)", nodes.len())),
        Some(error) => (false, format!("{} range(s) were not repaired; {error}", failed.len())),
    }))
}
