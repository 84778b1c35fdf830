//! Chooses the member to give up: one that a task names, or one whose disk has come back empty.

use std::ops::ControlFlow::{Break, Continue};

use super::{Flow, Known, Pass, health::trouble, wait};
use crate::{
    Block, BlockReason, HostId, Next, Slot,
    launch::{Grant, Volume},
    ledger::{Change, Rescue},
    observation::{Mode, Peer, PeerState, Ring},
    replication::last_copy,
    task::{Chore, Task},
    topology::Shape,
};

fn nobody_up() -> Block {
    Block::new(BlockReason::MemberDown, "no member is up, and one has to be before another is given up; bring one back")
}

impl Known<'_> {
    /// A leaver whose hand-over has broken still counts.
    pub fn can_lead(&self) -> bool {
        self.is_up() || self.node.is_some_and(|node| node.serving && node.mode == Mode::Leaving)
    }

    /// Whether its launcher says that the data volume is empty, and it is the real one.
    pub fn is_emptied(&self) -> bool {
        let launcher = self.pod.and_then(|pod| pod.launcher.as_ref());
        launcher.is_some_and(|launcher| matches!(launcher.volume, Volume::Empty | Volume::OnlyCommitLog))
            && self.wrong_mount().is_none()
    }
}

impl<'a> Pass<'a> {
    /// The tasks that ask for a member to be given up, and have been taken up.
    fn requests(&self) -> impl Iterator<Item = &'a Task> + use<'a> {
        let runs = &self.ledger.tasks;
        let is_open = |task: &&Task| runs.iter().any(|run| run.id == task.id && run.end.is_none());
        self.goal.tasks.iter().filter(|task| task.chore.victim().is_some()).filter(is_open)
    }

    /// Whether a member is down for good, as opposed to for now.
    pub(super) fn is_lost(&self, known: &Known) -> bool {
        let is_named = || self.requests().any(|task| task.chore.victim() == Some(known.member.host));
        known.is_emptied() || (!known.is_up() && is_named())
    }

    pub(super) fn rescue(&mut self) -> Flow {
        match &self.ledger.rescue {
            Some(Rescue::Removal { host }) => return self.remove(*host),
            Some(Rescue::Replacement { slot, host, reserved, .. }) => {
                self.remove_obstacles(slot, *host)?;
                return self.replace(slot, *host, reserved);
            }
            None => {}
        }
        for task in self.requests() {
            match task.chore {
                Chore::RemoveNode { host } => self.remove(host)?,
                Chore::Replace { host, .. } => self.begin_replacement(host, true)?,
                _ => {}
            }
        }
        // A leaver's empty volume may be the user's word that it has left.
        let is_due = |known: &&Known| known.is_emptied() && !self.has_left(known);
        let emptied: Vec<_> = self.members.iter().filter(is_due).map(|known| known.member.host).collect();
        if emptied.len() < self.members.len() {
            emptied.into_iter().try_for_each(|host| self.begin_replacement(host, false))?;
        }
        Continue(())
    }

    /// Cassandra refuses a replacement once every replica of a range is gone. Removals are then the only way on.
    fn remove_obstacles(&mut self, slot: &Slot, dead: HostId) -> Flow {
        if self.launcher(slot).is_none_or(|(_, launcher)| launcher.started.is_some()) {
            return Continue(());
        }
        for task in self.requests() {
            if let Chore::RemoveNode { host } = task.chore
                && (host != dead || self.views(None).iter().any(|(_, ring)| ring.has_owner(host)))
            {
                self.remove(host)?;
            }
        }
        Continue(())
    }

    /// Why the host that was in `slot` must not be replaced.
    pub(super) fn check_copies(&self, slot: &Slot, host: HostId) -> Flow<Result<(), Block>> {
        let mut lost: Shape = self
            .others(None)
            .filter(|known| known.slot != slot && self.is_lost(known))
            .map(|known| known.slot)
            .collect();
        lost.add(&slot.rack);
        let is_accepted = self.requests().any(|task| task.chore == Chore::Replace { host, accept_data_loss: true });
        let way_out = match lost.total() {
            1 => format!("a `replace` task that has `hostId: {host}` and `acceptDataLoss: true`"),
            _ => format!("a `removenode` task for each lost member, such as host {host}"),
        };
        let message = if lost.total() >= self.shape.total() {
            format!("{slot} cannot be replaced, since no other member has data; restore a volume")
        } else if !self.members.iter().any(Known::can_lead) {
            return Continue(Err(nobody_up()));
        } else {
            match last_copy(self.keyspaces()?, self.cluster.pins.authentication, &self.shape, slot, &lost) {
                Some(keyspace) if !is_accepted => format!(
                    "{slot} may hold the only copy of part of keyspace {keyspace}, so it is not replaced; restore a \
                     volume, or accept the loss with {way_out}"
                ),
                _ => return Continue(Ok(())),
            }
        };
        Continue(Err(Block::new(BlockReason::LastReplica, message)))
    }

    fn has_left(&self, known: &Known) -> bool {
        matches!(&self.ledger.change, Some(Change::Departure { slot, left: true, .. }) if slot == known.slot)
    }

