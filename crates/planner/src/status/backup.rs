//! How backups are doing, for the status. Nothing is decided from this.

use std::{cell::LazyCell, fmt};

use serde::Serialize;

use crate::{
    Goal, Ledger, Observation, Timestamp,
    backup::{BackupPhase, Made},
    facts::Facts,
};

/// How backups stand.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub enum BackupState {
    /// The spec names no store.
    NotConfigured,
    /// A backup has begun since the schedule's last time, and is whole.
    Current,
    /// One is due, and cannot begin yet.
    Waiting,
    /// One is being made.
    Running,
    /// The last try has failed. That stands during the next one too.
    Failed,
    /// A restore is under way.
    Restoring,
}

impl fmt::Display for BackupState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// How backups are doing.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct BackupReport {
    /// How they stand.
    pub state: BackupState,
    /// The same, for people.
    pub message: String,
    /// The last good backup in the present store.
    pub last: Option<Made>,
    /// The times that it can be brought to, where the commit log is shipped.
    pub window: Option<Window>,
}

/// The times that can be restored.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Window {
    /// The first, unless none is known to be.
    pub from: Option<Timestamp>,
    /// The last, unless it follows the clock.
    pub to: Option<Timestamp>,
    /// Why it goes no further, for people.
    pub message: String,
}

fn window(facts: &Facts, last: &Made) -> Window {
    let limits = facts.log_limits(last);
    let Some(first) = limits.iter().min_by_key(|limit| limit.at) else {
        return Window { from: last.from, to: None, message: "every node ships its commit log".to_owned() };
    };
    let sequel = if limits.iter().any(|limit| limit.is_final) { "; the next backup goes on from there" } else { "" };
    let from = last.from.filter(|from| Some(*from) <= first.at);
    Window { from, to: from.and(first.at), message: format!("{}{sequel}", first.why) }
}

/// Describes how backups are doing.
pub fn backup_report(goal: &Goal, ledger: &Ledger, seen: &Observation) -> Option<BackupReport> {
    let (cluster, backups) = (ledger.cluster.as_ref()?, &ledger.backups);
    let facts = LazyCell::new(|| Facts::new(goal, ledger, cluster, seen));
    let is_running = backups.running.as_ref().is_some_and(|backup| backup.phase != BackupPhase::Clear);
    let (state, message) = match (&goal.backup, &backups.failed) {
        _ if backups.restore.is_some() => (BackupState::Restoring, facts.store_work()),
        _ if backups.is_owed_restore => {
            (BackupState::Restoring, "the restore begins once every node has joined".to_owned())
        }
        (None, _) => (BackupState::NotConfigured, "this cluster is not backed up; set spec.backup".to_owned()),
        (_, Some(failed)) if is_running => {
            (BackupState::Failed, format!("{}; now {}", failed.error, facts.store_work()))
        }
        (_, Some(failed)) => (BackupState::Failed, failed.error.clone()),
        _ if is_running => (BackupState::Running, facts.store_work()),
        (Some(policy), None) if facts.is_backup_due(policy) => (BackupState::Waiting, facts.store_work()),
        (Some(_), None) => (BackupState::Current, "no backup is due".to_owned()),
    };
    let last =
        backups.last.clone().filter(|last| goal.backup.as_ref().is_some_and(|policy| policy.store == last.store));
    let ships_log = goal.backup.as_ref().is_some_and(|policy| policy.point_in_time);
    let window = last.as_ref().filter(|_| ships_log).map(|last| window(&facts, last));
    Some(BackupReport { state, message, last, window })
}
