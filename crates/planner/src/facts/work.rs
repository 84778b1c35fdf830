//! The calls and tasks that are under way, and what is moving.

use std::{collections::BTreeSet, time::Duration};

use ringwright_pod::Grant;

use super::{Cause, Facts, Known};
use crate::{
    HostId, Ledger, Name, Uid,
    ledger::{Attempt, Change, DecommissionPhase, JoinPhase, Work, WorkKind},
    observation::{CallState, Mode, PodView, RING_DELAY},
    task::{Chore, Task, TaskRun},
};

/// After this many tries a person is told. The tries go on.
pub(crate) const PATIENCE: u32 = 5;
const LONGEST_BACK_OFF: Duration = Duration::from_secs(300);

impl<'a> Facts<'a> {
    pub fn describe(&self, work: &Work) -> String {
        let host = work.host.map(|host| self.name(host)).unwrap_or_default();
        let scope = work.scope.as_deref().unwrap_or_default();
        match work.kind {
            WorkKind::Cleanup => format!("the cleanup of {host}"),
            WorkKind::Repair if work.scope.is_some() => format!("the repair of {scope} on {host}"),
            WorkKind::Repair => format!("the repair of {host}"),
            WorkKind::Segment => format!("a segment of a repair on {host}"),
            WorkKind::AbortRepairs => format!("the abort of a segment on {host}"),
            WorkKind::RepairRoles => format!("the repair of system_auth on {host}"),
            WorkKind::Rebuild => format!("the rebuild of {scope} on {host}"),
            WorkKind::Snapshot => format!("the snapshot of {host}"),
            WorkKind::UpgradeSstables => format!("the rewrite of the files of {host}"),
            WorkKind::ForgetPeers => format!("the check of the table of peers on {host}"),
            WorkKind::RestartWithRoom => format!("the restart of {host}"),
            WorkKind::Decommission => format!("the decommission of {host}"),
            WorkKind::RemoveNode => format!("the removal of {host}"),
            WorkKind::ForceRemoveNode => format!("the ending of the removal of {host}"),
            WorkKind::AlterKeyspace => format!("the change to the replication of {scope}"),
            WorkKind::SecureLogins => "the setting of the superuser's login".into(),
            WorkKind::RetryJoin | WorkKind::Quarantine => "the join".into(),
            WorkKind::RetryReplacement => "the replacement".into(),
            WorkKind::Assassinate => format!("the assassination of the dead joiner at {scope}"),
            WorkKind::Task => format!("the task's call to {host}"),
            WorkKind::Backup => format!("the backup of {host}"),
            WorkKind::Restore => format!("the restore on {host}"),
            WorkKind::CreateKeyspace => format!("the creation of keyspace {scope}"),
            WorkKind::Role => format!("the change to role {scope}"),
        }
    }

