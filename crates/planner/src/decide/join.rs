//! Adds one node: a pod first, then a ticket, then the ring's word that it has joined.

use std::{ops::ControlFlow::Continue, time::Duration};

use super::{Flow, Pass, auth::wanted_factor, health::trouble, wait};
use crate::{
    Block, BlockReason, HostId, Keyspaces, Replication, SYSTEM_AUTH, Slot, Uid,
    launch::{DATA_VOLUME, Grant, Role, Volume},
    ledger::{Change, Member, Work},
    observation::{Mode, PeerState, PodView},
    replication::{Reach, user_keyspaces},
    step::Action,
    topology::{Shape, allocation_factor},
};

/// A joining node needs only one seed that answers.
const SEEDS: usize = 3;
const GOSSIP_ROUNDS: Duration = Duration::from_secs(10);

impl<'a> Pass<'a> {
    pub(super) fn join(&mut self, slot: &'a Slot, ticketed: bool, spare: &[Uid], target: &Shape) -> Flow {
        if !ticketed && self.is_unwanted(slot, target) {
            return self.record(format!("{slot} is not wanted as it is, and was never allowed to start"), |ledger| {
                ledger.change = Some(Change::Abandonment { slot: slot.clone(), spare: spare.to_vec() });
            });
        }
        // A stale view can have hidden the claims of the last node in this slot.
        self.delete_discarded()?;
        let Some((pod, launcher)) = self.launcher(slot) else { return self.await_pod(slot) };
        let resumed = self.role(pod) == Some(Role::Joining);
        if resumed && !ticketed {
            return self.record(format!("{slot} had begun to join"), |ledger| mark_ticketed(&mut ledger.change));
        }
        if resumed && launcher.started.is_some() {
            return self.follow_join(slot, pod);
        }
        // Before a ticket, a commit log can only be somebody else's.
        if ticketed && launcher.volume == Volume::OnlyCommitLog {
            self.discard_commit_log(slot)?;
        }
        if !resumed && launcher.volume != Volume::Empty {
            return self.await_empty_volume(slot, pod);
        }
        self.await_real_volume(slot, pod)?;
        if self.claims(slot).is_empty() || self.leftovers().any(|(other, _)| other == slot) {
            return wait(format!("waiting for fresh claims for {slot}"));
        }
        let has_leave = |grant: &Grant| matches!(grant, Grant::Found { .. } | Grant::Join { .. });
        if pod.ticket.as_ref().is_some_and(|ticket| ticket.run == launcher.run && has_leave(&ticket.grant)) {
            let why = launcher.waiting.as_ref().filter(|_| resumed).map(|why| format!(": {why}"));
            return wait(format!("{slot} is starting{}", why.unwrap_or_default()));
        }
        // The roster has the address before Cassandra uses it, so that no member can start there afterwards.
        if let Some(address) = pod.address.filter(|address| !self.ledger.joiner_addresses.contains(address)) {
            return self.record(format!("{slot} will join at {address}"), |ledger| ledger.reserve(address));
        }
        if !resumed && pod.ticket.is_some() {
            self.await_news(slot)?;
        }
        let is_retry = resumed || pod.ticket.is_some() || self.ledger.joiner_addresses.len() > 1;
        self.admit(slot, resumed, is_retry, target)
    }

    /// The node may have joined just before its volume was emptied. If so the members soon say, and it is not started again.
    fn await_news(&self, slot: &Slot) -> Flow {
        let reason = format!("the volume of {slot} is empty although it had leave to join");
        match self.ledger.attempt(&Work::RetryJoin) {
            None => self.record(reason, |ledger| _ = self.note_attempt(ledger, Work::RetryJoin)),
            Some(noticed) if self.seen.now < noticed.at.after(GOSSIP_ROUNDS) => wait(reason),
            Some(_) => Continue(()),
        }
    }

    fn is_unwanted(&self, slot: &Slot, target: &Shape) -> bool {
        let surplus =
            self.shape.in_rack(&slot.rack) >= target.in_rack(&slot.rack) && self.hole(target).as_ref() != Some(slot);
        // A claim cannot be edited, so a corrected size or class takes new ones.
        surplus || (self.shape.in_rack(&slot.rack) == 0 && self.has_other_storage(&slot.rack))
    }

    pub(super) fn await_pod(&mut self, slot: &Slot) -> Flow {
        let pod = self.seen.pods.get(slot);
        match pod.and_then(|pod| pod.problem.as_ref()) {
            Some(problem) => self.halt(self.cannot_start(slot, problem)),
            None => wait(format!("waiting for {slot}: {}", trouble(pod))),
        }
    }

    /// It would be replayed into the new node. The other further volumes go with it, but not the data volume.
    pub(super) fn discard_commit_log(&self, slot: &Slot) -> Flow {
        let further: Vec<_> = self.claims(slot).iter().filter(|claim| &*claim.volume != DATA_VOLUME).collect();
        if further.is_empty() {
            return Continue(());
        }
        if further.iter().all(|claim| self.ledger.discarded.contains(&claim.uid)) {
            return wait(format!("waiting for the old commit log of {slot} to go"));
        }
        self.record(format!("the commit log of {slot} has outlived its data"), |ledger| {
            further.iter().for_each(|claim| ledger.discard(claim.uid.clone()));
        })
    }

