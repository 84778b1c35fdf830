//! Chooses where nodes join and which ones leave.
//!
//! The emptiest rack gains a node and the fullest gives up its highest ordinal. Ties go by name, so that neither the
//! order of a list nor a restart of the operator changes the choice.

use std::{
    cmp::{Ordering, Reverse},
    collections::BTreeMap,
};

use crate::{
    DatacenterGoal, Goal, Keyspaces, Ledger, Name, RackId, RackSizes, Slot, replication::user_keyspaces, split_racks,
};

/// The size of each rack once `goal` is reached from `present`. A remainder stays where the nodes already are.
///
/// ```
/// use ringwright_planner::{DatacenterGoal, Goal, RackId, RackSizes, topology};
///
/// let goal = Goal::new().with_datacenter("dc1", DatacenterGoal::spread(4, ["a", "b", "c"]));
/// let sizes = topology::rack_sizes(&goal, &RackSizes::default());
/// assert_eq!((sizes.in_rack(&RackId::new("dc1", "a")), sizes.total()), (2, 4));
/// ```
pub fn rack_sizes(goal: &Goal, present: &RackSizes) -> RackSizes {
    let datacenters = present.datacenters().into_iter().chain(goal.datacenters.keys());
    datacenters.fold(present.clone(), |sizes, name| with_goal(&sizes, name, goal.datacenters.get(name)))
}

/// Where the next node joins on the way to `target`, which [`rack_sizes`] gives.
///
/// A free slot below a member comes first, even if its rack is to shrink: only a rack's last pod can be taken away.
pub fn next_to_join(ledger: &Ledger, target: &RackSizes) -> Option<Slot> {
    hole(ledger, target).or_else(|| Some(first_free(ledger, ledger.rack_sizes().next_gain(target)?)))
}

/// The member that leaves next on the way to `target`. All joins come first, and [`decide`](crate::decide) may refuse
/// the change, for example for a keyspace's replication.
pub fn next_to_leave<'a>(ledger: &'a Ledger, target: &RackSizes) -> Option<&'a Slot> {
    members_of(ledger, ledger.rack_sizes().next_loss(target)?).next_back()
}

/// `present` with one datacenter as `goal` wants it.
pub(crate) fn with_goal(present: &RackSizes, datacenter: &Name, goal: Option<&DatacenterGoal>) -> RackSizes {
    let mut target = present.clone();
    present.racks_of(datacenter).for_each(|(rack, _)| target.set(rack, 0));
    let Some(goal) = goal else { return target };
    let mut racks: Vec<_> =
        goal.racks.iter().map(|(name, rack)| (RackId::new(datacenter.clone(), name.clone()), rack.size)).collect();
    if let Some(total) = goal.total {
        racks.sort_by_key(|(rack, _)| Reverse(present.in_rack(rack)));
        let shares = split_racks(total, u32::try_from(racks.len()).unwrap_or(u32::MAX));
        racks.iter_mut().zip(shares).for_each(|((_, size), share)| *size = share);
    }
    racks.iter().for_each(|(rack, size)| target.set(rack, *size));
    target
}

/// A free slot below a member, in a rack that is to stay.
pub(crate) fn hole(ledger: &Ledger, target: &RackSizes) -> Option<Slot> {
    let sizes = ledger.rack_sizes();
    let is_uneven = |(rack, nodes): &(&RackId, u32)| {
        target.in_rack(rack) > 0 && members_of(ledger, rack).next_back().is_some_and(|last| last.ordinal >= *nodes)
    };
    sizes.racks().find(is_uneven).map(|(rack, _)| first_free(ledger, rack))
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

/// The replication factor that a node joining `rack` chooses its tokens for: the highest in use there, up to 3.
pub(crate) fn allocation_factor(
    present: &RackSizes,
    target: &RackSizes,
    rack: &RackId,
    keyspaces: Option<&Keyspaces>,
) -> u32 {
    let demands =
        keyspaces.into_iter().flat_map(user_keyspaces).filter_map(|(_, one)| one.demand(target, &rack.datacenter));
    let used = demands.map(|(factor, _)| factor).filter(|factor| *factor > 0).max().unwrap_or(3);
    // Cassandra refuses to start when there is more than one rack, but fewer racks than this factor.
    let two_now = present.in_rack(rack) > 0 && present.populated_racks(&rack.datacenter) == 2;
    used.min(if two_now || target.populated_racks(&rack.datacenter) == 2 { 2 } else { 3 })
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