    /// The ring as every member that is up has just told it.
    pub(super) fn living_views(&mut self) -> Flow<Vec<(&'a Slot, &'a Ring)>> {
        if !self.seen.surveyed {
            return Break(Next::Survey);
        }
        let mut views: Vec<(_, &Ring)> = Vec::new();
        for known in self.members.iter().filter(|known| known.can_lead()) {
            match known.pod.and_then(|pod| pod.ring.as_deref()).filter(|ring| !ring.peers.is_empty()) {
                Some(ring) if views.last().is_some_and(|(_, last)| std::ptr::eq(*last, ring)) => {}
                Some(ring) => views.push((known.slot, ring)),
                None => return wait(format!("waiting for {} to tell its view of the ring", known.slot)),
            }
        }
        if views.is_empty() {
            return self.halt(nobody_up());
        }
        Continue(views)
    }

    /// Goes on only if no join or departure is streaming. One that needs a dead member fails by itself.
    pub(super) fn await_streams(&self) -> Flow {
        let Some(slot) = self.ledger.joiner().or(self.ledger.leaver()) else { return Continue(()) };
        let Some(pod) = self.seen.pods.get(slot) else { return Continue(()) };
        self.hold_joiner()?;
        let runs = pod.launcher.as_ref().is_some_and(|launcher| launcher.started.is_some());
        let is_idle = |node: &crate::observation::NodeStatus| {
            !node.decommissioning && !matches!(node.mode, Mode::Starting | Mode::Joining | Mode::Unknown)
        };
        let is_moving = |peer: &Peer| peer.alive && matches!(peer.state, PeerState::Joining | PeerState::Leaving);
        let is_heard = || self.views(None).iter().any(|(_, ring)| ring.peers.iter().any(is_moving));
        if (runs && !pod.node.as_ref().is_some_and(is_idle)) || (pod.launcher.is_none() && is_heard()) {
            return wait(format!("waiting for the streams of {slot} to end"));
        }
        Continue(())
    }

    /// A joiner whose ticket is recorded could still start: the kubelet may be slow, or a deposed leader late.
    fn hold_joiner(&self) -> Flow {
        let Some(Change::Join { slot, ticketed: true, .. }) = &self.ledger.change else { return Continue(()) };
        let Some((pod, launcher)) = self.launcher(slot).filter(|(_, launcher)| launcher.started.is_none()) else {
            return Continue(());
        };
        if pod.ticket.as_ref().is_some_and(|one| one.run == launcher.run && matches!(one.grant, Grant::Join { .. })) {
            return wait(format!("waiting for {slot}, which has leave to join"));
        }
        let hold = self.ticket(slot, Grant::Hold { after: self.ledger.last_start });
        hold.map_or(Continue(()), |hold| self.act(format!("{slot} has to wait with its join"), hold))
    }

    /// Goes on only if every member but `host` is up, or is known not to come back.
    pub(super) fn await_sources(&mut self, host: HostId) -> Flow {
        let is_missed = |known: &&Known| {
            known.member.host != host && !(known.can_lead() || self.has_left(known) || self.is_lost(known))
        };
        let Some((slot, pod)) = self.members.iter().find(is_missed).map(|known| (known.slot, known.pod)) else {
            return Continue(());
        };
        let message = format!("{slot} is down too: {}; bring it back, or give it up with a task as well", trouble(pod));
        self.halt(Block::new(BlockReason::MemberDown, message))
    }

    fn begin_replacement(&mut self, host: HostId, requested: bool) -> Flow {
        let Some(known) = self.member(host).filter(|known| !self.has_left(known)) else { return Continue(()) };
        let (slot, member, claims, is_emptied) = (known.slot, known.member, known.claims, known.is_emptied());
        let serves = known.node.is_some_and(|node| node.serving);
        if let Err(block) = self.check_copies(slot, host)? {
            self.refuse(block);
            return Continue(());
        }
        if serves {
            // A member that serves is taken down by choice, so everything else comes first.
            if !self.is_steady() || self.ledger.change.is_some() || self.members.iter().any(|known| self.is_lost(known))
            {
                return Continue(());
            }
            self.await_calls()?;
            self.await_health(None)?;
        }
        self.await_sources(host)?;
        self.await_streams()?;
        if self.living_views()?.iter().all(|(_, ring)| !ring.has_owner(host)) {
            return Continue(());
        }
        let why = if is_emptied { "its volume is empty" } else { "a task asks for it" };
        self.record(format!("giving up host {host} in {slot}: {why}"), |ledger| {
            ledger.retire(slot);
            if ledger.leaver() == Some(slot) {
                ledger.end_change();
            }
            // An empty data volume is used as it is. It may be a mount that is missing, over a disk that is not.
            if requested {
                let seen = claims.iter().map(|claim| &claim.uid);
                seen.chain(member.claims.values()).for_each(|claim| ledger.discard(claim.clone()));
            }
            let (slot, address) = (slot.clone(), member.address);
            ledger.rescue = Some(Rescue::Replacement { slot, host, address, reserved: Vec::new() });
        })
    }
}
