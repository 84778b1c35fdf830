//! How a backup or a restore stands.

use std::time::Duration;

use super::{Facts, Known};
use crate::{
    backup::{BackupPolicy, Made},
    capacity::size,
    ledger::{Attempt, WorkKind},
    observation::trouble,
    task::{Chore, Task, TaskRun},
};

pub(crate) const NO_STORE: &str = "the cluster has no store for backups; set spec.backup";
/// After a backup has failed or its commit log has ended, the next one that nobody asks for waits this long.
const PAUSE: Duration = Duration::from_secs(900);
/// One change of the schema is often followed by more.
const SETTLING: Duration = Duration::from_secs(60);

impl<'a> Facts<'a> {
    pub fn backup_tasks(&self) -> impl Iterator<Item = (&'a Task, &'a TaskRun)> {
        self.open_tasks().filter(|(task, _)| task.chore == Chore::Backup)
    }

    pub fn is_backup_due(&self, policy: &BackupPolicy) -> bool {
        let backups = &self.ledger.backups;
        let is_outrun = |last: &Made| {
            let mut limits = self.log_limits(last).into_iter();
            limits.any(|limit| limit.is_final && limit.at.is_none_or(|at| at.after(SETTLING) <= self.seen.now))
        };
        let is_met = backups.last.as_ref().is_some_and(|last| {
            let is_renewed = policy.point_in_time && last.began.after(PAUSE) <= self.seen.now && is_outrun(last);
            last.store == policy.store && last.began >= policy.due_at && !is_renewed
        });
        let rests = backups.failed.as_ref().is_some_and(|failed| {
            failed.generation == self.goal.source.generation && self.seen.now < failed.at.after(PAUSE)
        });
        (!is_met && !rests) || self.backup_tasks().next().is_some()
    }

    /// Why the members cannot take the snapshots of a backup now.
    pub fn backup_obstacle(&self) -> Option<String> {
        let (backups, lacks_store) =
            (&self.ledger.backups, |known: &&Known| known.pod.is_some_and(|pod| pod.lacks_store));
        if self.ledger.stopped {
            Some("the cluster is stopped".to_owned())
        } else if backups.restore.is_some() || backups.is_owed_restore {
            Some("waiting for the restore to end".to_owned())
        } else if self.members.is_empty() || !self.is_steady() {
            Some("waiting for a topology change or a restart to end".to_owned())
        } else if let Some(known) = self.members.iter().find(|known| !known.is_up()) {
            Some(format!("a backup needs every member, and {} is down: {}", known.slot, trouble(known.pod)))
        } else {
            self.members
                .iter()
                .find(lacks_store)
                .map(|known| format!("waiting for {} to restart with spec.backup", known.slot))
        }
    }

    /// The members that owe a call of this kind, each with its latest try.
    pub fn owing(&self, kind: WorkKind) -> impl Iterator<Item = (&Known<'a>, Option<&'a Attempt>)> + Clone {
        let pending = &self.ledger.pending;
        let members = if pending.has(kind) { &self.members[..] } else { &[] };
        let owing = members.iter().filter(move |known| pending.contains(&kind.on(known.host)));
        owing.map(move |known| (known, pending.attempt(&kind.on(known.host))))
    }

    /// What is being done for a backup or a restore, for people.
    pub fn store_work(&self) -> String {
        let (backups, waiting) =
            (&self.ledger.backups, || self.backup_obstacle().unwrap_or_else(|| "about to begin".to_owned()));
        let (kind, what, done_before) = match (&backups.restore, &backups.running) {
            (Some(restore), _) => {
                let doing = restore.phase.doing();
                let of = restore.source().map(|source| format!(" {source}")).unwrap_or_default();
                (WorkKind::Restore, format!("restoring{of}: {doing}"), 0)
            }
            (None, Some(backup)) => {
                let doing = backup.phase.doing();
                (WorkKind::Backup, format!("backup {}: {doing}", backup.name.id), backup.bytes)
            }
            (None, None) => return waiting(),
        };
        let reports = self.owing(kind).filter_map(|(_, attempt)| self.seen.reports.get(&attempt?.call));
        let progress: Vec<_> = reports.map(|report| report.progress).filter(|one| one.total > 0).collect();
        let (done, total) =
            progress.iter().fold((done_before, done_before), |sum, one| (sum.0 + one.done, sum.1 + one.total));
        let left =
            progress.iter().filter_map(|one| one.seconds_left).max().map(|time| format!(", about {time} s left"));
        let bytes =
            (!progress.is_empty()).then(|| format!(", {} of {}{}", size(done), size(total), left.unwrap_or_default()));
        let setback = self.owing(kind).find_map(|(known, attempt)| match attempt.and_then(|one| one.error.as_ref()) {
            _ if !known.is_up() => Some(format!("; {} is down", known.slot)),
            error => Some(format!("; a try on {} has failed: {}", known.slot, error?)),
        });
        what + &bytes.unwrap_or_default() + &setback.unwrap_or_default()
    }
}
