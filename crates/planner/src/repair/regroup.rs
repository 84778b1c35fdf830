//! Sorts the tables into sets, so that each keeps no more freshness than it has earned.

use std::collections::BTreeMap;

use super::{
    freshness::Freshness,
    layout::{Layout, Table},
    policy::RepairPolicy,
    record::{Repairs, TableSet},
};
use crate::{HostId, Name, Replication, Timestamp};

/// The tables of one keyspace that a task names. They are kept apart from the others.
pub(crate) type Asked<'a> = (&'a Name, &'a [Name]);

/// What tables need to have in common to share a set: their grace, whether they are routine, and the tasks.
type Kind = (Option<u32>, bool, Vec<bool>);

impl Repairs {
    /// The record for the tables of `layout`. `members` are our hosts, sorted.
    pub(crate) fn regrouped(
        &self,
        layout: &Layout,
        members: &[HostId],
        (policy, asked): (&RepairPolicy, &[Asked]),
        now: Timestamp,
    ) -> Self {
        let (partitioner, scheduler, hint_window) =
            (layout.partitioner, layout.scheduler, layout.hint_window.as_secs());
        let mut next = Self { partitioner, scheduler, hint_window: Some(hint_window), ..self.clone() };
        next.sets.clear();
        for (keyspace, placement, tables) in layout.keyspaces().filter(|(_, placement, _)| placement.copies > 1) {
            // Only a replica can coordinate a range. Where all nodes are ours, every range has one.
            let is_ours = |host: &u32| members.binary_search(&layout.hosts[*host as usize]).is_ok();
            let mut reach = placement.ranges().map(|replicas| replicas.iter().any(is_ours));
            let is_whole = members.len() == layout.hosts.len() || reach.clone().all(|is| is);
            if !is_whole && !reach.any(|is| is) {
                continue;
            }
            let before: Vec<_> = self.sets.iter().filter(|set| set.keyspace == *keyspace).collect();
            let mut parts = BTreeMap::<(Kind, Option<usize>), Vec<Name>>::new();
            for table @ Table { name, grace, .. } in tables {
                let tasks = asked.iter().map(|(named, only)| *named == keyspace && only.contains(name)).collect();
                let grace = Some(*grace).filter(|grace| *grace >= policy.grace_floor.max(1));
                let origin = before.iter().position(|set| set.tables.binary_search(name).is_ok());
                parts
                    .entry(((grace, is_whole && policy.includes(keyspace, table), tasks), origin))
                    .or_default()
                    .push(name.clone());
            }
            let mut last_kind = None;
            for ((kind, origin), tables) in parts {
                let mut set = next.continuing(origin.map(|index| before[index]), keyspace, &placement.replication, now);
                (set.tables, set.grace, set.routine) = (tables.into(), kind.0, kind.1);
                match next.sets.pop_if(|last| last_kind.as_ref() == Some(&kind) && self.may_merge(last, &set, now)) {
                    Some(last) => next.merge(last, &set),
                    None => next.sets.push(set),
                }
                last_kind = Some(kind);
            }
        }
        next.sets.sort_by_key(|set| set.id);
        next.setbacks.retain(|setback| next.sets.iter().any(|set| set.id == setback.set));
        next.shrink();
        next
    }

    fn new_id(&mut self) -> u64 {
        self.last_set += 1;
        self.last_set
    }

    /// A set for tables that were in `origin`, or are new.
    fn continuing(
        &mut self,
        origin: Option<&TableSet>,
        keyspace: &Name,
        how: &Replication,
        now: Timestamp,
    ) -> TableSet {
        match origin.filter(|origin| origin.holds_under(how)) {
            Some(origin) => {
                let id = if self.set(origin.id).is_some() { self.new_id() } else { origin.id };
                TableSet { id, replication: how.clone(), ..origin.clone() }
            }
            None => TableSet {
                id: self.new_id(),
                keyspace: keyspace.clone(),
                replication: how.clone(),
                tables: [].into(),
                grace: None,
                routine: false,
                since: origin.map_or(now, |origin| origin.behind_since(self.partitioner.ring())),
                next: Timestamp(0),
                rests_until: None,
                halvings: 0,
                freshness: Freshness::default(),
            },
        }
    }

    /// Whether the two can be one at no cost, or at that of repairing one of them early.
    fn may_merge(&self, one: &TableSet, other: &TableSet, now: Timestamp) -> bool {
        let ring = self.partitioner.ring();
        let is_running = self.segments.iter().any(|segment| [one.id, other.id].contains(&segment.set));
        let are_whole = [one, other].iter().all(|set| set.freshness.oldest(ring).is_some());
        (one.freshness == other.freshness && !is_running)
            || (are_whole && (one.is_due(ring, now) || other.is_due(ring, now)))
    }

    fn merge(&mut self, mut set: TableSet, other: &TableSet) {
        let mut tables = [&*set.tables, &*other.tables].concat();
        tables.sort();
        (set.id, set.tables, set.freshness) = (self.new_id(), tables.into(), set.freshness.older(&other.freshness));
        (set.since, set.next) = (set.since.min(other.since), set.next.min(other.next));
        set.halvings = set.halvings.max(other.halvings);
        self.sets.push(set);
    }
}
