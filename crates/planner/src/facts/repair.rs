//! Which ranges want a repair, and what keeps them from it.

use std::collections::BTreeSet;

use super::{Facts, Known};
use crate::{
    HostId, Name, Timestamp,
    capacity::is_short_for_repair,
    ledger::{Work, WorkKind},
    observation::{Peer, PeerState},
    operation::OperationKind,
    repair::{Asked, Layout, Repairs, Setback, TableSet, TokenRange, bounds},
    task::{Chore, Task, TaskRun},
};

/// With more compactions than this pending, a node gets no further files from a repair.
const MOST_PENDING_COMPACTIONS: u64 = 20;

/// Why ranges are repaired.
#[derive(Clone, Copy)]
pub(crate) enum Cause<'a> {
    /// The queue of pending work has repairs.
    Owed,
    Task(&'a Task, &'a TaskRun),
    /// A member has missed writes that no hint brings it.
    Missed,
    Routine,
}

/// A part of one of the ring's ranges.
#[derive(Clone, Copy)]
pub(crate) struct Piece<'a> {
    pub range: TokenRange,
    pub repaired: Option<Timestamp>,
    /// Positions in the layout's hosts.
    pub replicas: &'a [u32],
    pub setback: Option<&'a Setback>,
}

/// The layout, once the ledger's record has been brought in line with it.
pub(crate) struct Ranges<'f> {
    pub facts: &'f Facts<'f>,
    pub layout: &'f Layout,
    /// For each of the layout's hosts, unless it is someone else's.
    pub members: Vec<Option<&'f Known<'f>>>,
}

impl<'a> Facts<'a> {
    /// The layout, if it is that of the present ring, or what is being waited for.
    pub fn layout(&self) -> Result<&'a Layout, String> {
        let is_current = |layout: &Layout| {
            self.seen.keyspaces.as_deref().is_some_and(|keyspaces| layout.is_for(keyspaces))
                && layout.hosts.len() == self.members.len() + self.foreigners().count()
                && self.members.iter().all(|known| layout.hosts.binary_search(&known.host).is_ok())
        };
        match &self.seen.layout {
            Some(Ok(layout)) if is_current(layout) => Ok(layout),
            Some(Err(error)) => Err(format!("the tables and tokens cannot be read: {error}")),
            _ => Err("waiting for a member to list its tables and tokens".to_owned()),
        }
    }

    /// The record as the present tables call for it, unless it is so already.
    pub fn regrouped(&self) -> Option<&Repairs> {
        let regroup = || {
            let layout = self.seen.layout.as_ref().and_then(|_| self.layout().ok())?;
            let repairs = self.open_tasks().map(|(task, _)| task).filter(|task| task.chore == Chore::Repair);
            let asked = repairs.filter_map(|task| Some((task.keyspaces.first()?, &task.tables[..])));
            let asked: Vec<Asked> = asked.filter(|(_, tables)| !tables.is_empty()).collect();
            let next = self.ledger.repairs.regrouped(layout, self.hosts(), (&self.goal.repair, &asked), self.seen.now);
            (next != self.ledger.repairs).then_some(next)
        };
        self.regrouped.get_or_init(regroup).as_ref()
    }

    pub fn ranges(&'a self) -> Result<Ranges<'a>, String> {
        let layout = self.layout()?;
        if self.regrouped().is_some() {
            return Err("waiting for the tables to be recorded".to_owned());
        }
        let mut members = vec![None; layout.hosts.len()];
        for known in &self.members {
            layout.hosts.binary_search(&known.host).into_iter().for_each(|index| members[index] = Some(known));
        }
        Ok(Ranges { facts: self, layout, members })
    }

    /// Who repairs unasked, if that is left to someone else.
    pub fn other_repairer(&self) -> Option<&'static str> {
        if self.ledger.repairs.scheduler {
            Some("Cassandra's own scheduler, auto_repair, is on, and repair is left to it")
        } else if self.goal.repair.enabled.is_none() && self.has_foreigners() {
            Some(
                "repair is left to whoever runs the ring's other datacenters; to take it over, set spec.repair.enabled",
            )
        } else {
            None
        }
    }

    pub fn repairs_unasked(&self) -> bool {
        self.goal.repair.enabled != Some(false) && self.other_repairer().is_none()
    }

    /// Whether no heavy task is open, and no other work runs.
    pub fn is_calm_for_repair(&self) -> bool {
        self.open_tasks().all(|(_, run)| !run.heavy)
            && self.running().all(|work| work.kind.is_segments() || work.kind == WorkKind::Backup)
    }

    /// Whether a range has outlasted its cycle or a member has missed writes. Repair then runs beside other work.
    pub fn is_repair_urgent(&self) -> bool {
        let (repairs, now) = (&self.ledger.repairs, self.seen.now);
        self.members.iter().any(|known| known.member.missed_until.is_some())
            || repairs.sets.iter().any(|set| set.routine && set.is_late(repairs.partitioner.ring(), now))
    }

    /// Whether `cause` can get no further until something is put right, which may take a restart.
    pub fn is_hindered(&'a self, cause: Cause<'a>) -> bool {
        matches!(self.seen.layout, Some(Err(_))) || self.ranges().is_ok_and(|ranges| ranges.pause(cause).is_some())
    }

    /// Why no segment may begin anywhere.
    pub fn repair_obstacle(&self) -> Option<String> {
        let is_moving = |peer: &Peer| {
            matches!(peer.state, PeerState::Joining | PeerState::Leaving)
                || (peer.owner && peer.state == PeerState::Other)
        };
        // A coordinator with an older schema would leave out new replicas, and still report success.
        let mut schemas =
            self.members.iter().filter(|known| known.is_up()).filter_map(|known| known.node?.schema.as_ref());
        let reason = if self.ledger.stopped {
            "the cluster is stopped"
        } else if !self.is_steady() || self.peers().any(|peer| peer.alive && is_moving(peer)) {
            "waiting for a topology change or a restart to end"
        } else if self.is_mixed() {
            "waiting for the upgrade to end"
        } else if self.running().any(|work| work.host.is_none() || work.kind == WorkKind::RepairRoles)
            || self.ledger.backups.restore.is_some()
        {
            "waiting for other work to end"
        } else if self.peers().next().is_none() {
            "waiting for a member to tell its view of the ring"
        } else if schemas.next().is_some_and(|first| schemas.any(|other| other != first)) {
            "waiting for the members to agree on the schema"
        } else {
            return self.goal.lacks(OperationKind::Repair);
        };
        Some(reason.to_owned())
    }
}

