//! Begins a task once none that it conflicts with is ahead of it. One that cannot be run fails without waiting.

use std::ops::ControlFlow::Continue;

use ringwright_vocabulary::remember;

use crate::{
    HostId, Keyspaces, Milestone, Name,
    facts::{Facts, Known},
    ledger::{AbsencePhase, WorkKind},
    operation::Course,
    proposal::{Flow, Lock, Need, Propose, keyspaces, record, wait},
    replication::LOCAL_KEYSPACES,
    task::{Chore, Finished, Task, TaskEnd, TaskNode, TaskRun},
};

fn new_run(facts: &Facts, task: &Task) -> TaskRun {
    let (id, began, heavy) = (task.id.clone(), facts.seen.now, task.chore.is_heavy());
    TaskRun { id, heavy, began, keyspaces: Vec::new(), nodes: Vec::new(), end: None }
}

pub fn turn_down(facts: &Facts, task: &Task, succeeded: bool, message: String) -> Flow {
    let reason = format!("task {} is not run: {message}", task.name);
    let run = TaskRun { end: Some(TaskEnd { at: facts.seen.now, succeeded, message }), ..new_run(facts, task) };
    record(facts, reason, |ledger| ledger.tasks.push(run))
}

pub fn still_alive(facts: &Facts, host: HostId) -> String {
    format!("{} is alive, and removenode is for dead members; lower the size, or replace it", facts.name(host))
}

/// Whether `later` has to wait for `earlier` to end.
fn conflict(facts: &Facts, earlier: &Task, later: &Task) -> bool {
    let tag = |task: &Task| match task.chore.course() {
        Course::Snapshot(tag) | Course::ClearSnapshot(tag) => Some(tag.clone()),
        Course::Keyspaces(_) | Course::Repair | Course::Rebuild(_) => None,
        Course::Restart | Course::RemoveNode(_) | Course::Replace(_) | Course::Release(_) | Course::Store => None,
    };
    let is_load = |task: &Task| task.chore.is_heavy() || task.chore == Chore::Restart;
    let is_everywhere = |task: &Task| task.chore.streams() || task.chore == Chore::Restart;
    let share_a_node = || facts.members.iter().any(|known| earlier.covers(known.slot) && later.covers(known.slot));
    (tag(earlier).is_some() && tag(earlier) == tag(later))
        || (is_load(earlier) && is_load(later) && (is_everywhere(earlier) || is_everywhere(later) || share_a_node()))
}

pub fn begin(facts: &Facts, task: &Task) -> Flow {
    if let Some(host) = task.chore.given_up() {
        // Only the views tell of a host that the ledger lacks.
        return give_up(facts, task, host).needing(facts.member(host).is_none().then_some(Need::LivingViews));
    }
    if let Course::Release(host) = task.chore.course() {
        return release(facts, task, host);
    }
    let is_restart = task.chore == Chore::Restart;
    let needs_cure = |known: &Known| {
        task.covers(known.slot) && !facts.ledger.is_restarting(known.slot) && facts.is_safe_to_cure(known)
    };
    // Whatever is ahead of it may be waiting for that very member.
    if is_restart && facts.members.iter().any(needs_cure) {
        return fix_nodes(facts, task);
    }
    let ahead =
        facts.open_tasks().map(|(task, _)| task).chain(facts.unbegun_tasks().take_while(|one| one.id != task.id));
    if let Some(earlier) = ahead.into_iter().find(|earlier| conflict(facts, earlier, task)) {
        return wait(format!("waiting for task {}", earlier.name));
    }
    let is_load = task.chore.is_heavy() || is_restart;
    let mut deleted = facts.ledger.tasks.iter().filter(|run| is_load && run.heavy && facts.task(run).is_none());
    if let Some(host) = deleted.find_map(|run| facts.running_for(run).find_map(|work| work.host)) {
        return wait(format!(
            "a deleted task's call is running on {}; if it hangs, deleting that pod ends it",
            facts.name(host)
        ));
    }
    if let Some(reason) = facts.wrong_moment(task) {
        return wait(reason);
    }
    if is_restart && !facts.is_steady() {
        return wait("waiting for a topology change or a restart to end");
    }
    if facts.members.is_empty() {
        return wait("waiting for the cluster to have a member");
    }
    let take_up =
        || record(facts, format!("task {} begins", task.name), |ledger| ledger.tasks.push(new_run(facts, task)));
    let begin = if matches!(task.chore.course(), Course::Store) { take_up() } else { fix_nodes(facts, task) };
    // Otherwise it could slip in between two steps of one change, and hold up the second.
    begin.needing(is_load.then_some(Need::Free(Lock::Turn)))
}

/// Takes up a task that gives up a member. A removal or a replacement does the rest.
fn give_up(facts: &Facts, task: &Task, host: HostId) -> Flow {
    let (is_removal, is_under_way) = (matches!(task.chore, Chore::RemoveNode { .. }), facts.ledger.is_giving_up(host));
    let is_stray = facts.peers().any(|peer| peer.host == host && peer.owner && !facts.is_foreign(peer));
    let slot = facts.member(host).map(|known| known.slot).or(facts.ledger.replacement_of(host).map(|one| &one.slot));
    if slot.is_none() && !(is_removal && is_stray) {
        return turn_down(facts, task, false, format!("no member has host ID {host}, so nothing was done"));
    }
    if is_removal && !is_under_way && facts.answers(host) {
        return turn_down(facts, task, false, still_alive(facts, host));
    }
    let nodes = slot.map(|slot| TaskNode::new(slot.clone(), host)).into_iter().collect();
    record(facts, format!("taking up task {}", task.name), |ledger| {
        // A host that joined unrecorded took ranges from members that then owed nothing.
        ledger.pending.owe(WorkKind::Cleanup, facts.hosts().iter().copied().filter(|_| facts.stranger().is_some()));
        ledger.tasks.push(TaskRun { nodes, ..new_run(facts, task) });
    })
}

