//! Chooses where nodes join and which ones leave.
//!
//! The emptiest rack gains a node and the fullest gives up its highest ordinal. Ties go by name, so that neither the
//! order of a list nor a restart of the operator changes the choice.

use std::{
    cmp::{Ordering, Reverse},
    collections::{BTreeMap, BTreeSet},
};

use crate::{DatacenterGoal, Ledger, Name, RackId, Slot};

/// Splits `nodes` over `racks` as evenly as possible. The first racks take the remainder.
///
/// ```
/// assert_eq!(ringwright_planner::split_racks(8, 3), [3, 3, 2]);
/// ```
pub fn split_racks(nodes: u32, racks: u32) -> Vec<u32> {
    (0..racks).map(|index| nodes / racks + u32::from(index < nodes % racks)).collect()
}

/// How many nodes each populated rack has.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Shape(BTreeMap<RackId, u32>);

impl<'a> FromIterator<&'a Slot> for Shape {
    fn from_iter<I: IntoIterator<Item = &'a Slot>>(slots: I) -> Self {
        let mut shape = Self::default();
        let slots: Vec<_> = slots.into_iter().collect();
        for run in slots.chunk_by(|a, b| a.rack == b.rack) {
            *shape.0.entry(run[0].rack.clone()).or_default() += u32::try_from(run.len()).unwrap_or(u32::MAX);
        }
        shape
    }
}

impl Shape {
    pub fn total(&self) -> u32 {
        self.0.values().sum()
    }

    pub fn in_rack(&self, rack: &RackId) -> u32 {
        self.0.get(rack).copied().unwrap_or(0)
    }

    pub fn racks(&self) -> impl Iterator<Item = (&RackId, u32)> {
        self.0.iter().map(|(rack, &nodes)| (rack, nodes))
    }

    pub fn racks_of(&self, datacenter: &Name) -> impl Iterator<Item = (&RackId, u32)> {
        self.racks().filter(move |(rack, _)| rack.datacenter == *datacenter)
    }

    pub fn in_datacenter(&self, datacenter: &Name) -> u32 {
        self.racks_of(datacenter).map(|(_, nodes)| nodes).sum()
    }

    pub fn populated_racks(&self, datacenter: &Name) -> u32 {
        self.racks_of(datacenter).map(|_| 1).sum()
    }

    pub fn datacenters(&self) -> BTreeSet<&Name> {
        self.0.keys().map(|rack| &rack.datacenter).collect()
    }

    pub fn add(&mut self, rack: &RackId) {
        match self.0.get_mut(rack) {
            Some(nodes) => *nodes += 1,
            None => self.set(rack, 1),
        }
    }

    pub fn remove(&mut self, rack: &RackId) {
        self.set(rack, self.in_rack(rack).saturating_sub(1));
    }

    pub fn set(&mut self, rack: &RackId, nodes: u32) {
        if nodes == 0 {
            self.0.remove(rack);
        } else {
            self.0.insert(rack.clone(), nodes);
        }
    }

    /// This shape with one datacenter as `goal` wants it.
    pub fn with_goal(&self, datacenter: &Name, goal: Option<&DatacenterGoal>) -> Self {
        let mut target = self.clone();
        target.0.retain(|rack, _| rack.datacenter != *datacenter);
        let Some(goal) = goal else { return target };
        let mut racks: Vec<_> =
            goal.racks.iter().map(|(name, rack)| (RackId::new(datacenter.clone(), name.clone()), rack.size)).collect();
        if let Some(total) = goal.total {
            // The remainder stays where the nodes already are.
            racks.sort_by_key(|(rack, _)| Reverse(self.in_rack(rack)));
            let shares = split_racks(total, u32::try_from(racks.len()).unwrap_or(u32::MAX));
            racks.iter_mut().zip(shares).for_each(|((_, size), share)| *size = share);
        }
        racks.iter().for_each(|(rack, size)| target.set(rack, *size));
        target
    }

    /// The rack that gains the next node on the way to `target`.
    pub fn next_gain<'a>(&self, target: &'a Self) -> Option<&'a RackId> {
        let short = target.racks().filter(|&(rack, wanted)| self.in_rack(rack) < wanted);
        short.map(|(rack, _)| rack).min_by_key(|rack| self.in_rack(rack))
    }

    /// The rack that loses the next node on the way to `target`.
    pub fn next_loss(&self, target: &Self) -> Option<&RackId> {
        let over = self.racks().filter(|&(rack, nodes)| nodes > target.in_rack(rack));
        over.max_by_key(|&(_, nodes)| nodes).map(|(rack, _)| rack)
    }
}

/// The members of `rack`, by ordinal.
pub(crate) fn members_of<'a>(ledger: &'a Ledger, rack: &RackId) -> impl DoubleEndedIterator<Item = &'a Slot> + use<'a> {
    ledger.members.range(rack.slot(0)..=rack.slot(u32::MAX)).map(|(slot, _)| slot)
}

/// The lowest ordinal of `rack` that has no member.
pub(crate) fn first_free(ledger: &Ledger, rack: &RackId) -> Slot {
    let taken = members_of(ledger, rack).zip(0..).take_while(|(slot, position)| slot.ordinal == *position);
    rack.slot(taken.map(|_| 1).sum())
}

/// The replication factor that a node joining `rack` chooses its tokens for.
pub(crate) fn allocation_factor(present: &Shape, target: &Shape, rack: &RackId) -> u32 {
    // Cassandra refuses to start when there is more than one rack, but fewer racks than this factor.
    let two_now = present.in_rack(rack) > 0 && present.populated_racks(&rack.datacenter) == 2;
    if two_now || target.populated_racks(&rack.datacenter) == 2 { 2 } else { 3 }
}

/// Looks up slots that come in ascending order. One walk is much quicker than a search for each.
pub(crate) fn cursor<'a, V>(map: &'a BTreeMap<Slot, V>) -> impl FnMut(&Slot) -> Option<&'a V> {
    let mut entries = map.iter();
    let mut current = entries.next();
    move |slot| loop {
        let (key, value) = current?;
        match key.cmp(slot) {
            Ordering::Less => current = entries.next(),
            Ordering::Equal => {
                current = entries.next();
                return Some(value);
            }
            Ordering::Greater => return None,
        }
    }
}
