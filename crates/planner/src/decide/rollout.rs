//! Brings pods up to date, one at a time. A new template reaches a rack only when it is that rack's turn.

use std::ops::ControlFlow::Continue;

use super::{Flow, Pass, health::trouble, wait};
use crate::{Block, BlockReason, Name, Observation, RackId, Slot, ledger::Restart, observation::PodView, step::Action};

/// Whether deleting the slot's pod would let a volume go with it.
pub(super) fn holds_deleted_claim(seen: &Observation, slot: &Slot) -> bool {
    seen.claims.get(slot).is_some_and(|claims| claims.iter().any(|claim| claim.terminating))
}

impl<'a> Pass<'a> {
    fn wanted_revision(&self, rack: &RackId) -> Option<&'a Name> {
        self.goal.rack(rack).filter(|_| !self.held).map(|rack| &rack.revision)
    }

    pub(super) fn has_old_template(&self, rack: &RackId) -> bool {
        let both = self.wanted_revision(rack).zip(self.seen.racks.get(rack));
        both.is_some_and(|(wanted, view)| *wanted != view.revision)
    }

    fn is_outdated(&self, slot: &Slot, pod: &PodView) -> bool {
        self.wanted_revision(&slot.rack).is_some_and(|wanted| *wanted != pod.revision)
    }

    fn update_template(&self, rack: &RackId) -> Flow {
        match self.seen.racks.get(rack).filter(|_| self.has_old_template(rack)) {
            Some(view) => {
                let action = Action::ApplyRack { rack: rack.clone(), replicas: view.replicas };
                self.act(format!("rack {rack} gets its new pod template"), action)
            }
            None => self.await_sync(rack),
        }
    }

    /// A pod that serves nobody costs nothing to replace, and the edit may be what it needs in order to start.
    pub(super) fn update_idle_pod(&self, slot: &Slot, pod: &PodView) -> Flow {
        let unstarted = pod.launcher.as_ref().is_some_and(|launcher| launcher.started.is_none());
        let broken = if self.ledger.joiner() == Some(slot) {
            unstarted || (pod.problem.is_some() && pod.launcher.is_none())
        } else {
            self.ledger.members.contains_key(slot) && pod.problem.is_some() && pod.node.is_none()
        };
        if !broken || !self.is_outdated(slot, pod) || holds_deleted_claim(self.seen, slot) {
            return Continue(());
        }
        self.update_template(&slot.rack)?;
        let action = Action::RecreatePod { slot: slot.clone(), pod: pod.uid.clone() };
        self.act(format!("{slot} is not running, so it gets the new spec first"), action)
    }

    /// A template can be so bad that Kubernetes makes no pod from it, and then there is none to replace.
    pub(super) fn update_podless_racks(&self) -> Flow {
        let is_its_turn = |slot: &&Slot| self.ledger.restart.as_ref().is_none_or(|restart| restart.slot == **slot);
        let members =
            self.members.iter().filter(|known| known.pod.is_none()).map(|known| known.slot).filter(is_its_turn);
        let joiner = self.ledger.joiner().filter(|slot| !self.seen.pods.contains_key(slot));
        members
            .chain(joiner)
            .find(|slot| self.has_old_template(&slot.rack))
            .map_or(Continue(()), |slot| self.update_template(&slot.rack))
    }

    /// Holds everything else until the member that we took down is back, as seen by its peers.
    pub(super) fn finish_restart(&mut self) -> Flow {
        let Some(Restart { slot, pod: old }) = &self.ledger.restart else { return Continue(()) };
        let Some(known) = self.members.iter().find(|known| known.slot == slot) else {
            return self.record(format!("{slot} is no longer a member"), |ledger| ledger.restart = None);
        };
        let (pod, up) = (known.pod, known.is_up());
        if let Some(pod) = pod.filter(|pod| pod.uid == *old && !pod.terminating) {
            // The eviction was refused or lost. It is sent again even if no longer needed, since it may yet arrive.
            self.await_health(None)?;
            return self.evict(slot, pod);
        }
        if !up {
            return match pod.and_then(|pod| pod.problem.as_ref()) {
                Some(problem) => self.halt(Block::new(
                    BlockReason::PodCannotStart,
                    format!("{slot} does not start after its restart: {problem}; correct or revert the edit"),
                )),
                None => wait(format!("{slot} is restarting: {}", trouble(pod))),
            };
        }
        self.await_health(None)?;
        self.record(format!("{slot} is back"), |ledger| ledger.restart = None)
    }

    pub(super) fn roll_out(&mut self) -> Flow {
        let due = self.members.iter().rev().find_map(|known| {
            let pod = known.pod?;
            (self.is_outdated(known.slot, pod) || self.has_old_template(&known.slot.rack)).then_some((known.slot, pod))
        });
        let Some((slot, pod)) = due else { return Continue(()) };
        self.await_calls()?;
        self.await_health(None)?;
        self.update_template(&slot.rack)?;
        self.await_cool_down(slot)?;
        self.evict(slot, pod)
    }

    fn evict(&mut self, slot: &Slot, pod: &PodView) -> Flow {
        if let Some(claim) = self.claims(slot).iter().find(|claim| claim.terminating) {
            let message = format!(
                "claim {} is being deleted and would go with the pod of {slot}, so that pod is not restarted; \
                 set its volume's reclaim policy to Retain and bind the volume to a new claim",
                claim.name
            );
            return self.halt(Block::new(BlockReason::VolumeLost, message));
        }
        let action = Action::RestartPod { slot: slot.clone(), pod: pod.uid.clone() };
        self.record_and_act(format!("{slot} restarts to take up the new spec"), action, |ledger| {
            ledger.restart = Some(Restart { slot: slot.clone(), pod: pod.uid.clone() });
        })
    }
}
