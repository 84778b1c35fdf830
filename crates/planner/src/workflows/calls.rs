//! Moves the results of node calls from this process's memory into the ledger. A result that is lost is run again.

use std::ops::ControlFlow::Continue;

use super::shared::shortened;
use crate::{
    Ledger, Name, Uid,
    backup::{BackupPhase, Backups, CallReport, RestorePhase},
    facts::Facts,
    ledger::{Attempt, Work, WorkKind},
    observation::CallState,
    proposal::{Flow, Propose, record},
    task::TaskNode,
};

pub fn note_results(facts: &Facts) -> Flow {
    let open = facts.ledger.pending.attempts().filter(|(work, attempt)| !attempt.ended && !work.kind.is_segments());
    let news: Vec<_> = open.filter_map(|(work, attempt)| Some((work, attempt, news(facts, work, attempt)?))).collect();
    let Some((first, _, reason)) = news.first() else { return Continue(()) };
    // All nodes answer a snapshot at once, and one write serves for them all.
    let alike = news.iter().filter(|(work, ..)| (work.kind, &work.scope) == (first.kind, &first.scope));
    let step = record(facts, reason, |ledger| alike.for_each(|(work, attempt, _)| note(facts, ledger, work, attempt)));
    match task_of(facts.ledger, first) {
        Some(task) => step.for_task(task),
        None if first.kind.is_aside() && first.kind != WorkKind::Task => step.in_the_background(),
        None => step,
    }
}

fn task_of<'l>(ledger: &'l Ledger, work: &Work) -> Option<&'l Uid> {
    let restores = ledger.backups.restore.as_ref().and_then(|restore| restore.task.as_ref());
    let mut tasks = ledger.tasks.iter().map(|run| &run.id);
    let asked = tasks.find(|id| work.kind == WorkKind::Task && work.scope == Some(Name::from(*id)));
    asked.or(restores.filter(|_| work.kind == WorkKind::Restore))
}

/// What there is to record of a call.
fn news(facts: &Facts, work: &Work, attempt: &Attempt) -> Option<String> {
    let what = || facts.describe(work);
    match facts.seen.calls.get(&attempt.call)? {
        CallState::Running => None,
        CallState::Following(job) => {
            let is_new = work.kind == WorkKind::Task && attempt.job.as_ref().is_none_or(|(known, _)| known != job);
            facts
                .launcher(facts.member(work.host?)?.slot)
                .filter(|_| is_new)
                .map(|_| format!("{} is job {job}", what()))
        }
        // Only the ring can say that a node has left.
        CallState::Succeeded => {
            let is_rings =
                matches!(work.kind, WorkKind::Decommission | WorkKind::RemoveNode | WorkKind::ForceRemoveNode);
            (!is_rings).then(|| format!("{} is done", what()))
        }
        CallState::Failed(error) => Some(format!("{} failed: {}", what(), shortened(error))),
    }
}

fn note(facts: &Facts, ledger: &mut Ledger, work: &Work, attempt: &Attempt) {
    match facts.seen.calls.get(&attempt.call) {
        None | Some(CallState::Running) => {}
        Some(CallState::Following(job)) => {
            let launcher = work.host.and_then(|host| facts.launcher(facts.member(host)?.slot));
            let job = launcher.map(|(_, launcher)| (job.clone(), launcher.run.clone()));
            ledger.pending.set_attempt(work.clone(), Attempt { job, ..attempt.clone() });
        }
        Some(CallState::Succeeded) => {
            ledger.pending.remove(work);
            ledger.logins.secured |= work.kind == WorkKind::SecureLogins;
            facts
                .seen
                .reports
                .get(&attempt.call)
                .into_iter()
                .for_each(|report| note_report(&mut ledger.backups, work.kind, report));
            task_node(ledger, work).into_iter().for_each(|node| (node.done, node.failures) = (node.done + 1, 0));
        }
        Some(CallState::Failed(error)) => {
            let error = Some(shortened(error));
            if let Some(node) = task_node(ledger, work) {
                (node.failures, node.error) = (node.failures + 1, error.clone());
            }
            ledger
                .pending
                .set_attempt(work.clone(), Attempt { at: facts.seen.now, ended: true, error, ..attempt.clone() });
        }
    }
}

fn task_node<'l>(ledger: &'l mut Ledger, work: &Work) -> Option<&'l mut TaskNode> {
    let run =
        ledger.tasks.iter_mut().find(|run| work.kind == WorkKind::Task && work.scope == Some(Name::from(&run.id)))?;
    run.nodes.iter_mut().find(|node| Some(node.host) == work.host)
}

/// Takes in the report of a call that has succeeded.
fn note_report(backups: &mut Backups, kind: WorkKind, report: &CallReport) {
    match (kind, &mut backups.running, &mut backups.restore) {
        (WorkKind::Backup, Some(backup), _) if backup.phase == BackupPhase::Upload => {
            backup.bytes += report.progress.total
        }
        (WorkKind::Restore, _, Some(restore)) if restore.phase == RestorePhase::Find => {
            restore.found.clone_from(&report.found)
        }
        _ => {}
    }
}
