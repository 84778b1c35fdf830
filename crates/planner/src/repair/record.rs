//! The ledger's part on repair: how fresh each range is, the segments that run, and those that have failed.

use std::{sync::Arc, time::Duration};

use serde::{Deserialize, Serialize};

use super::{
    freshness::Freshness,
    layout::Table,
    tokens::{Partitioner, Token, TokenRange, bounds},
};
use crate::{HostId, Name, Replication, Timestamp, Uid, replication::is_system};

/// With this many entries of freshness, the record is about 230 KiB.
const MOST_ENTRIES: usize = 6000;
const MOST_SETBACKS: usize = 64;
const MOST_FAILED_RANGES: usize = 1024;
const LONGEST_BACK_OFF: Duration = Duration::from_secs(900);
const SET_REST: Duration = Duration::from_secs(300);
/// Repairs within this part of a cycle are recorded at one time, the earlier, so that their ranges make one entry.
const GRAINS: u32 = 32;

/// What is known of repair.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Repairs {
    pub(crate) partitioner: Partitioner,
    /// The seconds for which a member that is down gets hints. It is unknown until the tables have been read.
    pub(crate) hint_window: Option<u64>,
    /// Whether Cassandra's own scheduler is on.
    pub(crate) scheduler: bool,
    pub(crate) sets: Vec<TableSet>,
    pub(crate) last_set: u64,
    /// The segments that may be running.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub segments: Vec<Segment>,
    /// Oldest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) setbacks: Vec<Setback>,
    /// The repairs in the queue of pending work are paid by segments that began at this time or later.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) owed_since: Option<Timestamp>,
}

/// Tables of one keyspace that are repaired together.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct TableSet {
    /// It changes when the set gains a table or a replica, so that no segment which lacked those counts.
    pub id: u64,
    pub keyspace: Name,
    pub replication: Replication,
    /// Sorted.
    pub tables: Arc<[Name]>,
    /// Their `gc_grace_seconds`, unless that is under the floor.
    pub grace: Option<u32>,
    /// Whether they are repaired unasked.
    pub routine: bool,
    /// The deadline of what has never been repaired counts from this.
    pub since: Timestamp,
    /// The pace allows the next routine segment from this on.
    pub next: Timestamp,
    /// More has failed than can be remembered, so no segment begins before this.
    pub rests_until: Option<Timestamp>,
    /// Segments have timed out, so the usual width is halved this often. Each cycle that ends undoes one.
    pub halvings: u32,
    pub freshness: Freshness,
}

/// One repair command. Its replicas take part in no other until it is known to have ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Segment {
    pub(crate) set: u64,
    /// What it repairs.
    pub ranges: Vec<TokenRange>,
    /// The member that it was sent to.
    pub coordinator: HostId,
    /// The launcher run in which that member's number for it holds.
    pub(crate) run: Uid,
    /// The nodes that take part.
    pub replicas: Vec<HostId>,
    /// When it was recorded, which is before it began.
    pub began: Timestamp,
    /// How often these ranges had failed before.
    pub(crate) failures: u32,
    /// Whether it would be narrower if its set's segments were halved.
    pub(crate) wide: bool,
    /// By how many milliseconds it has put off its set's next segment. That is taken back unless it succeeds.
    pub(crate) paced: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) ending: Option<Ending>,
}

/// Why a segment will not count. It may still be running.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Ending {
    /// Nobody knows how it went.
    Lost,
    Failed(String),
    /// It ran out of time, and its replicas are told to stop.
    Aborted,
}

/// Ranges whose last segment failed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Setback {
    pub set: u64,
    pub ranges: Vec<TokenRange>,
    pub failures: u32,
    pub at: Timestamp,
    pub retry_at: Timestamp,
    /// They have timed out, so no segment of them is wider than the ring halved this often.
    pub halvings: u32,
    pub error: String,
}

impl Segment {
    pub(crate) fn width(&self) -> u128 {
        self.ranges.iter().map(|range| range.width()).sum()
    }

