//! How nodes are spread over racks.

use std::collections::{BTreeMap, BTreeSet};

use crate::{Name, RackId, Slot};

/// Splits `nodes` over `racks` as evenly as possible. The first racks take the remainder.
///
/// ```
/// assert_eq!(ringwright_vocabulary::split_racks(8, 3), [3, 3, 2]);
/// ```
pub fn split_racks(nodes: u32, racks: u32) -> Vec<u32> {
    (0..racks).map(|index| nodes / racks + u32::from(index < nodes % racks)).collect()
}

/// How many nodes each populated rack has.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RackSizes(BTreeMap<RackId, u32>);

impl<'a> FromIterator<&'a Slot> for RackSizes {
    fn from_iter<I: IntoIterator<Item = &'a Slot>>(slots: I) -> Self {
        let mut sizes = Self::default();
        let slots: Vec<_> = slots.into_iter().collect();
        for run in slots.chunk_by(|a, b| a.rack == b.rack) {
            *sizes.0.entry(run[0].rack.clone()).or_default() += u32::try_from(run.len()).unwrap_or(u32::MAX);
        }
        sizes
    }
}

impl RackSizes {
    /// The nodes of all racks.
    pub fn total(&self) -> u32 {
        self.0.values().sum()
    }

    /// The nodes of one rack.
    pub fn in_rack(&self, rack: &RackId) -> u32 {
        self.0.get(rack).copied().unwrap_or(0)
    }

    /// Each rack that has nodes, and how many.
    pub fn racks(&self) -> impl Iterator<Item = (&RackId, u32)> {
        self.0.iter().map(|(rack, &nodes)| (rack, nodes))
    }

    /// The same for one datacenter.
    pub fn racks_of(&self, datacenter: &Name) -> impl Iterator<Item = (&RackId, u32)> {
        self.racks().filter(move |(rack, _)| rack.datacenter == *datacenter)
    }

    /// The nodes of one datacenter.
    pub fn in_datacenter(&self, datacenter: &Name) -> u32 {
        self.racks_of(datacenter).map(|(_, nodes)| nodes).sum()
    }

    /// How many racks of `datacenter` have nodes.
    pub fn populated_racks(&self, datacenter: &Name) -> u32 {
        self.racks_of(datacenter).map(|_| 1).sum()
    }

    /// The datacenters that have nodes.
    pub fn datacenters(&self) -> BTreeSet<&Name> {
        self.0.keys().map(|rack| &rack.datacenter).collect()
    }

    /// Counts one more node in `rack`.
    pub fn add(&mut self, rack: &RackId) {
        match self.0.get_mut(rack) {
            Some(nodes) => *nodes += 1,
            None => self.set(rack, 1),
        }
    }

    /// Counts one node fewer in `rack`.
    pub fn remove(&mut self, rack: &RackId) {
        self.set(rack, self.in_rack(rack).saturating_sub(1));
    }

    /// Sets the size of `rack`.
    pub fn set(&mut self, rack: &RackId, nodes: u32) {
        if nodes == 0 {
            self.0.remove(rack);
        } else {
            self.0.insert(rack.clone(), nodes);
        }
    }

    /// The rack that gains the next node on the way to `target`: the emptiest, and of those the first by name.
    pub fn next_gain<'a>(&self, target: &'a Self) -> Option<&'a RackId> {
        let short = target.racks().filter(|&(rack, wanted)| self.in_rack(rack) < wanted);
        short.map(|(rack, _)| rack).min_by_key(|rack| self.in_rack(rack))
    }

    /// The rack that loses the next node on the way to `target`: the fullest, and of those the last by name.
    pub fn next_loss(&self, target: &Self) -> Option<&RackId> {
        let over = self.racks().filter(|&(rack, nodes)| nodes > target.in_rack(rack));
        over.max_by_key(|&(_, nodes)| nodes).map(|(rack, _)| rack)
    }
}
