//! What Cassandra does with a repair of ranges, and when each probe was really last repaired.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use ringwright_planner::{
    HostId, Name, Slot, Timestamp,
    operation::Scope,
    repair::{Catalog, Partitioner, Table, Token, TokenRange},
};

use super::{Job, Nodes};
use crate::{Invariant, model::probes};

/// The table that a keyspace has until a test defines others.
pub const DEFAULT_TABLE: &str = "rows";
/// The bytes that a replica validates in a second.
const VALIDATION_RATE: f64 = (50 << 20) as f64;

/// A repair command that has not ended.
#[derive(Clone, Debug)]
pub struct Session {
    pub job: Job,
    pub coordinator: HostId,
    pub replicas: BTreeSet<HostId>,
    pub scope: Scope,
    pub began: Timestamp,
    /// When it ends, unless it hangs.
    pub due: Option<Timestamp>,
    /// Whether a deposed leader sent it.
    pub late: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Repairs {
    pub running: Vec<Session>,
    /// Those that have succeeded, with their ends.
    pub done: Vec<(Session, Timestamp)>,
    /// The nodes that have been told to end their repairs.
    pub aborted_on: BTreeSet<HostId>,
    pub hint_window: Duration,
    pub scheduler: bool,
    /// A repair of one of these tokens fails.
    pub bad_tokens: Vec<Token>,
    /// A repair of this token hangs.
    pub hangs_at: Option<Token>,
    /// A repair of more than this share of the ring hangs.
    pub hangs_above: Option<f64>,
    pub(in crate::model) tables: BTreeMap<Name, Vec<Table>>,
    /// When the last repair began that covered each probe, by keyspace and table.
    pub(crate) synced: BTreeMap<(Name, Name), BTreeMap<usize, Timestamp>>,
    /// The calls that wait until a host coordinates no repair.
    awaited: Vec<(Job, HostId)>,
}

impl Nodes {
    /// Gives `keyspace` these tables, and no others.
    pub fn define_tables(&mut self, keyspace: Name, tables: Vec<Table>) {
        self.repairs.tables.insert(keyspace, tables);
        self.change_schema();
    }

    pub(crate) fn tables(&self, keyspace: &Name) -> Vec<Table> {
        self.repairs.tables.get(keyspace).cloned().unwrap_or_else(|| vec![Table::new(DEFAULT_TABLE)])
    }

    /// What any node's system tables say.
    pub fn catalog(&self) -> Catalog {
        let mut catalog = Catalog::default();
        (catalog.owners, catalog.hint_window) = (self.ring.token_owners(), self.repairs.hint_window);
        catalog.tables = self.ring.keyspaces.keys().map(|name| (name.clone(), self.tables(name))).collect();
        catalog.scheduler = self.repairs.scheduler;
        catalog
    }