    pub(super) fn await_empty_volume(&mut self, slot: &Slot, pod: &PodView) -> Flow {
        let is_retired = |role: Role| role.host().is_some_and(|host| self.ledger.retired.contains(&host));
        if self.role(pod).is_some_and(is_retired) && self.leftovers().any(|(other, _)| other == slot) {
            self.delete_discarded()?;
            return wait(format!("waiting for the volume that the last {slot} left behind to go"));
        }
        let message = format!(
            "the volume of {slot} holds data that is not a member's of this cluster; \
             if it is not needed, delete that pod's claims and then the pod"
        );
        self.halt(Block::new(BlockReason::ForeignVolume, message))
    }

    /// Records the ticket, and then gives it.
    fn admit(&mut self, slot: &'a Slot, resumed: bool, is_retry: bool, target: &Shape) -> Flow {
        // If it finished joining before it stopped, it is a replica that is down, and must not wait for anything.
        let finished = resumed
            && self.stranger().is_some_and(|peer| {
                self.ledger.rescue.is_none() || self.ledger.joiner_addresses.contains(&peer.address)
            });
        if !finished {
            self.await_cool_down(slot)?;
            self.await_calls()?;
            self.await_health(None)?;
            if is_retry && !self.members.is_empty() {
                self.await_quarantine(slot)?;
            }
            self.guard()?;
        }
        let allocation_factor = allocation_factor(&self.shape, target, &slot.rack);
        let seeds = self.seeds();
        let (grant, reason) = if self.members.is_empty() && self.cluster.pins.guest {
            (Grant::Join { seeds, allocation_factor }, format!("{slot} joins the ring of the extra seeds"))
        } else if self.members.is_empty() {
            (Grant::Found { allocation_factor }, format!("{slot} founds the ring"))
        } else if seeds.is_empty() {
            return wait(format!("waiting for a member that {slot} can contact"));
        } else {
            let (has, wanted) = (self.shape.in_rack(&slot.rack), target.in_rack(&slot.rack));
            let reason = format!("{slot} joins: its rack has {has} of {wanted} node(s)");
            (Grant::Join { seeds, allocation_factor }, reason)
        };
        let Some(ticket) = self.ticket(slot, grant) else { return wait(format!("{slot} is starting")) };
        self.record_and_act(reason, ticket, |ledger| {
            mark_ticketed(&mut ledger.change);
            ledger.forget(&Work::Quarantine);
            ledger.last_start = Some(self.seen.now);
        })
    }

    pub(super) fn seeds(&self) -> Vec<std::net::IpAddr> {
        self.members.iter().filter(|known| known.is_up()).filter_map(|known| known.pod?.address).take(SEEDS).collect()
    }

    pub(super) fn start_over(&self, slot: &Slot, pod: &PodView, work: Work) -> Flow {
        self.await_turn(&work)?;
        let again = Action::RecreatePod { slot: slot.clone(), pod: pod.uid.clone() };
        self.record_and_act(format!("streaming to {slot} failed, so it starts over"), again, |ledger| {
            self.note_attempt(ledger, work).error = Some(format!("streaming to {slot} failed, as its log explains"));
        })
    }

    fn follow_join(&mut self, slot: &'a Slot, pod: &'a PodView) -> Flow {
        let progress = || wait(format!("{slot} is joining"));
        let Some(node) = &pod.node else { return progress() };
        if node.mode == Mode::JoiningFailed {
            self.await_survey(None)?;
            return self.start_over(slot, pod, Work::RetryJoin);
        }
        let Some(host) = node.host.filter(|_| node.mode == Mode::Normal && node.serving) else { return progress() };
        let views = self.views(None);
        let accepted = views.iter().all(|(_, ring)| ring.has_owner(host) && ring.shows(host, PeerState::Normal));
        if !accepted || (views.is_empty() && !self.members.is_empty()) {
            return wait(format!("waiting for the members to see that {slot} has joined"));
        }
        let donors = self.donors(slot, self.keyspaces()?);
        self.record(format!("{slot} has joined as host {host}"), |ledger| {
            ledger.welcome(slot, self.refreshed(self.claims(slot), pod, &Member::new(host)));
            ledger.cleanups.extend(donors);
            // A cleanup that began before this join cannot have dropped what the join took over.
            ledger.attempts.retain(|attempt| !matches!(attempt.work, Work::Cleanup(_)));
            ledger.end_change();
        })
    }

    /// The members that may have given up ranges to `joiner`.
    fn donors(&self, joiner: &Slot, keyspaces: &Keyspaces) -> Vec<HostId> {
        let mut with = self.shape.clone();
        with.add(&joiner.rack);
        // The roles are about to be replicated to the newcomer too, which gives back what it took of them.
        let datacenter = &joiner.rack.datacenter;
        let auth = keyspaces.get(SYSTEM_AUTH).filter(|_| self.cluster.pins.authentication).map(|current| {
            let eventual = wanted_factor(current.factor(datacenter), with.in_datacenter(datacenter));
            Replication::per_datacenter([(datacenter.clone(), eventual)])
        });
        let replications = user_keyspaces(keyspaces).map(|(_, replication)| replication).chain(&auth);
        let reach =
            replications.map(|replication| Reach::of(replication, &with, joiner)).max().unwrap_or(Reach::Nobody);
        let donors = self.members.iter().filter(|known| reach.covers(joiner, &known.slot.rack));
        donors.map(|known| known.member.host).collect()
    }
}

fn mark_ticketed(change: &mut Option<Change>) {
    if let Some(Change::Join { ticketed, .. }) = change {
        *ticketed = true;
    }
}
