//! Cuts the ranges that want a repair into segments, and starts those that share no replica. Routine repair, owed
//! repair and the task all go through this.

use std::{collections::BTreeSet, ops::ControlFlow::Continue};

use crate::{
    SYSTEM_AUTH, Timestamp,
    facts::{Cause, Facts, Known, Piece, Ranges},
    ledger::WorkKind,
    operation::{Operation, Scope},
    proposal::{Flow, Need, Propose, Request, call_all, wait},
    repair::{Segment, Setback, TableSet},
};

/// What one replica reads for a segment: under a minute and a half at 50 MiB/s.
const SEGMENT_BYTES: f64 = (4_u64 << 30) as f64;
/// Up to this size a segment takes ranges of any replicas along, and is not paced.
const SMALL_BYTES: f64 = (64 << 20) as f64;
const MOST_SEGMENTS: usize = 64;
/// Segments are cut from so many of a set's most urgent pieces. That keeps the record of freshness in few entries.
const WINDOW: usize = 128;

pub fn ranges<'f>(facts: &'f Facts<'f>) -> Flow<Ranges<'f>> {
    facts.ranges().map_or_else(wait, Continue)
}

/// What a repair needs that has to reach every range. A survey before each segment would cost too much.
pub fn needs_of_a_whole_repair(facts: &Facts) -> [Need; 3] {
    [Need::OnlyRepairs, if facts.all_up() { Need::Agreement(None) } else { Need::Health(None) }, Need::ForeignersUp]
}

/// Whether a task has tried these ranges as often as it may. Several are first told apart.
pub fn is_spent(cause: Cause, setback: &Setback) -> bool {
    matches!(cause, Cause::Task(task, run)
        if setback.at >= run.began && setback.ranges.len() == 1 && setback.failures > task.retries)
}

/// Starts as many of the segments that `cause` wants as may run now.
pub fn start<'f>(ranges: &Ranges<'f>, cause: Cause<'f>) -> Flow {
    let (facts, repairs) = (ranges.facts, &ranges.facts.ledger.repairs);
    let mut round = Round::new(ranges, cause);
    let mut sets: Vec<_> = repairs.sets.iter().collect();
    sets.retain(|set| !matches!(cause, Cause::Routine | Cause::Missed) || !awaits_roles(facts, set));
    sets.sort_by_cached_key(|set| set.behind_since(ranges.ring()).after(set.cycle()));
    let paces: Vec<_> = sets.into_iter().map(|set| (set.id, round.cut(set))).collect();
    let Some((_, set, first)) = round.chosen.first() else { return Continue(()) };

    let share = round.chosen.iter().map(|(.., one)| round.share(one.width())).sum::<f64>();
    let others = if round.chosen.len() > 1 { format!(" and {} more", round.chosen.len() - 1) } else { String::new() };
    let reason = format!(
        "a segment of {} runs on {}{others}, over {:.2}% of the ring",
        set.describe(),
        facts.name(first.coordinator),
        share * 100.0
    );
    let requests = round.chosen.iter().map(|(to, set, segment)| {
        let mut scope = Scope::new(set.keyspace.clone()).with_tables(set.tables.iter().cloned());
        scope.ranges.clone_from(&segment.ranges);
        let call = Operation::Repair { scope, primary: false }.into();
        Request { work: WorkKind::Segment.on(to.host), to, call, requires: Vec::new() }
    });
    call_all(facts, reason, requests).recording(|ledger| {
        ledger.repairs.segments.extend(round.chosen.iter().map(|(.., segment)| segment.clone()));
        paces.into_iter().for_each(|(id, next)| ledger.repairs.set_mut(id).into_iter().for_each(|set| set.next = next));
    })
}

/// A change of the roles' replication is followed by a repair of its own.
fn awaits_roles(facts: &Facts, set: &TableSet) -> bool {
    let ledger = facts.ledger;
    &*set.keyspace == SYSTEM_AUTH
        && ledger.has_passwords()
        && (ledger.pending.has(WorkKind::RepairRoles) || ledger.logins.replication.as_ref() != Some(&set.replication))
}

struct Round<'r, 'f> {
    ranges: &'r Ranges<'f>,
    cause: Cause<'f>,
    hindrances: Vec<Option<&'static str>>,
    /// For each host, whether it is in a segment or kept for one.
    taken: Vec<bool>,
    has_reserved: bool,
    chosen: Vec<(&'f Known<'f>, &'f TableSet, Segment)>,
}

impl<'r, 'f> Round<'r, 'f> {
    fn new(ranges: &'r Ranges<'f>, cause: Cause<'f>) -> Self {
        let running = ranges.facts.ledger.repairs.segments.iter().flat_map(|segment| &segment.replicas);
        let running: BTreeSet<_> = running.collect();
        let taken = ranges.layout.hosts.iter().map(|host| running.contains(host)).collect();
        Self { ranges, cause, hindrances: ranges.hindrances(), taken, has_reserved: false, chosen: Vec::new() }
    }

    fn share(&self, width: u128) -> f64 {
        self.ranges.layout.partitioner.share(width)
    }

    fn is_free(&self, piece: &Piece) -> bool {
        piece.replicas.iter().all(|host| !self.taken[*host as usize])
    }

