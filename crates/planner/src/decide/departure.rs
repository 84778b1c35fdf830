//! Removes one node: decommission it, have the ring confirm that, and only then remove its pod and claims.

use std::ops::ControlFlow::Continue;

use super::{Flow, Pass, health::trouble, sequel, wait};
use crate::{
    Block, BlockReason, HostId, Ledger, Slot, Uid,
    capacity::Forecast,
    launch::{Grant, Role},
    ledger::{Change, Work},
    observation::{ClaimView, Mode, NodeStatus, PeerState},
    replication,
    step::{Action, Call, Discarded},
    topology::{Shape, cursor, first_free},
};

impl<'a> Pass<'a> {
    pub(super) fn depart(&mut self, slot: &'a Slot, host: HostId, sent: bool, left: bool, target: &Shape) -> Flow {
        let pod = self.seen.pods.get(slot);
        let node = pod.and_then(|pod| pod.node.as_ref()).filter(|node| node.host == Some(host));
        let views = self.views(Some(slot));
        let announced = node.is_some_and(|node| node.mode == Mode::Decommissioned)
            || views.iter().any(|(_, ring)| ring.has_left(host));
        let state = |sent, left| Some(Change::Departure { slot: slot.clone(), host, sent, left });

        if left {
            return self.confirm_departure(slot, host);
        }
        if announced {
            return self.record(format!("{slot} says that it has left"), |ledger| ledger.change = state(true, true));
        }
        if !sent && node.is_some_and(|node| node.mode == Mode::Leaving) {
            return self.record(format!("{slot} is already leaving"), |ledger| ledger.change = state(true, false));
        }
        let has_hole = first_free(self.ledger, &slot.rack) < *slot && target.in_rack(&slot.rack) > 0;
        if !sent && (has_hole || self.shape.in_rack(&slot.rack) <= target.in_rack(&slot.rack)) {
            return self.record(format!("{slot} stays: it was never told to leave"), Ledger::end_change);
        }
        let counted = self.shape.total() == 1 || views.iter().any(|(_, ring)| ring.has_owner(host));
        if !counted && views.iter().any(|(_, ring)| !ring.peers.is_empty()) {
            return self.vanished(slot, host);
        }
        self.keep_leaver_running(slot, host, counted || !sent)?;
        let Some(node) = node.filter(|node| node.serving) else {
            return match pod.and_then(|pod| pod.problem.as_ref()) {
                Some(problem) => self.halt(Block::new(
                    BlockReason::MemberDown,
                    format!("{slot} has to run to hand over its data, but cannot: {problem}; bring it back, or give it up with a `removenode` task for host {host}"),
                )),
                None => wait(format!("{slot} is leaving; waiting for it: {}", trouble(pod))),
            };
        };
        if node.decommissioning {
            return wait(format!("{slot} is handing over its data"));
        }
        self.send_decommission(slot, host, node, sent, target)
    }

    /// Marks the volume as leaving, and starts the node again if it has stopped half-way.
    fn keep_leaver_running(&self, slot: &Slot, host: HostId, counted: bool) -> Flow {
        let Some((pod, launcher)) = self.launcher(slot) else { return Continue(()) };
        let (grant, reason) = match self.role(pod) {
            Some(Role::Joining | Role::Replacing(_) | Role::Member(_)) => {
                (Grant::Leave { host }, format!("marking {slot} as leaving"))
            }
            Some(Role::Leaving(_)) if launcher.started.is_none() && counted => {
                (Grant::Resume { host }, format!("{slot} stopped before it had left, so it starts again"))
            }
            _ => return Continue(()),
        };
        let only_marks = matches!(grant, Grant::Leave { .. });
        match self.ticket(slot, grant) {
            Some(ticket) if only_marks => sequel(self.act(reason, ticket)),
            Some(ticket) => self.act(reason, ticket),
            None => wait(reason),
        }
    }

    fn send_decommission(
        &mut self,
        slot: &'a Slot,
        host: HostId,
        node: &NodeStatus,
        sent: bool,
        target: &Shape,
    ) -> Flow {
        let work = Work::Decommission(host);
        if node.mode != Mode::Leaving
            && self.views(Some(slot)).iter().all(|(_, ring)| !ring.shows(host, PeerState::Leaving))
        {
            // Cassandra refuses to alter a keyspace once a node is leaving.
            self.keyspaces()?;
            self.replicate_auth(target)?;
        }
        self.await_turn(&work)?;
        // Without the mark, a restart just after it has left would bootstrap it back in.
        let marked = self.launcher(slot).is_some_and(|(pod, _)| self.role(pod) == Some(Role::Leaving(host)));
        if !marked || !matches!(node.mode, Mode::Normal | Mode::Leaving | Mode::DecommissionFailed) {
            return wait(format!("waiting for {slot} to be ready to leave"));
        }
        self.await_health(Some(slot))?;

        let keyspaces = self.keyspaces()?;
        let mut after = self.shape.clone();
        after.remove(&slot.rack);
        let checks = replication::check(keyspaces, &after, &slot.rack.datacenter)
            .and_then(|()| Forecast::new(self.ledger, &self.shape, self.seen, keyspaces).leave(slot));
        match checks {
            Err(block)
                if block.reason == BlockReason::ReplicationFactor
                    && self.shape.in_datacenter(&slot.rack.datacenter)
                        <= target.in_datacenter(&slot.rack.datacenter)
                    && !self.held =>
            {
                return self.withdraw(slot, host, node);
            }
            Err(block) => return self.halt(block),
            Ok(()) if after.total() == 0 => return self.withdraw(slot, host, node),
            Ok(()) => {}
        }
        self.guard()?;
        let force = replication::system_keyspaces_object(keyspaces, &after, &slot.rack.datacenter);
        let reason = match (sent, force) {
            (true, _) => format!("{slot} has not left yet, so its decommission is sent again"),
            (false, false) => format!("{slot} leaves: it is the last pod of the fullest rack"),
            (false, true) => format!("{slot} leaves, with force since only system keyspaces ask for more nodes"),
        };
        self.record_and_act(reason, self.call_action(slot, host, Call::Decommission { force }), |ledger| {
            self.note_attempt(ledger, work);
            ledger.change = Some(Change::Departure { slot: slot.clone(), host, sent: true, left: false });
        })
    }