    /// The work that keeps failing, with its error. A task, a segment and a backup have their own count of tries.
    pub fn failing(&self) -> impl Iterator<Item = (&'a Work, &'a String)> + use<'a> {
        let tired = self.ledger.pending.attempts().filter(|(work, one)| !work.kind.is_aside() && one.count >= PATIENCE);
        tired.filter_map(|(work, attempt)| Some((work, attempt.error.as_ref()?)))
    }

    pub fn is_backing_off(&self, work: &Work) -> bool {
        self.ledger.pending.attempt(work).is_some_and(|attempt| {
            let delay = Duration::from_secs(1 << attempt.count.saturating_sub(1).min(16)).min(LONGEST_BACK_OFF);
            self.seen.now < attempt.at.after(delay)
        })
    }

    /// Whether `work` keeps failing, and is not to be tried just now. Work that others can do without then steps aside.
    pub fn is_resting(&self, work: &Work) -> bool {
        self.is_backing_off(work) && self.failing().any(|(failing, _)| failing == work)
    }

    /// The same for work that is no block of the cluster, and that nothing waits for.
    pub fn has_given_way(&self, work: &Work) -> bool {
        self.is_backing_off(work) && self.ledger.pending.attempt(work).is_some_and(|attempt| attempt.count >= PATIENCE)
    }

    pub fn is_running(&self, work: &Work) -> bool {
        let state = self.ledger.pending.attempt(work).and_then(|attempt| self.seen.calls.get(&attempt.call));
        matches!(state, Some(CallState::Running | CallState::Following(_)))
    }

    pub fn running(&self) -> impl Iterator<Item = &'a Work> {
        self.ledger.pending.attempts().map(|(work, _)| work).filter(|work| self.is_running(work))
    }

    /// The calls of one task that are running.
    pub fn running_for(&self, run: &TaskRun) -> impl Iterator<Item = &'a Work> {
        let id = Some(Name::from(&run.id));
        self.running().filter(move |work| work.kind == WorkKind::Task && work.scope == id)
    }

    /// The first member that owes `work`.
    pub fn first_owing(&self, work: &Work) -> Option<&Known<'a>> {
        let members = if self.ledger.pending.has(work.kind) { &self.members[..] } else { &[] };
        members.iter().find(|known| self.ledger.pending.contains(&work.on(known.host)))
    }

    /// A run's task, unless that has been deleted or reported as ended.
    pub fn task(&self, run: &TaskRun) -> Option<&'a Task> {
        self.goal.tasks.iter().find(|task| task.id == run.id)
    }

    /// The tasks that have begun and not ended.
    pub fn open_tasks(&self) -> impl Iterator<Item = (&'a Task, &'a TaskRun)> {
        self.ledger.tasks.iter().filter(|run| run.end.is_none()).filter_map(|run| Some((self.task(run)?, run)))
    }

    pub fn unbegun_tasks(&self) -> impl Iterator<Item = &'a Task> + use<'a> {
        let runs = &self.ledger.tasks;
        self.goal.tasks.iter().filter(|task| runs.iter().all(|run| run.id != task.id))
    }

    /// The pods that tasks ask to have replaced.
    pub fn pods_to_restart(&self) -> BTreeSet<&'a Uid> {
        self.open_tasks().flat_map(|(_, run)| &run.nodes).filter_map(|node| node.pod.as_ref()).collect()
    }

    /// Why the cluster is in no state for `task`.
    pub fn wrong_moment(&self, task: &Task) -> Option<&'static str> {
        if self.ledger.stopped {
            Some("the cluster is stopped")
        } else if task.chore.is_heavy() && !self.is_steady() {
            Some("waiting for a topology change or a restart to end")
        } else if (task.chore.streams() || matches!(task.chore, Chore::Restore(_))) && self.is_mixed() {
            Some("waiting for the upgrade to end")
        } else {
            None
        }
    }

    /// Whether no range is moving, and we have no member down.
    pub fn is_steady(&self) -> bool {
        let is_moving = self.ledger.change.as_ref().is_some_and(|change| match change {
            Change::Join(join) => join.phase == JoinPhase::Ticketed,
            Change::Decommission(one) => matches!(one.phase, DecommissionPhase::Sent | DecommissionPhase::Left),
        });
        let Ledger { founding, dead_member, restarts, stopped, .. } = self.ledger;
        !is_moving && founding.is_none() && dead_member.is_none() && restarts.is_empty() && !stopped
    }

    /// Whether a restart or a task may be just what the cluster is waiting for. Some drivers grow a volume only as it is mounted.
    pub fn may_need_a_cure(&'a self) -> bool {
        let mut claims = self.members.iter().flat_map(|known| known.claims);
        !self.all_up()
            || self.failing().next().is_some()
            || claims.any(|claim| claim.capacity.is_some_and(|has| has < claim.requested))
            || (self.ledger.pending.has(WorkKind::Repair) && self.is_hindered(Cause::Owed))
    }

    /// Whether the change in flight is known to stream nothing, and to stay so until the operator acts.
    pub fn is_at_a_standstill(&self) -> bool {
        let is_still = |change: &Change| {
            let node = self.seen.pods.get(change.slot()).and_then(|pod| pod.node.as_ref());
            match change {
                Change::Join(join) => {
                    let has_leave = matches!(self.grant(&join.slot), Some(Grant::Found { .. } | Grant::Join { .. }));
                    let is_unplaced = |pod: &PodView| pod.address.is_none() && pod.problem.is_some();
                    (self.launcher(&join.slot).is_some_and(|(pod, _)| pod.is_gated()) && !has_leave)
                        || self.seen.pods.get(&join.slot).is_some_and(is_unplaced)
                        || node.is_some_and(|node| node.mode == Mode::JoiningFailed)
                }
                Change::Decommission(one) => {
                    node.is_some_and(|node| !node.decommissioning) && !self.may_still_be_leaving(one.host)
                }
            }
        };
        self.ledger.dead_member.is_none() && self.ledger.change.as_ref().is_some_and(is_still)
    }

    /// 4.1 shows a decommission only while it streams, and begins one with a pause of a ring delay.
    pub fn may_still_be_leaving(&self, host: HostId) -> bool {
        let work = WorkKind::Decommission.on(host);
        let is_leaving = self.member(host).and_then(|known| known.node).is_some_and(|node| node.mode == Mode::Leaving);
        let is_recent = |attempt: &Attempt| !attempt.ended && self.seen.now < attempt.at.after(RING_DELAY * 2);
        self.is_running(&work) || (is_leaving && self.ledger.pending.attempt(&work).is_some_and(is_recent))
    }
}