    fn take(&mut self, piece: &Piece) {
        piece.replicas.iter().for_each(|host| self.taken[*host as usize] = true);
    }

    fn may_run(&self, set: &TableSet, piece: &Piece) -> bool {
        let facts = self.ranges.facts;
        let rests = |setback: &Setback| match self.cause {
            // A task gets its own first try at once.
            Cause::Task(_, run) if setback.at < run.began => false,
            cause => is_spent(cause, setback) || facts.seen.now < setback.retry_at,
        };
        let mut running =
            facts.ledger.repairs.segments.iter().filter(|one| one.set == set.id).flat_map(|one| &one.ranges);
        piece.replicas.iter().all(|host| self.hindrances[*host as usize].is_none())
            && !piece.setback.is_some_and(rests)
            && running.all(|range| range.within(piece.range).is_none())
    }

    /// About how much one copy of the set's tables is.
    fn bytes(&self, set: &TableSet) -> f64 {
        let layout = self.ranges.layout;
        let Some((placement, tables)) = layout.keyspace(&set.keyspace) else { return 0.0 };
        let own = tables.iter().filter(|table| set.tables.binary_search(&table.name).is_ok());
        own.map(|table| table.bytes as f64).sum::<f64>() * layout.hosts.len() as f64 / placement.copies as f64
    }

    /// Chooses segments of `set`, and returns when its pace allows the next.
    fn cut(&mut self, set: &'f TableSet) -> Timestamp {
        let (facts, mut next) = (self.ranges.facts, set.next);
        let (now, is_routine) = (facts.seen.now, matches!(self.cause, Cause::Routine));
        // What has outlasted its cycle goes as fast as it can.
        let must_wait = |next, since: Timestamp| is_routine && now < next && now < since.after(set.cycle());
        if must_wait(next, set.behind_since(self.ranges.ring())) || set.rests_until > Some(now) {
            return next;
        }
        let wanted = self.ranges.wanted(self.cause, set).filter(|piece| self.may_run(set, piece));
        let window: Vec<_> = wanted.take(WINDOW).collect();
        for (index, piece) in window.iter().enumerate() {
            if facts.ledger.repairs.segments.len() + self.chosen.len() >= MOST_SEGMENTS {
                break;
            }
            if must_wait(next, piece.repaired.unwrap_or(set.since)) {
                continue;
            }
            if self.is_free(piece) {
                let Some((to, mut segment)) = self.gather(set, &window[index..]) else { continue };
                let share = self.share(segment.width());
                if is_routine && share * self.bytes(set) > SMALL_BYTES {
                    // A whole ring takes three fifths of the cycle. Time that was lost between looks is made up for.
                    let from = next.max(now.before(set.cycle() / 20));
                    next = from.after(set.cycle().mul_f64(share * 0.6));
                    segment.paced = next.0 - from.0;
                }
                self.chosen.push((to, set, segment));
            } else if !std::mem::replace(&mut self.has_reserved, true) {
                // The most urgent piece would never find all its replicas free at once.
                self.take(piece);
            }
        }
        next
    }

    /// Makes a segment of the first of `pieces`, and of those that go with it. Returns its coordinator too.
    fn gather(&mut self, set: &TableSet, pieces: &[Piece<'f>]) -> Option<(&'f Known<'f>, Segment)> {
        let (ranges, bytes, (first, rest)) = (self.ranges, self.bytes(set), pieces.split_first()?);
        let (index, to) = first.replicas.iter().find_map(|at| Some((at, ranges.members[*at as usize]?)))?;
        let run = ranges.facts.launcher(to.slot)?.1.run.clone();
        let ring = ranges.ring().width();
        let usual = ((ring as f64 * SEGMENT_BYTES / bytes.max(1.0)) as u128).min(ring);
        let halved = |width: u128, times: u32| width.checked_shr(times).unwrap_or(0);
        let widest = halved(usual, set.halvings).min(halved(ring, first.setback.map_or(0, |one| one.halvings)));
        // Ranges that have failed together twice are tried in halves, so that a bad one ends up alone.
        let failed = first.setback.filter(|setback| setback.failures > 1);
        let most = failed.map_or(WINDOW, |setback| setback.ranges.len().div_ceil(2));

        let mut parts = vec![Piece { range: first.range.first_part(widest), ..*first }];
        let mut width = parts[0].range.width();
        for piece in rest.iter().filter(|piece| piece.setback == first.setback) {
            let wider = width + piece.range.width();
            let is_small = self.share(wider) * bytes <= SMALL_BYTES;
            let fits =
                piece.replicas == first.replicas || (is_small && piece.replicas.contains(index) && self.is_free(piece));
            if fits && wider <= widest && parts.len() < most {
                width = wider;
                parts.push(*piece);
            }
        }
        parts.iter().for_each(|part| self.take(part));
        let replicas: BTreeSet<_> = parts.iter().flat_map(|part| part.replicas).map(|at| ranges.host(*at)).collect();
        let segment = Segment {
            set: set.id,
            ranges: parts.iter().map(|part| part.range).collect(),
            coordinator: to.host,
            run,
            replicas: replicas.into_iter().collect(),
            began: ranges.facts.seen.now,
            failures: first.setback.map_or(0, |setback| setback.failures),
            wide: width > widest / 2,
            paced: 0,
            ending: None,
        };
        Some((to, segment))
    }
}