    /// Once another member has been removed, the ring may be unable to spare the leaver. Only a restart makes it NORMAL.
    fn withdraw(&self, slot: &'a Slot, host: HostId, node: &NodeStatus) -> Flow {
        let reason = format!("{slot} stays, since the ring can no longer spare it");
        match self.seen.pods.get(slot) {
            Some(pod) if node.mode != Mode::Normal => {
                self.act(reason, Action::RecreatePod { slot: slot.clone(), pod: pod.uid.clone() })
            }
            _ => self.record(reason, |ledger| {
                ledger.forget(&Work::Decommission(host));
                ledger.end_change();
            }),
        }
    }

    /// The members no longer count the leaver, yet nobody saw it finish. Its volume may hold the only copy.
    fn vanished(&mut self, slot: &'a Slot, host: HostId) -> Flow {
        if self.member(host).is_some_and(super::Known::is_emptied) {
            return self.confirm_departure(slot, host);
        }
        self.await_survey(Some(slot))?;
        let message = format!(
            "{slot} (host {host}) is no longer in the ring, but was not seen to hand over its data; \
             once you are sure that the data is safe, delete its claims and then its pod"
        );
        self.halt(Block::new(BlockReason::DepartureUnconfirmed, message))
    }

    /// The only place where a member's claims become deletable.
    fn confirm_departure(&mut self, slot: &'a Slot, host: HostId) -> Flow {
        self.await_survey(Some(slot))?;
        if let Some((viewer, _)) = self.views(Some(slot)).iter().find(|(_, ring)| ring.has_owner(host)) {
            return wait(format!("waiting for {viewer} to see that {slot} has left"));
        }
        self.await_health_seen(Some(slot))?;
        self.record(format!("every remaining member agrees that {slot} has left"), |ledger| {
            if let Some(member) = ledger.retire(slot) {
                member.claims.values().for_each(|claim| ledger.discard(claim.clone()));
            }
            ledger.change = Some(Change::Retirement { slot: slot.clone() });
        })
    }

    /// Removes the pod and claims in `slot`. `never_started` holds the claims to spare if no node ever ran there.
    pub(super) fn retire(&mut self, slot: &Slot, never_started: Option<&[Uid]>) -> Flow {
        let rack = slot.rack.clone();
        // A departure that we only adopted may be from the middle of its rack; then the pod stays, on new claims.
        let is_last = self.pods_needed(&rack) <= slot.ordinal;
        if is_last && self.seen.racks.get(&rack).is_some_and(|view| view.replicas == slot.ordinal + 1) {
            let fewer = Action::ScaleRack { rack, replicas: slot.ordinal };
            return sequel(self.act(format!("removing the pod of {slot}"), fewer));
        }
        if let Some(spare) = never_started.filter(|_| is_last) {
            let unrecorded =
                |claim: &&ClaimView| !spare.contains(&claim.uid) && !self.ledger.discarded.contains(&claim.uid);
            if let Some(claim) = self.claims(slot).iter().find(unrecorded) {
                return self
                    .record(format!("{} was never used", claim.name), |ledger| ledger.discard(claim.uid.clone()));
            }
        }
        self.delete_discarded()?;
        let gone = self.record(format!("{slot} is gone"), Ledger::end_change);
        // Unused claims are known only from a look, which should be as late as can be.
        if never_started.is_some() { gone } else { sequel(gone) }
    }

    /// Discarded claims that still exist.
    pub(super) fn leftovers(&self) -> impl Iterator<Item = (&'a Slot, &'a ClaimView)> {
        let mut members = cursor(&self.ledger.members);
        let vacant = self.seen.claims.iter().filter(move |(slot, _)| members(slot).is_none());
        let claims = vacant.flat_map(|(slot, claims)| claims.iter().map(move |claim| (slot, claim)));
        claims.filter(|(_, claim)| self.ledger.discarded.contains(&claim.uid))
    }

    /// Runs on every pass, because a stale view can hide a claim while its retirement is being recorded as done.
    pub(super) fn delete_discarded(&self) -> Flow {
        let mut due = self.leftovers().filter(|(_, claim)| !claim.terminating);
        match due.find_map(|(slot, claim)| Discarded::prove(self.ledger, slot, claim)) {
            Some(proof) => {
                let reason = format!("the ring needs nothing that is on the volumes of {}", proof.slot());
                sequel(self.act(reason, Action::DeleteClaim(proof)))
            }
            None => Continue(()),
        }
    }
}
