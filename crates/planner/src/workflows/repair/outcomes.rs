//! Sees each segment to its end. Only a success that was seen counts, and only a known end frees the replicas.

use std::{ops::ControlFlow::Continue, time::Duration};

use crate::{
    Ledger, Timestamp,
    facts::{Facts, Known},
    ledger::{Attempt, WorkKind},
    observation::CallState,
    proposal::{Flow, Propose, Request, call, call_all, record},
    repair::{Ending, Repairs, Segment},
    step::Call,
    workflows::shared::shortened,
};

/// A segment is sized for a small part of this. One that has failed before gets up to eight times as long.
const TIME_LIMIT: Duration = Duration::from_secs(1800);
/// A segment may have ended while no operator looked, so its coordinator is asked for this long before an abort.
const LAST_LOOK: Duration = Duration::from_secs(30);
const ABORT_TRIES: u32 = 3;
const SET_HALVINGS: u32 = 4;
const RANGE_HALVINGS: u32 = 40;

/// How a segment has ended.
enum End {
    Repaired,
    /// It is run again, and that is nobody's failure.
    Unknown,
    Failed(String),
    TimedOut,
}

pub fn follow_segments(facts: &Facts) -> Flow {
    let segments = &facts.ledger.repairs.segments;
    let ends: Vec<_> = segments.iter().filter_map(|segment| Some((segment, end(facts, segment)?))).collect();
    let flow = match ends.first() {
        Some((first, end)) => {
            let how = match end {
                End::Repaired => "is done".to_owned(),
                End::Unknown => "has ended with no word, and is run again".to_owned(),
                End::Failed(error) => format!("failed: {error}"),
                End::TimedOut => "was aborted, and is run again in parts".to_owned(),
            };
            let reason = format!("the segment on {} {how}", facts.name(first.coordinator));
            record(facts, reason, |ledger| {
                ends.into_iter().for_each(|(segment, end)| note(facts, ledger, segment, end))
            })
        }
        None => segments.iter().enumerate().try_for_each(|(index, segment)| pursue(facts, index, segment)),
    };
    flow.with_step(|step| step.for_task = true)
}

fn attempt<'f>(facts: &Facts<'f>, kind: WorkKind, known: &Known) -> Option<(&'f Attempt, Option<&'f CallState>)> {
    let attempt = facts.ledger.pending.attempt(&kind.on(known.host))?;
    Some((attempt, facts.seen.calls.get(&attempt.call)))
}

/// The replicas that can be told to stop, and have not answered yet.
fn unaborted<'f>(facts: &'f Facts, segment: &Segment) -> Vec<&'f Known<'f>> {
    let is_open = |known: &&Known| match attempt(facts, WorkKind::AbortRepairs, known) {
        None | Some((_, Some(CallState::Running | CallState::Following(_)))) => true,
        Some((_, Some(CallState::Succeeded))) => false,
        Some((attempt, None | Some(CallState::Failed(_)))) => attempt.count < ABORT_TRIES,
    };
    let members = segment.replicas.iter().filter_map(|host| facts.member(*host));
    members.filter(|known| known.node.is_some()).filter(is_open).collect()
}

fn end(facts: &Facts, segment: &Segment) -> Option<End> {
    let Some(known) = facts.member(segment.coordinator).filter(|_| !facts.ledger.stopped) else {
        return Some(End::Unknown);
    };
    // A node numbers its repairs from 1 at each start, so after one, even a success may be another's.
    let has_restarted =
        known.pod.and_then(|pod| pod.launcher.as_ref()).is_some_and(|launcher| launcher.run != segment.run);
    let state = attempt(facts, WorkKind::Segment, known).and_then(|(_, state)| state);
    let has_answered = !has_restarted && state == Some(&CallState::Succeeded);
    let has_stopped = has_restarted || (known.node.is_none() && facts.is_heard(known) == Some(false));
    match &segment.ending {
        Some(Ending::Aborted) => unaborted(facts, segment).is_empty().then_some(End::TimedOut),
        None if has_answered => Some(End::Repaired),
        None => has_stopped.then(|| End::Failed(format!("its coordinator, {}, has stopped", known.slot))),
        Some(_) if !has_answered && !has_stopped => None,
        Some(Ending::Lost) => Some(End::Unknown),
        Some(Ending::Failed(error)) => Some(End::Failed(error.clone())),
    }
}