    /// What is to be remembered if it fails now.
    pub(crate) fn setback(&self, error: String, now: Timestamp) -> Setback {
        let pause = Duration::from_secs(1 << self.failures.min(16)).min(LONGEST_BACK_OFF);
        let (set, ranges, failures) = (self.set, self.ranges.clone(), self.failures.saturating_add(1));
        Setback { set, ranges, failures, at: now, retry_at: now.after(pause), halvings: 0, error }
    }
}

impl TableSet {
    /// The time within which every range is to be repaired again.
    pub fn cycle(&self) -> Duration {
        Duration::from_secs(self.grace.unwrap_or(Table::DEFAULT_GRACE).into()) / 2
    }

    /// A range is due if its last repair began before this. The rest of the cycle is for getting to it.
    pub fn due_before(&self, now: Timestamp) -> Timestamp {
        now.before(self.cycle() / 5 * 4)
    }

    pub fn is_due(&self, ring: TokenRange, now: Timestamp) -> bool {
        self.freshness.oldest(ring) < Some(self.due_before(now))
    }

    /// Whether some range has gone unrepaired for a whole cycle.
    pub fn is_late(&self, ring: TokenRange, now: Timestamp) -> bool {
        now >= self.behind_since(ring).after(self.cycle())
    }

    /// When the range that is furthest behind was last repaired, or first known.
    pub fn behind_since(&self, ring: TokenRange) -> Timestamp {
        self.freshness.stretches(ring).map(|(_, at)| at.unwrap_or(self.since)).min().unwrap_or(self.since)
    }

    /// Whether its record still holds under `replication`, which is so if no range has gained a replica.
    pub fn holds_under(&self, replication: &Replication) -> bool {
        match (&self.replication, replication) {
            (old @ Replication::PerDatacenter(_), Replication::PerDatacenter(new)) => {
                new.iter().all(|(datacenter, factor)| *factor <= old.factor(datacenter))
            }
            (old, new) => old == new,
        }
    }

    /// Its tables, for people.
    pub fn describe(&self) -> String {
        match &*self.tables {
            [only] => format!("{}.{only}", self.keyspace),
            all => format!("{} tables of {}", all.len(), self.keyspace),
        }
    }
}

impl Repairs {
    pub(crate) fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub(crate) fn set(&self, id: u64) -> Option<&TableSet> {
        self.sets.iter().find(|set| set.id == id)
    }

    pub(crate) fn set_mut(&mut self, id: u64) -> Option<&mut TableSet> {
        self.sets.iter_mut().find(|set| set.id == id)
    }

    /// Each table that there is a record of, with its keyspace.
    pub fn tables(&self) -> impl Iterator<Item = (&Name, &Name)> {
        self.sets.iter().flat_map(|set| set.tables.iter().map(|table| (&set.keyspace, table)))
    }

    /// Gives, for a token of `table`, the time before which every replica has all that was written there.
    /// `replication` is the keyspace's present one.
    pub fn repaired(
        &self,
        keyspace: &Name,
        replication: &Replication,
        table: &Name,
    ) -> impl Fn(Token) -> Option<Timestamp> {
        let set = self.sets.iter().find(|set| set.keyspace == *keyspace && set.tables.binary_search(table).is_ok());
        let set = set.filter(|set| set.holds_under(replication));
        move |token| set?.freshness.at(token)
    }

    /// The shortest `gc_grace_seconds` among the users' tables that have replicas in `datacenter`, with its set.
    pub(crate) fn shortest_grace(&self, datacenter: &Name) -> Option<(Duration, &TableSet)> {
        let is_there = |how: &Replication| !matches!(how, Replication::PerDatacenter(_)) || how.factor(datacenter) > 0;
        let sets = self.sets.iter().filter(|set| !is_system(&set.keyspace) && is_there(&set.replication));
        let graces = sets.filter_map(|set| Some((set.grace?, set)));
        graces.min_by_key(|(grace, _)| *grace).map(|(grace, set)| (Duration::from_secs(grace.into()), set))
    }

