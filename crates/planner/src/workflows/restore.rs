//! Loads a backup into the running ring, for a task or for a cluster that was founded to be restored.
//!
//! In each [phase](RestorePhase), one member or all of them owe a call. The next begins when none does.

use std::{
    ops::ControlFlow::{Break, Continue},
    sync::Arc,
};

use super::shared::{call_owing, last_failure};
use crate::{
    Ledger, Uid,
    backup::{BackupPhase, Restore, RestorePhase, RestoreRequest},
    facts::{Facts, Known},
    ledger::{Work, WorkKind},
    proposal::{Flow, Need, Outcome, Proposal, Propose, record, wait},
    step::Call,
    task::{Chore, TaskEnd},
};

/// `restoreFrom` counts until the first node may have started. Afterwards, removing it calls the restore off.
pub fn note_request(facts: &Facts) -> Flow {
    let (is_asked, is_owed) = (facts.goal.restore_from.is_some(), facts.ledger.backups.is_owed_restore);
    if facts.held || is_asked == is_owed || (is_asked && facts.ledger.may_hold_data()) {
        return Continue(());
    }
    let reason = if is_asked { "the cluster is to be restored from a backup" } else { "the restore is called off" };
    record(facts, reason, |ledger| ledger.backups.is_owed_restore = is_asked)
}

fn wanted<'a>(facts: &Facts<'a>) -> Option<&'a RestoreRequest> {
    facts.goal.restore_from.as_ref().filter(|_| facts.ledger.backups.is_owed_restore)
}

/// Begins the restore of a new cluster, and keeps that from being Ready until it has ended.
pub fn fill_new_cluster(facts: &Facts) -> Flow {
    match (&facts.ledger.backups.restore, wanted(facts)) {
        (Some(restore), _) if restore.task.is_none() && !facts.held => wait(facts.store_work()),
        (None, Some(wanted)) if !facts.members.is_empty() => begin(facts, None, wanted.clone()),
        _ => Continue(()),
    }
}

/// It needs no lock on the ring, which a repair that is waiting for the restore may hold.
pub fn go_on(facts: &Facts) -> Flow {
    let backups = &facts.ledger.backups;
    let mut tasks = facts.open_tasks().filter_map(|(task, _)| match &task.chore {
        Chore::Restore(request) => Some((task, request)),
        _ => None,
    });
    match &backups.restore {
        Some(restore @ Restore { task: Some(id), .. }) => match tasks.find(|(task, _)| task.id == *id) {
            Some((task, _)) => {
                // Once a table may be empty, only the rest of the restore puts that right.
                let failure = last_failure(facts, WorkKind::Restore, |_| task.retries + 1);
                follow(facts, restore, failure.filter(|_| !restore.discarding && restore.phase <= RestorePhase::Index))
            }
            None => follow(facts, restore, Some("its task was deleted".to_owned())),
        }
        .for_task(id),
        None if !backups.is_owed_restore => tasks.next().map_or(Continue(()), |(task, request)| {
            let mut request = request.clone();
            request.source.cluster.get_or_insert_with(|| facts.cluster.id.clone());
            begin(facts, Some(&task.id), request).for_task(&task.id)
        }),
        Some(restore) if !facts.held => {
            let stands = wanted(facts).is_some_and(|it| restore.request == *it || restore.phase > RestorePhase::Stage);
            follow(facts, restore, (!stands).then(|| "spec.restoreFrom has changed".to_owned()))
        }
        Some(_) | None => Continue(()),
    }
}