impl<'f> Ranges<'f> {
    pub fn ring(&self) -> TokenRange {
        self.layout.partitioner.ring()
    }

    /// For each host, the time since which `cause` wants its ranges of `set` to have been repaired.
    fn demands(&self, cause: Cause, set: &TableSet) -> Vec<Option<Timestamp>> {
        let (ledger, now) = (self.facts.ledger, self.facts.seen.now);
        let scopes = [None, Some(set.keyspace.clone())];
        let owes = |host| {
            let work = |scope: &Option<Name>| Work { kind: WorkKind::Repair, scope: scope.clone(), host: Some(host) };
            scopes.iter().any(|scope| ledger.pending.contains(&work(scope)))
        };
        let is_named = |task: &Task, run: &TaskRun| {
            run.keyspaces.contains(&set.keyspace)
                && (task.tables.is_empty() || set.tables.iter().any(|table| task.tables.contains(table)))
        };
        let demand: &dyn Fn(&Known) -> Option<Timestamp> = match cause {
            Cause::Owed => &|known| ledger.repairs.owed_since.filter(|_| owes(known.host)),
            Cause::Task(task, run) if is_named(task, run) => &move |known| task.covers(known.slot).then_some(run.began),
            Cause::Missed if set.routine => &|known| known.member.missed_until,
            Cause::Routine if set.routine && set.is_due(self.ring(), now) => &|_| Some(set.due_before(now)),
            Cause::Task(..) | Cause::Missed | Cause::Routine => return Vec::new(),
        };
        let each = self.members.iter().map(|known| demand((*known)?));
        // All along the ring, the repaired ranges make one entry of the record.
        match ledger.repairs.is_crowded(set).then(|| each.clone().max().flatten()) {
            Some(latest) => self.members.iter().map(|known| known.and(latest)).collect(),
            None => each.collect(),
        }
    }

