//! Node calls: recorded before they are sent, repeated with back-off, and run again when their result is lost.

use std::{ops::ControlFlow::Continue, time::Duration};

use super::{Flow, Pass, for_task, wait};
use crate::{
    BlockReason, HostId, Ledger, Slot,
    ledger::{Attempt, Work},
    observation::CallState,
    step::{Action, Call},
    task::TaskNode,
};

/// After this many tries a person is told. The tries go on.
const PATIENCE: u32 = 5;
const LONGEST_BACK_OFF: Duration = Duration::from_secs(300);
/// The ledger has to fit into a ConfigMap.
const LONGEST_ERROR: usize = 400;

impl<'a> Pass<'a> {
    fn describe(&self, work: &Work) -> String {
        let on = |what: &str, host: &HostId| format!("the {what} {}", self.name(*host));
        match work {
            Work::Decommission(host) => on("decommission of", host),
            Work::Cleanup(host) => on("cleanup of", host),
            Work::RepairAuth(host) => on("repair of system_auth on", host),
            Work::ReplicateAuth => "the change to the replication of system_auth".into(),
            Work::SecureLogins => "the setting of the superuser's login".into(),
            Work::RetryJoin | Work::Quarantine => "the join".into(),
            Work::RetryReplacement => "the replacement".into(),
            Work::Banish(address) => format!("the assassination of the dead joiner at {address}"),
            Work::Remove(host) => on("removal of", host),
            Work::Repair(host) => on("repair of", host),
            Work::ForgetPeers(host) => on("check of the table of peers on", host),
            Work::Rebuild(host, keyspace) => on(&format!("rebuild of {keyspace} on"), host),
            Work::Replicate(keyspace) => format!("the change to the replication of {keyspace}"),
            Work::Snapshot(host) => on("snapshot of", host),
            Work::Rewrite(host) => on("rewrite of the files of", host),
            Work::Task(host) => on("task's call to", host),
        }
    }

    pub(super) fn keeps_failing(&self, work: &Work) -> bool {
        // A task has its own count of tries, and its own status.
        !matches!(work, Work::Task(_))
            && self.ledger.attempt(work).is_some_and(|attempt| attempt.count >= PATIENCE && attempt.error.is_some())
    }

    pub(super) fn check_calls(&mut self) {
        for attempt in self.ledger.attempts.iter() {
            if let Some(error) = attempt.error.as_ref().filter(|_| self.keeps_failing(&attempt.work)) {
                let what = self.describe(&attempt.work);
                let message =
                    format!("{what} keeps failing: {error}; it is tried again, and goes on once that is put right");
                self.block(BlockReason::OperationFailing, message);
            }
        }
    }

    /// Moves the results of calls from this process's memory into the ledger.
    pub(super) fn note_call_results(&self) -> Flow {
        let mut open = self.ledger.attempts.iter().enumerate().filter(|(_, attempt)| !attempt.ended);
        open.try_for_each(|(index, attempt)| match attempt.work {
            Work::Task(_) => for_task(self.note_result(index, attempt)),
            _ => self.note_result(index, attempt),
        })
    }

    fn note_result(&self, index: usize, attempt: &Attempt) -> Flow {
        match (self.seen.calls.get(&attempt.call), &attempt.work) {
            // Only the ring can say that a node has left.
            (Some(CallState::Succeeded), Work::Decommission(_) | Work::Remove(_)) => {}
            (Some(CallState::Following(job)), Work::Task(host))
                if attempt.job.as_ref().is_none_or(|(known, _)| known != job) =>
            {
                if let Some((_, launcher)) = self.member(*host).and_then(|known| self.launcher(known.slot)) {
                    return self.record(format!("{} is job {job}", self.describe(&attempt.work)), |ledger| {
                        ledger.attempts[index].job = Some((job.clone(), launcher.run.clone()));
                    });
                }
            }
            (Some(CallState::Running | CallState::Following(_)) | None, _) => {}
            (Some(CallState::Succeeded), work) => {
                return self.record(format!("{} is done", self.describe(work)), |ledger| complete(ledger, work));
            }
            (Some(CallState::Failed(error)), work) => {
                let error: String = error.chars().take(LONGEST_ERROR).collect();
                return self.record(format!("{} failed: {error}", self.describe(work)), |ledger| {
                    if let Some(node) = task_node(ledger, work) {
                        (node.failures, node.error) = (node.failures + 1, Some(error.clone()));
                    }
                    let failed = Attempt { at: self.seen.now, ended: true, error: Some(error), ..attempt.clone() };
                    ledger.attempts[index] = failed;
                });
            }
        }
        Continue(())
    }