fn begin(facts: &Facts, task: Option<&Uid>, request: RestoreRequest) -> Flow {
    if let Some(task) = task.filter(|_| facts.has_foreigners()) {
        let message = "the ring has nodes that someone else runs, whose tables this would change too".to_owned();
        let end = TaskEnd { at: facts.seen.now, succeeded: false, message: message.clone() };
        return record(facts, message, |ledger| ledger.end_task(task, end)).needing([Need::Health(None)]);
    }
    // Its snapshots must not be of tables that are half restored, and its collection could remove what is read.
    if facts.ledger.backups.running.as_ref().is_some_and(|backup| backup.phase != BackupPhase::Clear) {
        return wait(format!("waiting for {}", facts.store_work()));
    }
    if let Some(known) = facts.members.iter().find(|known| known.pod.is_some_and(|pod| pod.lacks_store)) {
        return wait(format!(
            "{} has yet to restart with the spec's store; let the rollout end, and try again",
            known.slot
        ));
    }
    record(facts, "a restore begins", |ledger| {
        let (id, task, phase) = (ledger.backups.next_id(facts.seen.now), task.cloned(), RestorePhase::Find);
        let restore = Restore {
            id,
            task,
            request,
            phase,
            hosts: Vec::new(),
            holders: Vec::new(),
            found: None,
            discarding: false,
            round: None,
            error: None,
        };
        ledger.backups.restore = Some(restore);
        enter(facts, ledger, phase);
    })
    .needing([Need::Health(None)])
}

/// Changes when any member's Cassandra starts.
fn round(facts: &Facts) -> u64 {
    facts
        .members
        .iter()
        .filter_map(|known| known.pod?.launcher.as_ref()?.started)
        .fold(0, |sum, at| sum.wrapping_add(at.0))
}

fn enter(facts: &Facts, ledger: &mut Ledger, phase: RestorePhase) {
    ledger.pending.clear(WorkKind::Restore);
    let Some(restore) = &mut ledger.backups.restore else { return };
    restore.phase = phase;
    restore.hosts = facts.hosts().to_vec();
    restore.discarding |= phase == RestorePhase::Discard;
    restore.round = if phase == RestorePhase::Guard { Some(round(facts)) } else { restore.round };
    if phase == RestorePhase::Create {
        restore.holders.clone_from(&restore.hosts);
    }
    let holder = restore.holders.iter().position(|host| restore.hosts.contains(host));
    let owing = match (phase, holder) {
        (RestorePhase::Find, _) => restore.hosts.get(..1).unwrap_or_default(),
        (RestorePhase::Create | RestorePhase::Discard | RestorePhase::Index | RestorePhase::Tidy, Some(first)) => {
            &restore.holders[first..=first]
        }
        (RestorePhase::Create | RestorePhase::Discard | RestorePhase::Index | RestorePhase::Tidy, None) => {
            restore.error.get_or_insert(
                "every node that had the download has left, so indexes and views may be missing".to_owned(),
            );
            &[]
        }
        _ => &restore.hosts,
    };
    ledger.pending.owe(WorkKind::Restore, owing.iter().copied());
}

