//! Backs the cluster up, when the schedule or a task asks for that. It runs beside all other work.
//!
//! In each [phase](BackupPhase), one member or all of them owe a call. The next begins when none does.

use std::{ops::ControlFlow::Continue, sync::Arc};

use super::shared::{call_owing, last_failure};
use crate::{
    BackupName, Ledger,
    backup::{Backup, BackupPhase, BackupPolicy, Failed, Made},
    capacity::is_short_for_repair,
    facts::{Facts, Known, NO_STORE},
    ledger::WorkKind,
    proposal::{Flow, Propose, record},
    step::Call,
    task::TaskEnd,
};

/// With the pauses between them, these outlast a quarter of an hour's trouble with the store.
const TRIES: u32 = 11;
const LONGEST_ABSENCE: std::time::Duration = std::time::Duration::from_secs(3600);

pub fn go_on(facts: &Facts) -> Flow {
    end_tasks(facts)?;
    match (&facts.ledger.backups.running, &facts.goal.backup) {
        (Some(backup), policy) => follow(facts, backup, policy.as_ref()),
        (None, Some(policy)) => begin(facts, policy),
        (None, None) => Continue(()),
    }
    .in_the_background()
}

/// A task is met by any backup that began after it did.
fn end_tasks(facts: &Facts) -> Flow {
    let backups = &facts.ledger.backups;
    for (task, run) in facts.backup_tasks() {
        let made = backups.last.as_ref().filter(|last| last.began >= run.began);
        let failed = backups.failed.as_ref().filter(|failed| failed.began >= run.began);
        let message = match (made, failed, &facts.goal.backup) {
            (Some(made), ..) => format!("backup {} is whole", made.id),
            (None, Some(failed), _) => failed.error.clone(),
            (None, None, None) => NO_STORE.to_owned(),
            (None, None, Some(_)) => continue,
        };
        let (reason, succeeded) = (format!("task {} has ended: {message}", task.name), made.is_some());
        let end = TaskEnd { at: facts.seen.now, succeeded, message };
        return record(facts, reason, |ledger| ledger.end_task(&task.id, end)).for_task(&task.id);
    }
    Continue(())
}

fn begin(facts: &Facts, policy: &BackupPolicy) -> Flow {
    // A cluster that is being built has nothing to lose yet, and its first backup should be of all its nodes.
    let is_being_built = facts.ledger.backups.last.is_none()
        && facts.sizes.next_gain(&facts.target).is_some()
        && facts.backup_tasks().next().is_none()
        && facts.seen.keyspaces.as_deref().is_none_or(|all| crate::replication::user_keyspaces(all).next().is_none());
    if !facts.is_backup_due(policy) || is_being_built || facts.backup_obstacle().is_some() {
        return Continue(());
    }
    record(facts, "a backup begins", |ledger| {
        let began = facts.seen.now;
        let name = BackupName { cluster: facts.cluster.id.clone(), id: ledger.backups.next_id(began) };
        let (hosts, keep_from, store) = (facts.hosts().to_vec(), began.before(policy.retention), policy.store.clone());
        let (phase, ships_log, after) =
            (BackupPhase::Snapshot, policy.point_in_time, ledger.backups.last.as_ref().map(|last| last.id));
        ledger.backups.running =
            Some(Backup { name, began, phase, hosts, keep_from, ships_log, after, described: began, store, bytes: 0 });
        enter(facts, ledger, BackupPhase::Snapshot);
    })
}

fn enter(facts: &Facts, ledger: &mut Ledger, phase: BackupPhase) {
    ledger.pending.clear(WorkKind::Backup);
    let Some(backup) = &mut ledger.backups.running else { return };
    backup.phase = phase;
    if phase == BackupPhase::Upload {
        backup.described = facts.seen.now;
    }
    let own = facts.members.iter().filter(|known| backup.hosts.binary_search(&known.host).is_ok());
    let owing: Vec<_> = match phase {
        BackupPhase::Snapshot | BackupPhase::Upload | BackupPhase::Clear => own.collect(),
        BackupPhase::Describe | BackupPhase::Commit | BackupPhase::Collect => {
            own.min_by_key(|known| !known.is_up()).into_iter().collect()
        }
    };
    ledger.pending.owe(WorkKind::Backup, owing.iter().map(|known| known.host));
}