    pub(super) fn running_calls(&self) -> impl Iterator<Item = &'a Attempt> + use<'a> {
        let calls = &self.seen.calls;
        let runs =
            |attempt: &&Attempt| matches!(calls.get(&attempt.call), Some(CallState::Running | CallState::Following(_)));
        self.ledger.attempts.iter().filter(runs)
    }

    /// Goes on only if none of the cluster's own calls is running.
    pub(super) fn await_running_calls(&self) -> Flow {
        match self.running_calls().find(|attempt| !matches!(attempt.work, Work::Task(_))) {
            Some(attempt) => wait(format!("{} is running", self.describe(&attempt.work))),
            None => Continue(()),
        }
    }

    /// Goes on only if none of our calls is running, and no task is between two of its own.
    pub(super) fn await_calls(&self) -> Flow {
        self.await_task()?;
        self.await_task_calls()?;
        self.await_running_calls()
    }

    pub(super) fn is_backing_off(&self, work: &Work) -> bool {
        self.ledger.attempt(work).is_some_and(|attempt| {
            let delay = Duration::from_secs(1 << attempt.count.saturating_sub(1).min(16)).min(LONGEST_BACK_OFF);
            self.seen.now < attempt.at.after(delay)
        })
    }

    /// Goes on only if `work` may be tried now.
    pub(super) fn await_turn(&self, work: &Work) -> Flow {
        self.await_calls()?;
        self.await_back_off(work)
    }

    pub(super) fn await_back_off(&self, work: &Work) -> Flow {
        if self.is_backing_off(work) {
            let what = self.describe(work);
            return match self.ledger.attempt(work).and_then(|attempt| attempt.error.as_ref()) {
                Some(error) => wait(format!("{what} failed and will be tried again: {error}")),
                None => wait(format!("waiting for the outcome of {what}")),
            };
        }
        Continue(())
    }

    /// Records one more try of `work` in `ledger`, under the next serial number.
    pub(super) fn note_attempt<'l>(&self, ledger: &'l mut Ledger, work: Work) -> &'l mut Attempt {
        let (count, error) = ledger.attempt(&work).map_or((0, None), |last| (last.count, last.error.clone()));
        ledger.forget(&work);
        ledger.last_call += 1;
        let count = count.saturating_add(1);
        ledger.attempts.push_mut(Attempt {
            work,
            call: ledger.last_call,
            count,
            at: self.seen.now,
            ended: false,
            error,
            job: None,
        })
    }

    pub(super) fn call_action(&self, slot: &Slot, host: HostId, call: Call) -> Action {
        Action::Call { slot: slot.clone(), host, serial: self.ledger.last_call + 1, call }
    }

    pub(super) fn call(&self, reason: String, work: Work, slot: &Slot, host: HostId, call: Call) -> Flow {
        self.record_and_act(reason, self.call_action(slot, host, call), |ledger| _ = self.note_attempt(ledger, work))
    }
}

fn task_node<'l>(ledger: &'l mut Ledger, work: &Work) -> Option<&'l mut TaskNode> {
    ledger.open_task_mut()?.nodes.iter_mut().find(|node| *work == Work::Task(node.host))
}

pub(super) fn complete(ledger: &mut Ledger, work: &Work) {
    ledger.forget(work);
    match work {
        Work::Cleanup(host) => drop(ledger.cleanups.remove(host)),
        Work::RepairAuth(host) => drop(ledger.auth.repairs.remove(host)),
        Work::SecureLogins => ledger.auth.secured = true,
        Work::Repair(host) => drop(ledger.repairs.remove(host)),
        Work::ForgetPeers(host) => drop(ledger.stale_peers.remove(host)),
        Work::Rewrite(host) => drop(ledger.rewrites.remove(host)),
        Work::Snapshot(host) => ledger.upgrade.iter_mut().for_each(|upgrade| _ = upgrade.snapshots.remove(host)),
        Work::Rebuild(host, keyspace) => {
            ledger.rebuilds.entry(keyspace.clone()).or_default().remove(host);
            ledger.rebuilds.retain(|_, owing| !owing.is_empty());
        }
        Work::Task(_) => {
            task_node(ledger, work).into_iter().for_each(|node| (node.done, node.failures) = (node.done + 1, 0))
        }
        Work::Decommission(_)
        | Work::Banish(_)
        | Work::Quarantine
        | Work::Remove(_)
        | Work::ReplicateAuth
        | Work::Replicate(_)
        | Work::RetryJoin
        | Work::RetryReplacement => {}
    }
}
