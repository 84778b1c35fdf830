//! Brings pods up to date, one or one rack at a time. A new template reaches a rack only when it is that rack's turn.

use std::ops::ControlFlow::Continue;

use super::{Flow, Known, Pass, health::trouble, mounts::off_claim, wait};
use crate::{
    Block, BlockReason, Name, Observation, RackId, Slot, ledger::Restart, observation::PodView,
    replication::rack_hazard, step::Action,
};

/// Whether deleting the slot's pod would let a volume go with it.
pub(super) fn deletion_loses_data(seen: &Observation, slot: &Slot) -> bool {
    seen.claims.get(slot).is_some_and(|claims| claims.iter().any(|claim| claim.terminating))
        || seen.pods.get(slot).is_some_and(|pod| pod.misplaced_data().is_some())
}

impl<'a> Pass<'a> {
    fn wanted_revision(&self, rack: &RackId) -> Option<&'a Name> {
        self.goal.rack(rack).filter(|_| !self.held && !self.awaits_upgrade()).map(|rack| &rack.revision)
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
        let broken = if self.ledger.joiner() == Some(slot) || self.ledger.replacement() == Some(slot) {
            unstarted || (pod.problem.is_some() && pod.launcher.is_none())
        } else {
            let cannot_run = pod.problem.is_some() || (unstarted && off_claim(pod).is_some());
            self.ledger.members.contains_key(slot) && cannot_run && pod.node.is_none()
        };
        // A member that is being replaced has been given up, with whatever its pod holds.
        let is_given_up = self.ledger.replacement() == Some(slot) && pod.misplaced.is_some();
        if !broken || !self.is_outdated(slot, pod) || (deletion_loses_data(self.seen, slot) && !is_given_up) {
            return Continue(());
        }
        self.update_template(&slot.rack)?;
        let action = Action::RecreatePod { slot: slot.clone(), pod: pod.uid.clone() };
        self.act(format!("{slot} is not running, so it gets the new spec first"), action)
    }

    /// An edit can leave Cassandra running in a pod that never gets ready. Its correction goes to that pod first.
    pub(super) fn update_unready_pods(&self) -> Flow {
        if self.ledger.restarts.is_empty()
            || !self.members.iter().all(|known| known.is_up() || self.ledger.is_restarting(known.slot))
        {
            return Continue(());
        }
        for restart in self.ledger.restarts.iter().filter(|restart| self.old_pod(restart).is_none()) {
            let slot = &restart.slot;
            let Some(pod) = self.seen.pods.get(slot).filter(|pod| !pod.terminating) else { continue };
            let is_stuck =
                pod.side_problem.is_some() || (pod.unready && pod.node.as_ref().is_some_and(|node| node.serving));
            if is_stuck && self.is_outdated(slot, pod) && !deletion_loses_data(self.seen, slot) {
                self.update_template(&slot.rack)?;
                let action = Action::RecreatePod { slot: slot.clone(), pod: pod.uid.clone() };
                return self.act(format!("{slot} is not ready, so it gets the new spec first"), action);
            }
        }
        Continue(())
    }

    /// A template can be so bad that Kubernetes makes no pod from it, and then there is none to replace.
    pub(super) fn update_podless_racks(&self) -> Flow {
        let is_its_turn = |slot: &&Slot| self.ledger.restarts.is_empty() || self.ledger.is_restarting(slot);
        let members =
            self.members.iter().filter(|known| known.pod.is_none()).map(|known| known.slot).filter(is_its_turn);
        let joiner = self.newcomers().filter(|slot| !self.seen.pods.contains_key(slot));
        members
            .chain(joiner)
            .find(|slot| self.has_old_template(&slot.rack))
            .map_or(Continue(()), |slot| self.update_template(&slot.rack))
    }

    /// The pod that a restart is about, if it has yet to be told to stop.
    pub(super) fn old_pod(&self, restart: &Restart) -> Option<&'a PodView> {
        self.seen.pods.get(&restart.slot).filter(|pod| pod.uid == restart.pod && !pod.terminating)
    }

    /// Holds everything else until the members that we took down are back, as seen by their peers.
    pub(super) fn finish_restarts(&mut self) -> Flow {
        let restarts = &self.ledger.restarts;
        let Some(first) = restarts.first() else { return Continue(()) };
        let remaining: Vec<_> = restarts.iter().filter(|restart| self.old_pod(restart).is_some()).cloned().collect();
        if remaining.len() < restarts.len() {
            let is_back = |known: &Known| {
                (known.is_up() && known.pod.is_some_and(|pod| !pod.unready))
                    || remaining.iter().any(|restart| restart.slot == *known.slot)
            };
            let away = self.members.iter().filter(|known| self.ledger.is_restarting(known.slot) && !is_back(known));
            let away: Vec<_> = away.map(|known| (known.slot, known.pod)).collect();
            if let Some((slot, problem)) = away
                .iter()
                .find_map(|(slot, pod)| Some((slot, (*pod)?.problem.as_ref().or((*pod)?.side_problem.as_ref())?)))
            {
                return self.halt(self.cannot_start(slot, problem));
            }
            if let Some((slot, pod)) = away.first() {
                return wait(format!("{slot} is restarting: {}", trouble(*pod)));
            }
        }
        self.await_health(None)?;
        if remaining.is_empty() {
            let who = if restarts.len() > 1 { format!("rack {}", first.slot.rack) } else { first.slot.to_string() };
            return self.record(format!("{who} is back"), |ledger| ledger.restarts.clear());
        }
        // A member may have been removed since the wave was recorded, or a keyspace altered.
        if restarts.len() > 1
            && let Some(hazard) = self.rack_hazard(&first.slot.rack)?
        {
            return self.record(format!("rack {} goes one at a time, because {hazard}", first.slot.rack), |ledger| {
                ledger.restarts = remaining.into_iter().take(1).collect();
            });
        }
        // A request that was refused or lost is sent again even if no longer needed, since it may yet arrive.
        self.restart(remaining, restarts.len() > 1, "")
    }

    fn rack_hazard(&self, rack: &RackId) -> Flow<Option<String>> {
        Continue(rack_hazard(self.keyspaces()?, self.cluster.pins.authentication, &self.shape, &rack.datacenter))
    }

    fn is_stale(&self, known: &Known) -> bool {
        known.pod.is_some_and(|pod| {
            self.is_outdated(known.slot, pod) || self.has_old_mode(pod) || self.has_other_encryption(pod)
        }) || self.has_old_template(&known.slot.rack)
    }

    pub(super) fn has_outdated_pod(&self) -> bool {
        self.members.iter().any(|known| self.is_stale(known))
    }

    /// The members that an edit or a task asks to restart, from the last.
    fn due(&self) -> Vec<Restart> {
        let run = self.ledger.open_task().filter(|run| self.task(run).is_some());
        let asked: std::collections::BTreeSet<_> =
            run.iter().flat_map(|run| &run.nodes).filter_map(|node| node.pod.as_ref()).collect();
        let due = self.members.iter().rev().filter_map(|known| {
            let pod = known.pod.filter(|pod| self.is_stale(known) || asked.contains(&pod.uid))?;
            Some(Restart { slot: known.slot.clone(), pod: pod.uid.clone() })
        });
        due.collect()
    }

    /// Whether the user has asked for a rollout that may go ahead. A restart of only some members is none.
    pub(super) fn rolls_out(&self) -> bool {
        !self.goal.rollout.paused && (self.has_outdated_pod() || self.due().len() >= self.members.len().max(1))
    }

    /// How many more members may restart before the user has to say so.
    fn restarts_left(&self) -> usize {
        let is_current = |(slot, revision): &(&Slot, &Name)| self.wanted_revision(&slot.rack) == Some(revision);
        match self.goal.rollout.canary {
            _ if self.goal.rollout.paused => 0,
            Some(count) if self.has_outdated_pod() => {
                (count as usize).saturating_sub(self.ledger.canaries.iter().filter(is_current).count())
            }
            _ => usize::MAX,
        }
    }

    pub(super) fn roll_out(&mut self) -> Flow {
        let mut due = self.due();
        let Some(rack) = due.first().map(|restart| restart.slot.rack.clone()) else {
            if !self.ledger.canaries.is_empty() && !self.held && self.members.iter().all(Known::is_up) {
                return self.record("the rollout has ended", |ledger| ledger.canaries.clear());
            }
            return Continue(());
        };
        if self.restarts_left() == 0 {
            let way_out = if self.goal.rollout.paused {
                "unset spec.rollout.paused"
            } else {
                "raise or remove spec.rollout.canary"
            };
            self.block(
                BlockReason::RolloutPaused,
                format!("{} member(s) have yet to restart; {way_out} to go on", due.len()),
            );
            return Continue(());
        }
        // With the new template in place, a pod that somebody deleted would not find its data either.
        if self.misplaced_members().next().is_some() {
            return Continue(());
        }
        self.await_calls()?;
        self.await_health(None)?;
        self.update_template(&rack)?;
        due.retain(|restart| restart.slot.rack == rack);
        due.truncate(self.restarts_left());
        self.await_cool_down(&due[0].slot)?;

        let mut note = String::new();
        if self.goal.rollout.by_rack && due.len() > 1 {
            match self.rack_hazard(&rack)? {
                Some(hazard) => note = format!(", alone because {hazard}"),
                None => {
                    due.iter().try_for_each(|restart| self.await_kept_claims(&restart.slot))?;
                    // They go once the budget has been closed, and the ring looked at again.
                    return self.record(format!("rack {rack} is next"), |ledger| self.note_restarts(ledger, due));
                }
            }
        }
        due.truncate(1);
        self.restart(due, false, &note)
    }

    fn note_restarts(&self, ledger: &mut crate::Ledger, restarts: Vec<Restart>) {
        for Restart { slot, .. } in
            restarts.iter().filter(|_| self.goal.rollout.canary.is_some() && self.has_outdated_pod())
        {
            ledger.canaries.extend(self.wanted_revision(&slot.rack).map(|revision| (slot.clone(), revision.clone())));
        }
        ledger.restarts = restarts;
    }

    fn restart(&mut self, restarts: Vec<Restart>, together: bool, note: &str) -> Flow {
        restarts.iter().try_for_each(|restart| self.await_kept_claims(&restart.slot))?;
        let Some(Restart { slot, pod }) = restarts.first().cloned() else { return Continue(()) };
        let stale = self.members.iter().find(|known| *known.slot == slot && self.is_stale(known));
        let why = match stale.and_then(|known| known.pod) {
            Some(pod) if self.has_other_encryption(pod) && !self.is_outdated(&slot, pod) => {
                "for the next stage of TLS between nodes"
            }
            _ if stale.is_some() => "to take up the new spec",
            _ => "on request",
        };
        if together {
            let pods = restarts.into_iter().map(|restart| (restart.slot, restart.pod)).collect();
            return self.act(format!("rack {} restarts {why}", slot.rack), Action::RestartPods(pods));
        }
        self.await_allowance()?;
        self.record_and_act(format!("{slot} restarts {why}{note}"), Action::RestartPod { slot, pod }, |ledger| {
            self.note_restarts(ledger, restarts);
        })
    }

    fn await_kept_claims(&mut self, slot: &Slot) -> Flow {
        if self.misplaced_members().any(|(known, _)| known.slot == slot) {
            return self.record(format!("{slot} is not restarted after all"), |ledger| {
                ledger.restarts.retain(|restart| restart.slot != *slot);
            });
        }
        let Some(claim) = self.claims(slot).iter().find(|claim| claim.terminating) else { return Continue(()) };
        let message = format!(
            "claim {} is being deleted and would go with the pod of {slot}, so that pod is not restarted; \
             set its volume's reclaim policy to Retain and bind the volume to a new claim, or replace the member",
            claim.name
        );
        self.halt(Block::new(BlockReason::VolumeLost, message))
    }
}