fn follow(facts: &Facts, backup: &Backup, policy: Option<&BackupPolicy>) -> Flow {
    let (id, phase, is_owed) = (backup.name.id, backup.phase, facts.ledger.pending.has(WorkKind::Backup));
    let finish = |ledger: &mut Ledger| {
        ledger.pending.clear(WorkKind::Backup);
        ledger.backups.running = None;
    };
    let give_up = |reason: String| {
        let is_over = matches!(phase, BackupPhase::Collect | BackupPhase::Clear);
        record(facts, reason, |ledger| if is_over { finish(ledger) } else { enter(facts, ledger, BackupPhase::Clear) })
    };
    // A member that has left takes its debts along, so an empty queue proves something only while all are there.
    let has_lost_one = backup.hosts.iter().any(|host| facts.hosts().binary_search(host).is_err());
    let has_moved =
        phase == BackupPhase::Snapshot && (backup.hosts != facts.hosts() || (is_owed && !facts.is_steady()));
    if phase <= BackupPhase::Commit && (has_lost_one || has_moved) {
        return give_up(format!("backup {id} starts over, since the ring has changed"));
    }
    if phase != BackupPhase::Clear
        && policy.is_none_or(|policy| (&policy.store, policy.point_in_time) != (&backup.store, backup.ships_log))
    {
        return give_up(format!("backup {id} is given up, since spec.backup has changed"));
    }
    if let Some(error) = failure(facts, backup) {
        let error = match phase {
            BackupPhase::Clear => return give_up(format!("a snapshot of backup {id} is left to expire: {error}")),
            BackupPhase::Collect => format!("backup {id} is whole, but the removal of old ones failed {error}"),
            _ => format!("backup {id} failed {error}"),
        };
        let failed = Failed {
            began: backup.began,
            at: facts.seen.now,
            error: error.clone(),
            generation: facts.goal.source.generation,
        };
        return give_up(error).recording(|ledger| ledger.backups.failed = Some(failed));
    }
    if is_owed {
        // Clearing a snapshot may be what lets a node with a full disk serve again.
        let is_able = |known: &Known| known.is_up() || (phase == BackupPhase::Clear && known.node.is_some());
        return call_owing(
            facts,
            WorkKind::Backup,
            format!("backing up: {}", phase.doing()),
            &Call::Backup(Arc::new(backup.clone())),
            is_able,
        );
    }
    let next = match phase {
        BackupPhase::Snapshot => BackupPhase::Describe,
        BackupPhase::Describe => BackupPhase::Upload,
        BackupPhase::Upload => BackupPhase::Commit,
        BackupPhase::Commit => {
            let (from, hosts) = (backup.ships_log.then_some(backup.described), backup.hosts.clone());
            let made = Made { id, began: backup.began, bytes: backup.bytes, from, hosts, store: backup.store.clone() };
            return record(facts, format!("backup {id} is whole"), |ledger| {
                (ledger.backups.last, ledger.backups.failed) = (Some(made), None);
                enter(facts, ledger, BackupPhase::Collect);
            });
        }
        BackupPhase::Collect | BackupPhase::Clear => return record(facts, format!("backup {id} has ended"), finish),
    };
    record(facts, format!("backup {id} goes on"), |ledger| enter(facts, ledger, next))
}

/// Why the backup is to be given up. Its snapshots keep old files on the disks, so it must not wait for ever.
fn failure(facts: &Facts, backup: &Backup) -> Option<String> {
    let asked =
        facts.backup_tasks().filter(|(_, run)| run.began <= backup.began).map(|(task, _)| task.retries + 1).max();
    let is_short = |known: &Known| {
        facts.launcher(known.slot).is_some_and(|(_, launcher)| is_short_for_repair(known.claims, launcher))
    };
    let tries =
        |known: &Known| if is_short(known) && backup.phase < BackupPhase::Commit { 1 } else { asked.unwrap_or(TRIES) };
    let away = facts.owing(WorkKind::Backup).map(|(known, _)| known).find(|known| {
        let since = known.member.absence.as_ref().map(|absence| absence.since);
        since.is_some_and(|since| facts.seen.now > since.after(LONGEST_ABSENCE))
    });
    last_failure(facts, WorkKind::Backup, tries)
        .or_else(|| away.map(|known| format!("on {}: it has been down for an hour", known.slot)))
}