fn note(facts: &Facts, ledger: &mut Ledger, segment: &Segment, end: End) {
    let now = facts.seen.now;
    ledger.repairs.segments.retain(|other| other.coordinator != segment.coordinator);
    ledger.pending.remove(&WorkKind::Segment.on(segment.coordinator));
    segment.replicas.iter().for_each(|host| ledger.pending.remove(&WorkKind::AbortRepairs.on(*host)));
    if let Some(set) = ledger.repairs.set_mut(segment.set).filter(|_| !matches!(end, End::Repaired)) {
        set.next = set.next.before(Duration::from_millis(segment.paced));
    }
    match end {
        End::Repaired => {
            let missed = ledger.members.values().filter_map(|member| member.missed_until);
            let marks = ledger.tasks.iter().map(|run| run.began).chain(missed).chain(ledger.repairs.owed_since);
            let mark = marks.filter(|mark| *mark <= segment.began).max();
            ledger.repairs.credit(segment, mark);
        }
        End::Unknown => {}
        End::Failed(error) => ledger.repairs.set_back(segment.setback(error, now)),
        End::TimedOut => narrow(&mut ledger.repairs, segment, now),
    }
}

/// At first the tables are taken to be slower than their size says. After that, only these ranges are.
fn narrow(repairs: &mut Repairs, segment: &Segment, now: Timestamp) {
    let is_usual = segment.wide && segment.failures == 0;
    if let Some(set) = repairs.set_mut(segment.set).filter(|set| is_usual && set.halvings < SET_HALVINGS) {
        set.halvings += 1;
        return;
    }
    let limit = time_limit(segment);
    let mut setback = segment.setback(format!("it had not ended after {} minutes", limit.as_secs() / 60), now);
    let halvings = (repairs.partitioner.ring().width() / segment.width().max(1)).max(1).ilog2();
    setback.halvings = RANGE_HALVINGS.min(halvings + 1);
    // A range that always hangs must leave its replicas time for the others.
    setback.retry_at = setback.retry_at.max(now.after(TIME_LIMIT * segment.failures.min(8)));
    repairs.set_back(setback);
}

fn time_limit(segment: &Segment) -> Duration {
    TIME_LIMIT * segment.failures.clamp(1, 8)
}

fn pursue(facts: &Facts, index: usize, segment: &Segment) -> Flow {
    let Some(known @ Known { slot, .. }) = facts.member(segment.coordinator) else { return Continue(()) };
    let ending = |ending| move |ledger: &mut Ledger| ledger.repairs.segments[index].ending = Some(ending);
    if segment.ending == Some(Ending::Aborted) {
        return abort(facts, segment);
    }
    let (work, last) = (WorkKind::Segment.on(known.host), attempt(facts, WorkKind::Segment, known));
    let has_looked = last.is_some_and(|(last, state)| state.is_some() && facts.seen.now >= last.at.after(LAST_LOOK));
    if facts.seen.now >= segment.began.after(time_limit(segment)) && (has_looked || known.node.is_none()) {
        return record(facts, format!("the segment on {slot} has run out of time"), ending(Ending::Aborted));
    }
    let job = last.and_then(|(attempt, _)| attempt.job.clone());
    let keep = |job| {
        let work = &work;
        move |ledger: &mut Ledger| ledger.pending.attempt_mut(work).into_iter().next().map_or((), |last| last.job = job)
    };
    let await_end =
        || call(facts, format!("waiting for the segment on {slot} to end"), work.clone(), known, Call::AwaitRepairs);
    match (last.and_then(|(_, state)| state), &segment.ending, job) {
        (Some(CallState::Following(name)), None, None) => record(
            facts,
            format!("the segment on {slot} is job {name}"),
            keep(Some((name.clone(), segment.run.clone()))),
        ),
        (Some(CallState::Running | CallState::Following(_) | CallState::Succeeded), ..) => Continue(()),
        _ if known.node.is_none() => Continue(()),
        (_, Some(_), _) if facts.is_backing_off(&work) => Continue(()),
        (_, Some(_), _) => await_end(),
        // An error may only mean that the node was out of sight.
        (Some(CallState::Failed(error)), None, _) => await_end().recording(ending(Ending::Failed(shortened(error)))),
        (None, None, Some(job)) => {
            let reason = format!("following the segment that {slot} had begun");
            call(facts, reason, work.clone(), known, Call::FollowRepair(job.0.clone())).recording(keep(Some(job)))
        }
        (None, None, None) => await_end().recording(ending(Ending::Lost)),
    }
}

/// Cassandra can only end all of a node's repairs, so no node but the segment's replicas is told to.
fn abort(facts: &Facts, segment: &Segment) -> Flow {
    let due = unaborted(facts, segment).into_iter().map(|to| (WorkKind::AbortRepairs.on(to.host), to));
    let due = due.filter(|(work, _)| !facts.is_running(work) && !facts.is_backing_off(work));
    let requests: Vec<_> =
        due.map(|(work, to)| Request { work, to, call: Call::AbortRepairs, requires: Vec::new() }).collect();
    if requests.is_empty() {
        return Continue(());
    }
    call_all(facts, format!("aborting the segment on {}", facts.name(segment.coordinator)), requests)
}
