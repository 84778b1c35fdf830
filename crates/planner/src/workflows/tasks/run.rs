//! Sends the calls of a task that has begun.

use std::ops::ControlFlow::Continue;

use super::{
    calls::{next_call, work},
    repair,
};
use crate::{
    HostId, Ledger,
    facts::{Facts, Known},
    observation::trouble,
    operation::Course,
    proposal::{Flow, Need, Propose, Request, call_all, several, wait},
    step::Call,
    task::{Chore, Task, TaskNode, TaskRun},
};

pub fn go_on(facts: &Facts, task: &Task, run: &TaskRun) -> Flow {
    match (task.chore.course(), facts.wrong_moment(task)) {
        (Course::RemoveNode(_) | Course::Replace(_) | Course::Release(_), _) => {
            wait("the cluster's status says how far it has come")
        }
        (Course::Store, reason) => wait(reason.map_or_else(|| facts.store_work(), str::to_owned)),
        (Course::Restart, _) => wait("the members restart as in a rollout"),
        (_, Some(reason)) => wait(reason),
        (Course::Snapshot(_), None) => together(facts, task, run),
        (Course::Repair, None) => repair::go_on(facts, task, run),
        (Course::Keyspaces(_) | Course::Rebuild(_) | Course::ClearSnapshot(_), None) => {
            several(turn(facts, task, run).into_iter().map(|node| on_node(facts, task, run, node)))
                .needing(task.chore.is_heavy().then_some(Need::NoCalls))
        }
    }
}

fn open(run: &TaskRun) -> impl Iterator<Item = &TaskNode> + Clone {
    run.nodes.iter().filter(|node| node.ended.is_none())
}

/// The node's member, if it can do the work. Clearing a snapshot may be what lets one with a full disk serve again.
fn able<'f>(facts: &'f Facts, task: &Task, node: &TaskNode) -> Option<&'f Known<'f>> {
    let is_cure = matches!(task.chore, Chore::ClearSnapshot { .. });
    facts.member_in(&node.slot).filter(|known| known.is_up() || (is_cure && known.node.is_some()))
}

/// The nodes that have begun, and as many more of their rack as may.
fn turn<'r>(facts: &Facts, task: &Task, run: &'r TaskRun) -> Vec<&'r TaskNode> {
    let is_able = |node: &&TaskNode| able(facts, task, node).is_some();
    let mut turn: Vec<_> = open(run).filter(|node| node.began.is_some()).collect();
    let rack = turn.first().copied().or_else(|| open(run).find(is_able)).map(|node| &node.slot.rack);
    let fresh = open(run).filter(|node| node.began.is_none() && Some(&node.slot.rack) == rack).filter(is_able);
    turn.extend(fresh.take((task.parallelism.max(1) as usize).saturating_sub(turn.len())));
    turn.extend(open(run).next().filter(|_| turn.is_empty()));
    turn
}

fn note_begun(facts: &Facts, ledger: &mut Ledger, run: &TaskRun, hosts: &[HostId]) {
    let nodes = ledger.tasks.iter_mut().filter(|other| other.id == run.id).flat_map(|run| &mut run.nodes);
    nodes.filter(|node| hosts.contains(&node.host)).for_each(|node| _ = node.began.get_or_insert(facts.seen.now));
}

/// Has every node that is up make the same call at once. One that is down has its turn when it is back.
fn together(facts: &Facts, task: &Task, run: &TaskRun) -> Flow {
    let up = open(run).filter_map(|node| Some((node, able(facts, task, node)?)));
    let behind = up.clone().map(|(node, _)| node.done).min();
    let is_due = |(node, _): &(&TaskNode, _)| {
        let work = work(run, node.host);
        Some(node.done) == behind && !facts.is_running(&work) && !facts.is_backing_off(&work)
    };
    let requests = up.clone().filter(is_due).filter_map(|(node, to)| {
        let (call, requires) = next_call(task, run, node)?;
        Some(Request { work: work(run, node.host), to, call, requires })
    });
    let requests: Vec<_> = requests.collect();
    let hosts: Vec<_> = requests.iter().map(|request| request.to.host).collect();
    if hosts.is_empty() {
        let first = up.map(|(node, _)| node).min_by_key(|node| node.done).or(open(run).next());
        return first.map_or(Continue(()), |node| on_node(facts, task, run, node));
    }
    call_all(facts, format!("task {} runs on {} node(s) together", task.name, hosts.len()), requests)
        .recording(|ledger| note_begun(facts, ledger, run, &hosts))
}

fn on_node(facts: &Facts, task: &Task, run: &TaskRun, node: &TaskNode) -> Flow {
    let (slot, work) = (&node.slot, work(run, node.host));
    let Some((mut call, requires)) = next_call(task, run, node) else { return Continue(()) };
    if facts.is_running(&work) {
        return wait(format!("running on {slot}"));
    }
    let Some(to) = able(facts, task, node) else {
        return wait(format!("waiting for {slot}: {}", trouble(facts.seen.pods.get(slot))));
    };
    // Job names start again when Cassandra does.
    let is_current = |(_, run): &(String, _)| facts.launcher(slot).is_some_and(|(_, launcher)| launcher.run == *run);
    let last = facts.ledger.pending.attempt(&work).filter(|last| !last.ended);
    let job = last.and_then(|last| last.job.clone()).filter(is_current);
    let mut needs = Vec::new();
    let reason = if let (Call::Run { resume, .. }, Some((name, _))) = (&mut call, &job) {
        *resume = Some(name.clone());
        format!("task {}: following the work that {slot} had begun", task.name)
    } else {
        needs.push(Need::Due(work.clone()));
        needs.extend(task.chore.is_heavy().then(|| Need::IdleNode(slot.clone())));
        needs.extend(task.chore.needs_ring().then_some(Need::Health(None)));
        let keyspace = run.keyspaces.get(node.done).filter(|_| task.chore.is_by_keyspace());
        format!("task {} runs on {slot}{}", task.name, keyspace.map(|name| format!(", in {name}")).unwrap_or_default())
    };
    call_all(facts, reason, [Request { work: work.clone(), to, call, requires }])
        .recording(|ledger| {
            ledger.pending.attempt_mut(&work).into_iter().for_each(|attempt| attempt.job.clone_from(&job));
            note_begun(facts, ledger, run, &[node.host]);
        })
        .needing(needs)
}