    /// Counts a segment that has succeeded. Its time is never rounded down past `mark`, from which something is owed.
    pub(crate) fn credit(&mut self, segment: &Segment, mark: Option<Timestamp>) {
        self.clear_setbacks(segment.set, &segment.ranges);
        let ring = self.partitioner.ring();
        let Some(set) = self.set_mut(segment.set) else { return };
        let was_due = set.is_due(ring, segment.began);
        let floor = Some(segment.began.before(set.cycle() / GRAINS)).max(mark);
        let near = set.freshness.times().filter(|at| Some(*at) >= floor && *at <= segment.began).max();
        set.freshness = set.freshness.repaired(&segment.ranges, near.unwrap_or(segment.began));
        set.halvings = set.halvings.saturating_sub((was_due && !set.is_due(ring, segment.began)).into());
        self.shrink();
    }

    fn entries(&self) -> usize {
        self.sets.iter().map(|set| set.freshness.len()).sum()
    }

    pub(super) fn shrink(&mut self) {
        for _ in MOST_ENTRIES..self.entries() {
            let largest = self.sets.iter_mut().map(|set| &mut set.freshness).max_by_key(|one| one.len());
            largest.into_iter().for_each(Freshness::coarsen);
        }
    }

    /// Whether `set` may soon be coarsened. Scattered repairs would then be forgotten as fast as they are done.
    pub(crate) fn is_crowded(&self, set: &TableSet) -> bool {
        let entries = self.entries();
        entries > MOST_ENTRIES / 3 * 2 && set.freshness.len() * self.sets.len() >= entries
    }

    pub(crate) fn set_back(&mut self, setback: Setback) {
        self.clear_setbacks(setback.set, &setback.ranges);
        let rested = Some(setback.at.after(SET_REST));
        self.setbacks.extend(self.set(setback.set).is_some().then_some(setback));
        let ranges = |all: &[Setback]| all.iter().map(|one| one.ranges.len()).sum::<usize>();
        while self.setbacks.len() > MOST_SETBACKS || ranges(&self.setbacks) > MOST_FAILED_RANGES {
            // What is forgotten would be tried again at once, so its whole set rests instead.
            let Setback { set, .. } = self.setbacks.remove(0);
            self.set_mut(set).into_iter().for_each(|set| set.rests_until = rested);
        }
    }

    fn clear_setbacks(&mut self, set: u64, tried: &[TokenRange]) {
        let bounds = bounds(tried);
        for setback in self.setbacks.iter_mut().filter(|setback| setback.set == set) {
            let parts = setback.ranges.iter().flat_map(|failed| failed.split(&bounds));
            setback.ranges = parts.filter(|part| tried.iter().all(|range| range.within(*part).is_none())).collect();
        }
        self.setbacks.retain(|setback| !setback.ranges.is_empty());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn range(start: i128, end: i128) -> TokenRange {
        TokenRange(Token(start), Token(end))
    }

    fn record() -> Repairs {
        let set = r#"{"id": 1, "keyspace": "k", "replication": REPLICATION, "tables": ["t"], "routine": true,
                      "since": 0, "next": 0, "halvings": 0, "freshness": []}"#;
        let set = set.replace("REPLICATION", &serde_json::json!(Replication::Simple(3)).to_string());
        Repairs { sets: vec![serde_json::from_str(&set).unwrap()], ..Repairs::default() }
    }

    fn failure(range: TokenRange) -> Setback {
        let (at, error) = (Timestamp(0), String::new());
        Setback { set: 1, ranges: vec![range], failures: 1, at, retry_at: at, halvings: 0, error }
    }

    #[test]
    fn a_try_at_a_part_of_a_failed_range_leaves_the_rest_of_it_failed() {
        let mut record = record();
        record.set_back(failure(range(0, 30)));
        record.clear_setbacks(1, &[range(10, 20)]);
        assert_eq!(record.setbacks[0].ranges, [range(0, 10), range(20, 30)]);
    }

    #[test]
    fn a_set_rests_once_a_failure_of_it_is_forgotten() {
        let mut record = record();
        (0..MOST_SETBACKS as i128).for_each(|start| record.set_back(failure(range(start, start + 1))));
        assert_eq!(record.sets[0].rests_until, None);
        record.set_back(failure(range(-2, -1)));
        assert_eq!((record.sets[0].rests_until, record.setbacks.len()), (Some(Timestamp(300_000)), MOST_SETBACKS));
    }
}
