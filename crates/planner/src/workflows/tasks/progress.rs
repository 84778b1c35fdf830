//! The bookkeeping of tasks, which waits for nothing.

use std::{ops::ControlFlow::Continue, time::Duration};

use super::{
    begin::{still_alive, turn_down},
    calls::{next_call, work},
    repair,
};
use crate::{
    HostId, Ledger, Name,
    facts::{Facts, NO_STORE},
    ledger::WorkKind,
    operation::Course,
    proposal::{Flow, Propose, record},
    replication::LOCAL_KEYSPACES,
    task::{Chore, Task, TaskEnd, TaskNode, TaskRun},
};

/// The rest would most likely fail too, and every error has to fit into the ledger.
const MOST_FAILED_NODES: usize = 10;
/// Peers notice a death well within this.
const NOTICE: Duration = Duration::from_secs(60);

pub fn note_progress(facts: &Facts) -> Flow {
    for (index, run) in facts.ledger.tasks.iter().enumerate() {
        let news = match facts.task(run) {
            Some(_) if run.end.is_some() => Continue(()),
            Some(task) => Run { facts, task, run, index }.note(),
            // A node cannot be told to stop, and until it has, nothing that its work would harm may begin.
            None if facts.running_for(run).next().is_some() => Continue(()),
            None => {
                let reason = if run.end.is_some() { "a task's end has been reported" } else { "a task is cancelled" };
                record(facts, reason, |ledger| {
                    drop_calls(ledger, run);
                    ledger.tasks.remove(index);
                })
            }
        };
        news.for_task(&run.id)?;
    }
    facts.unbegun_tasks().try_for_each(|task| dismiss(facts, task).for_task(&task.id))
}

fn drop_calls(ledger: &mut Ledger, run: &TaskRun) {
    let id = Some(Name::from(&run.id));
    ledger.pending.retain(|work| work.kind != WorkKind::Task || work.scope != id);
}

fn is_gone(facts: &Facts, host: HostId) -> bool {
    facts.ledger.retired.contains(&host) && !facts.ledger.is_giving_up(host)
}

/// Ends a task that is not to be run.
fn dismiss(facts: &Facts, task: &Task) -> Flow {
    if let Some(earlier) = facts.ledger.finished_tasks.iter().find(|earlier| earlier.id == task.id) {
        return turn_down(facts, task, earlier.succeeded, "this very task has been run already".to_owned());
    }
    if let Some(host) = task.chore.given_up().filter(|host| is_gone(facts, *host)) {
        return turn_down(facts, task, true, format!("host {host} has already left the ring, so nothing was done"));
    }
    let has_no_store = matches!(task.chore.course(), Course::Store) && facts.goal.backup.is_none();
    let refusal = task.refusal.clone().or_else(|| facts.goal.lacks(task.chore.operation()?));
    let refusal = refusal.or(has_no_store.then(|| NO_STORE.to_owned()));
    refusal.map_or(Continue(()), |refusal| turn_down(facts, task, false, refusal))
}

/// A task that has begun, and its place in the ledger.
struct Run<'f> {
    facts: &'f Facts<'f>,
    task: &'f Task,
    run: &'f TaskRun,
    index: usize,
}