/// `objection` is why it is to be given up.
fn follow(facts: &Facts, restore: &Restore, objection: Option<String>) -> Flow {
    let go_to = |reason: String, phase| record(facts, reason, |ledger| enter(facts, ledger, phase));
    let is_running = facts.running().any(|work| work.kind == WorkKind::Restore);
    if let Some(why) = objection.filter(|_| restore.error.is_none()) {
        // The indexes and views that were dropped for the load have to come back.
        let phase = if restore.discarding && restore.phase < RestorePhase::Index {
            RestorePhase::Index
        } else if restore.replays() && !restore.holders.is_empty() && restore.phase <= RestorePhase::Tidy {
            RestorePhase::Tidy
        } else {
            RestorePhase::Release
        };
        // A node cannot be told to stop streaming, and its files must stay until it has.
        if is_running && restore.phase > RestorePhase::Stage {
            return wait(facts.store_work());
        }
        return go_to(format!("the restore is given up: {why}"), phase).recording(|ledger| {
            ledger.backups.restore.iter_mut().for_each(|restore| restore.error = Some(why.clone()))
        });
    }
    let step = || {
        // The shares and the replicas have changed, and a member that has left has taken its debts along.
        if restore.hosts != facts.hosts() && !is_running {
            let is_over = restore.error.is_some() || restore.phase > RestorePhase::Roles;
            let phase = if is_over { restore.phase } else { restore.phase.min(RestorePhase::Stage) };
            return go_to("the ring has changed, so the restore goes back".to_owned(), phase);
        }
        if facts.ledger.pending.has(WorkKind::Restore) {
            call_owing(
                facts,
                WorkKind::Restore,
                format!("restoring: {}", restore.phase.doing()),
                &Call::Restore(Arc::new(restore.clone())),
                |known| known.is_up() && (restore.phase != RestorePhase::Replay || !may_clean_up(facts, known)),
            )?;
            return wait(facts.store_work());
        }
        match next(facts, restore) {
            Some(phase) => go_to("the restore goes on".to_owned(), phase),
            None => finish(facts, restore),
        }
    };
    if !facts.is_steady() {
        return wait("the restore waits for a topology change or a restart to end");
    }
    // Only a step needs every member's view, and a download or a load is looked at for hours.
    match step() {
        waiting @ Break(Proposal { outcome: Outcome::Wait(_), .. }) if is_running => waiting,
        step => step.needing([Need::Health(None)]),
    }
}

/// A cleanup would take out of the staging tables what the node does not own. None begins beside a restore's call.
fn may_clean_up(facts: &Facts, known: &Known) -> bool {
    let is_own = |work: &Work| matches!(work.kind, WorkKind::Cleanup | WorkKind::Task) && work.host == Some(known.host);
    facts.running().any(is_own) || known.node.is_some_and(|node| node.cleaning)
}

fn next(facts: &Facts, restore: &Restore) -> Option<RestorePhase> {
    let has_tables = restore.found.as_ref().is_some_and(|found| !found.existing.is_empty());
    Some(match restore.phase {
        RestorePhase::Find if restore.found.is_none() => RestorePhase::Find,
        RestorePhase::Find => RestorePhase::Stage,
        RestorePhase::Stage => RestorePhase::Create,
        RestorePhase::Create if restore.replays() => RestorePhase::Replay,
        RestorePhase::Create | RestorePhase::Replay if has_tables && restore.round.is_none() => RestorePhase::Preserve,
        RestorePhase::Preserve => RestorePhase::Discard,
        RestorePhase::Create | RestorePhase::Replay | RestorePhase::Discard => RestorePhase::Guard,
        // A node that has restarted may have purged tombstones, and loading everything again brings them back.
        RestorePhase::Guard | RestorePhase::Load | RestorePhase::Roles if restore.round != Some(round(facts)) => {
            RestorePhase::Guard
        }
        RestorePhase::Guard => RestorePhase::Load,
        RestorePhase::Load if restore.request.selection.roles => RestorePhase::Roles,
        RestorePhase::Load | RestorePhase::Roles => RestorePhase::Index,
        RestorePhase::Index if restore.replays() => RestorePhase::Tidy,
        RestorePhase::Index | RestorePhase::Tidy => RestorePhase::Release,
        RestorePhase::Release => return None,
    })
}

fn finish(facts: &Facts, restore: &Restore) -> Flow {
    let source = restore.source().unwrap_or_default();
    let kept = restore
        .discarding
        .then(|| format!("; the earlier rows are in the snapshots named before-restore-{}-*", restore.id));
    let message =
        restore.error.clone().unwrap_or_else(|| format!("{source} has been restored")) + &kept.unwrap_or_default();
    record(facts, message.clone(), |ledger| {
        ledger.backups.restore = None;
        match &restore.task {
            Some(task) => {
                ledger.end_task(task, TaskEnd { at: facts.seen.now, succeeded: restore.error.is_none(), message })
            }
            None => ledger.backups.is_owed_restore &= restore.error.is_some(),
        }
    })
}