    pub(in crate::model) fn begin_repair(&mut self, slot: &Slot, job: Job, scope: &Scope) -> Result<(), String> {
        let coordinator = self.sites.get(slot).and_then(|site| site.disk.host).ok_or("connection reset")?;
        let (mut replicas, tables) = (BTreeSet::new(), self.tables(&scope.keyspace));
        for range in &scope.ranges {
            let theirs = self.ring.replicas_of(&scope.keyspace, *range)?;
            if !theirs.contains(&coordinator) || theirs.len() < 2 {
                return Err(format!("Nothing to repair for {range}"));
            }
            replicas.extend(theirs);
        }
        let table = |name: &Name| tables.iter().find(|table| table.name == *name).ok_or("Unknown keyspace/cf pair");
        let on_a_node = scope.tables.iter().map(|name| Ok(table(name)?.bytes as f64)).sum::<Result<f64, &str>>()?;
        if replicas.iter().any(|host| self.ring.entries.get(host).is_none_or(|entry| !entry.alive)) {
            return Err("Endpoint not alive".to_owned());
        }
        let is_shared = |other: &&Session| !other.late && !self.sends_late && !other.replicas.is_disjoint(&replicas);
        let clash = self.repairs.running.iter().find(is_shared).map(|other| other.scope.keyspace.clone());
        let harm = |keyspace| format!("{slot} begins a repair with a node that is in one of {keyspace}");
        self.accidents.extend(clash.map(|keyspace| (Invariant::SegmentsApart, harm(keyspace))));

        let share: f64 = scope.ranges.iter().map(|range| Partitioner::Murmur3.share(range.width())).sum();
        let copies = scope
            .ranges
            .first()
            .map_or(Ok(1), |one| self.ring.replicas_of(&scope.keyspace, *one).map(|all| all.len()))?;
        let validation = share * on_a_node * self.ring.size() as f64 / copies as f64 / VALIDATION_RATE;
        let end =
            self.in_ticks(if self.move_ticks.is_some() { 0 } else { 2 }).after(Duration::from_secs_f64(validation));
        let hangs = self.repairs.hangs_above.is_some_and(|most| share > most)
            || self.repairs.hangs_at.is_some_and(|token| scope.ranges.iter().any(|range| range.contains(token)));
        let due = (!hangs).then_some(end);
        let (scope, began, late) = (scope.clone(), self.now, self.sends_late);
        self.repairs.running.push(Session { job, coordinator, replicas, scope, began, due, late });
        Ok(())
    }

    pub(in crate::model) fn await_repairs(&mut self, slot: &Slot, job: Job) {
        self.repairs.awaited.extend(self.sites.get(slot).and_then(|site| site.disk.host).map(|host| (job, host)));
    }

    /// Fails every repair that the node in `slot` takes part in.
    pub(in crate::model) fn fail_repairs(&mut self, slot: &Slot, error: &str) -> Option<HostId> {
        let host = self.sites.get(slot)?.disk.host?;
        let failed = self.repairs.running.extract_if(.., |session| session.replicas.contains(&host));
        self.results.extend(failed.map(|session| (session.job, Err(error.to_owned()))));
        Some(host)
    }

    /// Returns whether one is still running.
    pub(in crate::model) fn end_repairs(&mut self) -> bool {
        let (now, was_busy) = (self.now, !self.repairs.running.is_empty() || !self.repairs.awaited.is_empty());
        let ended: Vec<_> = self.repairs.running.extract_if(.., |one| one.due.is_some_and(|due| due <= now)).collect();
        for session in ended {
            let outcome = self.end_repair(&session);
            self.results.insert(session.job, outcome.map_err(str::to_owned));
            self.repairs.done.extend(outcome.ok().map(|()| (session, now)));
        }
        let Repairs { running, awaited, .. } = &mut self.repairs;
        let quiet = awaited.extract_if(.., |(_, host)| running.iter().all(|session| session.coordinator != *host));
        self.results.extend(quiet.map(|(job, _)| (job, Ok(()))));
        was_busy
    }

    fn end_repair(&mut self, Session { scope, replicas, began, .. }: &Session) -> Result<(), &'static str> {
        let covers = |token: Token| scope.ranges.iter().any(|range: &TokenRange| range.contains(token));
        let tables = self.tables(&scope.keyspace);
        if self.repairs.bad_tokens.iter().any(|token| covers(*token)) {
            return Err("Validation failed");
        }
        if !scope.tables.iter().all(|name| tables.iter().any(|table| table.name == *name)) {
            return Err("Table was dropped");
        }
        for (probe, _) in probes().filter(|(_, token)| covers(*token)) {
            self.ring.repair_probe(&scope.keyspace, probe, replicas);
            for table in &scope.tables {
                let at = self.repairs.synced.entry((scope.keyspace.clone(), table.clone())).or_default().entry(probe);
                at.and_modify(|at| *at = (*at).max(*began)).or_insert(*began);
            }
        }
        Ok(())
    }
}