    /// What `cause` still wants of `set`: the oldest first, and then along the ring.
    pub fn wanted(&self, cause: Cause, set: &'f TableSet) -> impl Iterator<Item = Piece<'f>> + use<'f> {
        let (layout, demands) = (self.layout, self.demands(cause, set));
        let latest = demands.iter().copied().max().flatten();
        let setbacks = self.facts.ledger.repairs.setbacks.iter().filter(|one| one.set == set.id);
        let failed = bounds(setbacks.clone().flat_map(|one| &one.ranges));
        let stale = set.freshness.stretches(self.ring()).filter(|(_, at)| *at < latest);
        let mut stale: Vec<_> =
            stale.flat_map(|(stretch, at)| stretch.split(&failed).into_iter().map(move |part| (part, at))).collect();
        stale.sort_by_key(|(_, at)| *at);
        let placement = layout.keyspace(&set.keyspace).map(|(placement, _)| placement);
        let pieces = stale.into_iter().flat_map(move |(stretch, repaired)| {
            let parts = placement.into_iter().flat_map(move |placement| layout.cut(placement, stretch));
            parts.map(move |(range, replicas)| Piece { range, repaired, replicas, setback: None })
        });
        let is_wanted = move |piece: &Piece| piece.replicas.iter().any(|host| demands[*host as usize] > piece.repaired);
        pieces.filter(is_wanted).map(move |piece| {
            let has_it = |one: &&Setback| one.ranges.iter().any(|failed| failed.within(piece.range).is_some());
            Piece { setback: setbacks.clone().find(has_it), ..piece }
        })
    }

    pub fn all_wanted(&self, cause: Cause<'f>) -> impl Iterator<Item = Piece<'f>> {
        self.facts.ledger.repairs.sets.iter().flat_map(move |set| self.wanted(cause, set))
    }

    /// How much is left, as a share of all that the record has. It is rounded up.
    pub fn percent_left(&self, cause: Cause<'f>) -> u32 {
        let shares = self.all_wanted(cause).map(|piece| self.layout.partitioner.share(piece.range.width()));
        (shares.sum::<f64>() * 100.0 / self.facts.ledger.repairs.sets.len().max(1) as f64).ceil().min(100.0) as u32
    }

    /// For each host, why it can take part in no segment.
    pub fn hindrances(&self) -> Vec<Option<&'static str>> {
        let (facts, pending) = (self.facts, &self.facts.ledger.pending);
        let calls = facts.running().filter(|work| !work.kind.is_aside());
        let tasks = facts.ledger.tasks.iter().filter(|run| run.heavy).flat_map(|run| facts.running_for(run));
        let busy: BTreeSet<_> = calls.chain(tasks).chain(pending.of(WorkKind::Rebuild)).map(|work| work.host).collect();
        let is_busy = |known: &Known| {
            busy.contains(&Some(known.host)) || known.node.is_some_and(|node| node.cleaning || node.maintaining)
        };
        let own = |known: &Known| match known.pod {
            _ if !known.is_up() => Some("is down"),
            _ if is_busy(known) => Some("has other work"),
            Some(pod) if pod.launcher.as_ref().is_some_and(|one| is_short_for_repair(known.claims, one)) => {
                Some("is short of disk")
            }
            Some(pod) if pod.pending_compactions > Some(MOST_PENDING_COMPACTIONS) => Some("is behind on compaction"),
            _ => None,
        };
        let mut all: Vec<_> = self.members.iter().map(|known| own((*known)?)).collect();
        for peer in self.facts.peers().filter(|peer| peer.owner && !peer.alive) {
            self.layout.hosts.binary_search(&peer.host).into_iter().for_each(|index| all[index] = Some("is down"));
        }
        all
    }

    pub fn host(&self, index: u32) -> HostId {
        self.layout.hosts[index as usize]
    }

    /// Why nothing that `cause` wants can be repaired, if a replica is the reason.
    pub fn pause(&self, cause: Cause<'f>) -> Option<String> {
        let hindrances = self.hindrances();
        let hindrance = |piece: Piece| piece.replicas.iter().find_map(|at| Some((*at, hindrances[*at as usize]?)));
        let mut each = self.all_wanted(cause).map(hindrance);
        let (index, why) = each.next()?.filter(|_| each.all(|other| other.is_some()))?;
        Some(format!("{} {why}", self.facts.name(self.host(index))))
    }
}

/// Names what has failed, and how.
pub(crate) fn failure(repairs: &Repairs, setback: &Setback) -> String {
    let tables = repairs.set(setback.set).map(TableSet::describe).unwrap_or_default();
    let ranges = match &setback.ranges[..] {
        [only] => format!("range {only}"),
        all => format!("{} ranges", all.len()),
    };
    format!("the repair of {ranges} of {tables} failed: {}", setback.error)
}