impl Run<'_> {
    fn note(&self) -> Flow {
        let Self { facts, task, run, .. } = *self;
        if let Some(host) = task.chore.given_up() {
            return self.note_giving_up(host);
        }
        if matches!(task.chore.course(), Course::Store) {
            return Continue(());
        }
        if task.chore == Chore::Repair {
            let end = repair::note(facts, task, run, self.index)?;
            return end.map_or(Continue(()), |(succeeded, message)| self.end(succeeded, message));
        }
        self.note_nodes()?;
        let failed: Vec<_> = run.nodes.iter().filter(|node| node.has_failed()).collect();
        let is_hopeless = failed.len() >= MOST_FAILED_NODES && facts.running_for(run).next().is_none();
        if !is_hopeless && run.nodes.iter().any(|node| node.ended.is_none()) {
            return Continue(());
        }
        let message = match failed.first() {
            None => format!("done on {} node(s)", run.nodes.len()),
            Some(first) => {
                let error = first.error.as_deref().unwrap_or_default();
                format!("failed on {} of {} node(s); on {}: {error}", failed.len(), run.nodes.len(), first.slot)
            }
        };
        self.end(failed.is_empty(), message)
    }

    /// Changes every open node that is `due`, in one step.
    fn edit(&self, what: &str, due: impl Fn(&TaskNode) -> bool, change: impl Fn(&mut TaskNode)) -> Flow {
        let due: Vec<_> =
            self.run.nodes.iter().enumerate().filter(|(_, node)| node.ended.is_none() && due(node)).collect();
        let Some((_, first)) = due.first() else { return Continue(()) };
        record(self.facts, format!("{} {what} task {}", first.slot, self.task.name), |ledger| {
            for (position, node) in &due {
                ledger.pending.remove(&work(self.run, node.host));
                change(&mut ledger.tasks[self.index].nodes[*position]);
            }
        })
    }

    fn note_giving_up(&self, host: HostId) -> Flow {
        let (facts, now) = (self.facts, self.facts.seen.now);
        if is_gone(facts, host) {
            return self.end(true, format!("host {host} is no longer in the ring"));
        }
        if facts.ledger.is_giving_up(host) {
            return self.edit("is being given up for", |node| node.began.is_none(), |node| node.began = Some(now));
        }
        let is_alive = facts.is_alive(host) && (facts.answers(host) || now > self.run.began.after(NOTICE));
        match is_alive && matches!(self.task.chore, Chore::RemoveNode { .. }) {
            true => self.end(false, still_alive(facts, host)),
            false => Continue(()),
        }
    }

    fn note_nodes(&self) -> Flow {
        let Self { facts, task, run, index } = *self;
        let (ledger, now) = (facts.ledger, Some(facts.seen.now));
        let has_left = |node: &TaskNode| {
            node.ended.is_none() && ledger.members.get(&node.slot).is_none_or(|member| member.host != node.host)
        };
        if let Some(TaskNode { slot, .. }) = run.nodes.iter().find(|node| has_left(node)) {
            return record(facts, format!("{slot} has left, and has no more part in task {}", task.name), |ledger| {
                ledger.tasks[index].nodes.retain(|node| !has_left(node));
            });
        }
        let is_done = |node: &TaskNode| match &node.pod {
            Some(old) => {
                !ledger.is_restarting(&node.slot)
                    && facts.seen.pods.get(&node.slot).is_some_and(|pod| pod.uid != *old && pod.serves())
            }
            None => next_call(task, run, node).is_none(),
        };
        self.edit("has done its part of", is_done, |node| {
            (node.began, node.ended, node.error) = (node.began.or(now), now, node.failure.take());
        })?;

        let keyspace = |node: &TaskNode| run.keyspaces.get(node.done).filter(|_| task.chore.is_by_keyspace());
        let is_dropped = |node: &TaskNode| {
            let both = keyspace(node).zip(facts.seen.keyspaces.as_deref());
            both.is_some_and(|(name, all)| !all.contains_key(name) && !LOCAL_KEYSPACES.contains(&&**name))
        };
        let is_spent = |node: &TaskNode| node.failures > task.retries;
        let is_past = |node: &TaskNode| {
            keyspace(node).is_some() && (is_spent(node) || is_dropped(node)) && !facts.is_running(&work(run, node.host))
        };
        self.edit("goes past a keyspace in", is_past, |node| {
            let error = node.error.as_ref().zip(keyspace(node)).filter(|_| !is_dropped(node));
            let error = error.map(|(error, keyspace)| format!("in {keyspace}: {error}"));
            (node.done, node.failures, node.failure) = (node.done + 1, 0, node.failure.take().or(error));
        })?;
        self.edit("has failed in", is_spent, |node| node.ended = now)?;
        let restarts = |node: &TaskNode| node.pod.is_some() && node.began.is_none() && ledger.is_restarting(&node.slot);
        self.edit("restarts for", restarts, |node| node.began = now)
    }

    fn end(&self, succeeded: bool, message: String) -> Flow {
        let (task, now) = (self.task, self.facts.seen.now);
        record(self.facts, format!("task {} has ended: {message}", task.name), |ledger| {
            drop_calls(ledger, self.run);
            let run = &mut ledger.tasks[self.index];
            for node in run.nodes.iter_mut().filter(|_| task.chore.given_up().is_some()) {
                (node.ended, node.error) = (Some(now), (!succeeded).then(|| message.clone()));
            }
            // A rebuild copies each range from one replica, which may have missed writes.
            for node in self.run.nodes.iter().filter(|_| matches!(task.chore, Chore::Rebuild { .. })) {
                ledger.members.entry(node.slot.clone()).and_modify(|member| member.missed_until = Some(now));
            }
            ledger.end_task(&task.id, TaskEnd { at: now, succeeded, message });
        })
    }
}
