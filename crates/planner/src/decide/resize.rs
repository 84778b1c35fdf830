//! Decides how much of the spec may be pursued, and begins the next join or departure.

use std::{collections::BTreeSet, ops::ControlFlow::Continue};

use super::{Flow, Pass, recovery, wait};
use crate::{
    Block, BlockReason, Keyspaces, Name, Slot,
    capacity::Forecast,
    ledger::Change,
    replication,
    topology::{Shape, first_free, members_of},
};

impl Pass<'_> {
    /// Refuses a spec that cannot be used, or that changes what the data depends on.
    pub(super) fn check_spec(&mut self) {
        if let Some(refusal) = &self.goal.refusal {
            self.held = true;
            return self.refuse(refusal.clone());
        }
        if self.ledger.may_hold_data() {
            for (name, pinned, wanted) in self.cluster.pins.changes(&self.goal.pins) {
                self.held = true;
                let message = format!("{name} is fixed at {pinned} and cannot become {wanted}; set it back");
                self.block(BlockReason::ImmutableField, message);
            }
        }
        self.check_storage();
    }

    /// Until the first node may have started, the values to pin follow the spec.
    pub(super) fn pin_until_founded(&self) -> Flow {
        if self.held || self.ledger.may_hold_data() {
            return Continue(());
        }
        let pins = recovery::pins(self.goal);
        if *self.cluster.pins == pins {
            return Continue(());
        }
        let cluster = crate::launch::Identity::new(self.cluster.id.clone(), pins);
        self.record("the cluster has no data yet, so its fixed values can change", |ledger| {
            ledger.cluster = Some(cluster)
        })
    }

    /// The shape to work towards: the goal's, except that a datacenter whose change is refused stays as it is.
    pub(super) fn target(&mut self) -> Shape {
        let mut target = self.shape.clone();
        if self.held || self.goal.stopped || self.awaits_upgrade() || self.is_mixed() {
            return target;
        }
        let present: Vec<Name> = self.shape.datacenters().into_iter().cloned().collect();
        let mut datacenters: Vec<_> =
            present.iter().chain(self.goal.datacenters.keys()).collect::<BTreeSet<_>>().into_iter().collect();
        // Growth comes first, so a keyspace that spans datacenters can count on it.
        let wanted_size = |name: &Name| self.goal.datacenters.get(name).map_or(0, |datacenter| datacenter.size());
        datacenters.sort_by_key(|name| wanted_size(name) < u64::from(self.shape.in_datacenter(name)));
        for datacenter in datacenters {
            let wanted = target.with_goal(datacenter, self.goal.datacenters.get(datacenter));
            match self.check_change(datacenter, &wanted) {
                Ok(()) => target = wanted,
                Err(block) => self.refuse(block),
            }
        }
        target
    }

    /// Checks the whole way from here to `wanted` before its first step.
    fn check_change(&self, datacenter: &Name, wanted: &Shape) -> Result<(), Block> {
        let goal = self.goal.datacenters.get(datacenter);
        let alone = self.shape.with_goal(datacenter, goal);
        if goal.is_some() && wanted.in_datacenter(datacenter) == 0 {
            let message = format!("datacenter {datacenter} needs at least one node; raise its size");
            return Err(Block::new(BlockReason::InvalidSpec, message));
        }
        if alone == self.shape {
            return Ok(());
        }
        let keyspaces = self.seen.keyspaces.as_deref();
        if let Some(keyspaces) = keyspaces.filter(|_| self.shape.next_loss(&alone).is_some()) {
            replication::check(keyspaces, wanted, datacenter)?;
        }
        if let Some(keyspaces) =
            keyspaces.filter(|_| self.shape.in_datacenter(datacenter) == 0 && self.shape.total() > 0)
        {
            replication::check_new_datacenter(keyspaces, datacenter)?;
        }
        let Some(goal) = goal else { return self.check_room(&alone, keyspaces) };
        let dropped = self.shape.racks_of(datacenter).find(|(rack, _)| !goal.racks.contains_key(&rack.name));
        let added = alone.racks_of(datacenter).find(|(rack, _)| self.shape.in_rack(rack) == 0);
        if let Some(((dropped, _), (added, _))) = dropped.zip(added) {
            let message = format!(
                "rack {dropped} is removed and {added} added in one edit, but a rack cannot be renamed; \
                 put {0} back, and to move its data add {1} first and remove {0} once that is done",
                dropped.name, added.name
            );
            return Err(Block::new(BlockReason::ImmutableField, message));
        }
        self.check_room(&alone, keyspaces)
    }

    fn check_room(&self, wanted: &Shape, keyspaces: Option<&Keyspaces>) -> Result<(), Block> {
        // Loads mean little while data is on the move, and a member that is down is a better reason than its silence.
        match keyspaces.filter(|_| self.is_steady() && self.members.iter().all(|known| known.is_up())) {
            Some(keyspaces) => {
                Forecast::new(self.ledger, &self.shape, self.seen, keyspaces).check_plan(self.goal, wanted)
            }
            None => Ok(()),
        }
    }

    /// A free slot below a member. Only a rack's last pod can be taken away, so it is filled even if the rack shrinks.
    pub(super) fn hole(&self, target: &Shape) -> Option<Slot> {
        let may_grow = !self.held && !self.goal.stopped && !self.awaits_upgrade() && !self.is_mixed();
        let racks = self.shape.racks().filter(|(rack, _)| may_grow && target.in_rack(rack) > 0);
        let mut uneven = racks.filter(|(rack, nodes)| {
            members_of(self.ledger, rack).next_back().is_some_and(|last| last.ordinal >= *nodes)
        });
        uneven.next().map(|(rack, _)| first_free(self.ledger, rack))
    }

    pub(super) fn grow(&mut self, target: &Shape) -> Flow {
        let next = self.hole(target).or_else(|| Some(first_free(self.ledger, self.shape.next_gain(target)?)));
        let Some(slot) = next else { return Continue(()) };
        if self.leftovers().any(|(other, _)| *other == slot) {
            return wait(format!("waiting for the claims of the last {slot} to go"));
        }
        self.await_calls()?;
        self.await_health(None)?;
        if !self.members.is_empty() {
            self.keyspaces()?;
        }
        let spare = self.claims(&slot).iter().map(|claim| claim.uid.clone()).collect();
        self.record(format!("adding {slot}"), |ledger| {
            ledger.change = Some(Change::Join { slot, ticketed: false, spare })
        })
    }

    pub(super) fn shrink(&mut self, target: &Shape) -> Flow {
        let last = self.shape.next_loss(target).and_then(|rack| members_of(self.ledger, rack).next_back());
        let Some((slot, member)) = last.and_then(|slot| self.ledger.members.get_key_value(slot)) else {
            return Continue(());
        };
        self.await_calls()?;
        self.await_health(None)?;
        // Without the keyspaces, the target has not been checked.
        self.keyspaces()?;
        self.record(format!("removing {slot}"), |ledger| {
            ledger.change = Some(Change::Departure { slot: slot.clone(), host: member.host, sent: false, left: false });
        })
    }
}
