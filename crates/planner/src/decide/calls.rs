//! Node calls: recorded before they are sent, repeated with back-off, and run again when their result is lost.

use std::{ops::ControlFlow::Continue, time::Duration};

use super::{Flow, Pass, wait};
use crate::{
    BlockReason, HostId, Ledger, Slot,
    ledger::{Attempt, Work},
    observation::CallState,
    step::{Action, Call},
};

/// After this many tries a person is told. The tries go on.
const PATIENCE: u32 = 5;
const LONGEST_BACK_OFF: Duration = Duration::from_secs(300);
/// The ledger has to fit into a ConfigMap.
const LONGEST_ERROR: usize = 400;

impl Pass<'_> {
    fn describe(&self, work: &Work) -> String {
        let on = |what: &str, host: &HostId| match self.members.iter().find(|known| known.member.host == *host) {
            Some(known) => format!("the {what} {}", known.slot),
            None => format!("the {what} host {host}"),
        };
        match work {
            Work::Decommission(host) => on("decommission of", host),
            Work::Cleanup(host) => on("cleanup of", host),
            Work::RepairAuth(host) => on("repair of system_auth on", host),
            Work::ReplicateAuth => "the change to the replication of system_auth".into(),
            Work::SecureLogins => "the creation of the superuser".into(),
            Work::RetryJoin => "the join".into(),
        }
    }

    pub(super) fn keeps_failing(&self, work: &Work) -> bool {
        self.ledger.attempt(work).is_some_and(|attempt| attempt.count >= PATIENCE && attempt.error.is_some())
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
        for (index, attempt) in self.ledger.attempts.iter().enumerate().filter(|(_, attempt)| !attempt.ended) {
            match (self.seen.calls.get(&attempt.call), &attempt.work) {
                // Only the ring can say that a node has left.
                (Some(CallState::Succeeded), Work::Decommission(_)) | (Some(CallState::Running) | None, _) => {}
                (Some(CallState::Succeeded), work) => {
                    return self.record(format!("{} is done", self.describe(work)), |ledger| complete(ledger, work));
                }
                (Some(CallState::Failed(error)), work) => {
                    let error: String = error.chars().take(LONGEST_ERROR).collect();
                    return self.record(format!("{} failed: {error}", self.describe(work)), |ledger| {
                        let failed = Attempt { at: self.seen.now, ended: true, error: Some(error), ..attempt.clone() };
                        ledger.attempts[index] = failed;
                    });
                }
            }
        }
        Continue(())
    }

    /// Goes on only if none of our calls is running.
    pub(super) fn await_calls(&self) -> Flow {
        let running = |attempt: &&Attempt| self.seen.calls.get(&attempt.call) == Some(&CallState::Running);
        match self.ledger.attempts.iter().find(running) {
            Some(attempt) => wait(format!("{} is running", self.describe(&attempt.work))),
            None => Continue(()),
        }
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
    pub(super) fn note_attempt(&self, ledger: &mut Ledger, work: Work) {
        let (count, error) = ledger.attempt(&work).map_or((0, None), |last| (last.count, last.error.clone()));
        ledger.forget(&work);
        ledger.last_call += 1;
        let count = count.saturating_add(1);
        ledger.attempts.push(Attempt { work, call: ledger.last_call, count, at: self.seen.now, ended: false, error });
    }

    pub(super) fn call_action(&self, slot: &Slot, host: HostId, call: Call) -> Action {
        Action::Call { slot: slot.clone(), host, serial: self.ledger.last_call + 1, call }
    }

    pub(super) fn call(&self, reason: String, work: Work, slot: &Slot, host: HostId, call: Call) -> Flow {
        self.record_and_act(reason, self.call_action(slot, host, call), |ledger| self.note_attempt(ledger, work))
    }
}

fn complete(ledger: &mut Ledger, work: &Work) {
    ledger.forget(work);
    match work {
        Work::Cleanup(host) => drop(ledger.cleanups.remove(host)),
        Work::RepairAuth(host) => drop(ledger.auth.repairs.remove(host)),
        Work::SecureLogins => ledger.auth.secured = true,
        Work::Decommission(_) | Work::ReplicateAuth | Work::RetryJoin => {}
    }
}