fn release(facts: &Facts, task: &Task, host: HostId) -> Flow {
    let Some(Known { slot, .. }) = facts.member(host).filter(|known| known.member.is_held()) else {
        return turn_down(
            facts,
            task,
            false,
            format!("{} is no member that is held, so nothing was done", facts.name(host)),
        );
    };
    let message = format!("{slot} may start with its data, which can bring deleted rows back");
    record(facts, format!("task {}: {message}", task.name), |ledger| {
        let absence = ledger.members.get_mut(slot).and_then(|member| member.absence.as_mut());
        absence.into_iter().for_each(|absence| absence.phase = AbsencePhase::Released);
        let end = Some(TaskEnd { at: facts.seen.now, succeeded: true, message });
        ledger.tasks.push(TaskRun { end, ..new_run(facts, task) });
        remember(&mut ledger.finished_tasks, Finished { id: task.id.clone(), succeeded: true });
    })
}

/// Fixes the task's nodes and keyspaces.
fn fix_nodes(facts: &Facts, task: &Task) -> Flow {
    let mut run = new_run(facts, task);
    for known in facts.members.iter().filter(|known| task.covers(known.slot)) {
        let mut node = TaskNode::new(known.slot.clone(), known.host);
        if task.chore == Chore::Restart {
            // Only a launcher's answer proves that this is the pod of the moment, and one that keeps exiting gives none.
            let Some(pod) =
                known.pod.filter(|pod| !pod.terminating && (pod.launcher.is_some() || pod.problem.is_some()))
            else {
                return wait(format!("waiting for {}", known.slot));
            };
            node.pod = Some(pod.uid.clone());
        }
        run.nodes.push(node);
    }
    if let Some(slot) = task.slots.iter().find(|slot| run.nodes.iter().all(|node| node.slot != **slot)) {
        let problem = format!("there is no member in {slot}, or not in the datacenter and rack that it names");
        return turn_down(facts, task, false, problem);
    }
    if run.nodes.is_empty() {
        return turn_down(facts, task, false, "no member is in the datacenter, rack and pods that it names".to_owned());
    }
    // A snapshot outlives its keyspace, and is cleared even if no member serves.
    if !matches!(task.chore, Chore::Restart | Chore::ClearSnapshot { .. }) {
        match keyspaces_of(facts, task, &run.nodes, keyspaces(facts)?) {
            Ok(keyspaces) => run.keyspaces = keyspaces,
            Err(problem) => return turn_down(facts, task, false, problem),
        }
    }
    let is_repair = task.chore == Chore::Repair;
    if let Some(keyspace) = run.keyspaces.first().filter(|_| is_repair && !task.tables.is_empty()) {
        let tables = facts.layout().map_or_else(wait, Continue)?.keyspace(keyspace).map_or(&[][..], |(_, all)| all);
        if let Some(unknown) = task.tables.iter().find(|name| tables.iter().all(|table| table.name != **name)) {
            return turn_down(facts, task, false, format!("there is no table {keyspace}.{unknown} to run it on"));
        }
    }
    let repaired: Vec<_> = run.nodes.iter().filter(|_| is_repair).map(|node| node.slot.clone()).collect();
    record(facts, format!("task {} begins", task.name), |ledger| ledger.tasks.push(run))
        .named(Milestone::Repair, &repaired)
}

fn keyspaces_of(facts: &Facts, task: &Task, nodes: &[TaskNode], all: &Keyspaces) -> Result<Vec<Name>, String> {
    let local = LOCAL_KEYSPACES.map(Name::from).into_iter().filter(|_| !task.chore.needs_ring());
    let mut names: Vec<Name> = all.keys().cloned().chain(local).collect();
    if let Some(unknown) = task.keyspaces.iter().find(|name| !names.contains(name)) {
        return Err(format!("there is no keyspace {unknown} to run it on; there are {}", names.join(", ")));
    }
    names.retain(|name| task.keyspaces.is_empty() || task.keyspaces.contains(name));
    let Chore::Rebuild { source } = &task.chore else { return Ok(names) };
    let datacenters = facts.datacenters_in_ring();
    if !datacenters.contains(source) {
        return Err(format!("there is no datacenter {source} to rebuild from; there are {}", datacenters.join(", ")));
    }
    if let Some(node) = nodes.iter().find(|node| node.slot.rack.datacenter == *source) {
        return Err(format!("{} is itself in {source}; name the datacenter to rebuild", node.slot));
    }
    let is_shared = |name: &Name| {
        all.get(name).is_some_and(|replication| {
            replication.factor(source) > 0
                && nodes.iter().any(|node| replication.factor(&node.slot.rack.datacenter) > 0)
        })
    };
    if let Some(name) = task.keyspaces.iter().find(|name| !is_shared(name)) {
        return Err(format!("keyspace {name} is not replicated both in {source} and here; alter it first"));
    }
    names.retain(is_shared);
    if names.is_empty() { Err(format!("no keyspace is replicated both in {source} and here")) } else { Ok(names) }
}
