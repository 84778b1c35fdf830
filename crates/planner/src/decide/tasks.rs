//! Runs the task whose turn it is, one keyspace of one node to a call.

use std::ops::ControlFlow::Continue;

use super::{Flow, Pass, health::trouble, is_busy, wait};
use crate::{
    ledger::{Attempt, Change, Work},
    operation::{Operation, Scope},
    step::Call,
    task::{Chore, Task, TaskNode, TaskRun},
};

impl<'a> Pass<'a> {
    /// Whether no range is moving, and we have no member down.
    pub(super) fn is_steady(&self) -> bool {
        let moving = matches!(
            self.ledger.change,
            Some(Change::Join { ticketed: true, .. } | Change::Departure { sent: true, .. })
        );
        !moving && self.ledger.rescue.is_none() && self.ledger.restarts.is_empty() && !self.ledger.stopped
    }

    pub(super) fn task_calls(&self) -> impl Iterator<Item = &'a Attempt> {
        self.running_calls().filter(|attempt| matches!(attempt.work, Work::Task(_)))
    }

    /// Goes on only if no task is half-way that a change would harm. One that cannot go on holds up nothing.
    pub(super) fn await_task(&self) -> Flow {
        let open = self.ledger.open_task().and_then(|run| self.task(run));
        match open.filter(|task| !task.chore.is_harmless() && task.chore != Chore::Restart) {
            Some(task) if self.await_right_moment(task).is_continue() => wait(format!("task {} is running", task.name)),
            _ => Continue(()),
        }
    }

    pub(super) fn await_task_calls(&self) -> Flow {
        match self.task_calls().find_map(|attempt| attempt.work.host()) {
            Some(host) => {
                wait(format!("a task's call is running on {}; if it hangs, deleting that pod ends it", self.name(host)))
            }
            None => Continue(()),
        }
    }

    fn await_right_moment(&self, task: &Task) -> Flow {
        if self.ledger.stopped {
            wait("the cluster is stopped")
        } else if !task.chore.is_harmless() && !self.is_steady() {
            wait("waiting for a topology change or a restart to end")
        } else if matches!(task.chore, Chore::Repair | Chore::Rebuild { .. }) && self.is_mixed() {
            wait("waiting for the upgrade to end")
        } else {
            Continue(())
        }
    }

    /// `settled` says that the cluster has nothing of its own to do or to wait for.
    pub(super) fn run_tasks(&mut self, settled: bool) -> Flow {
        if let Some((task, host)) = self.unbegun().find_map(|task| Some((task, task.chore.victim()?))) {
            return self.begin_rescue_task(task, host);
        }
        if let Some(run) = self.ledger.open_task() {
            return match self.task(run) {
                Some(task) if task.chore == Chore::Restart => wait("the members restart as in a rollout"),
                Some(task) => self.work_on(task, run),
                None => self.await_task_calls(),
            };
        }
        if let Some(task) = self.unbegun().next() {
            self.await_right_moment(task)?;
            // Otherwise it could slip in between two steps of one change, and hold up the second.
            if !settled && !task.chore.is_harmless() && self.members.iter().all(|known| known.is_up()) {
                return wait("waiting for the cluster to settle");
            }
            if self.members.is_empty() {
                return wait("waiting for the cluster to have a member");
            }
            return self.begin_task(task);
        }
        match self.ledger.tasks.iter().any(|run| run.end.is_none()) {
            true => wait("the cluster's status says how far it has come"),
            false => Continue(()),
        }
    }

    fn work_on(&mut self, task: &Task, run: &'a TaskRun) -> Flow {
        self.await_right_moment(task)?;
        if !task.chore.is_harmless() {
            self.await_running_calls()?;
        }
        let open = || run.nodes.iter().filter(|node| node.ended.is_none());
        let is_up = |node: &&TaskNode| self.member(node.host).is_some_and(|known| known.is_up());
        let mut turn: Vec<_> = open().filter(|node| node.began.is_some()).collect();
        let rack = turn.first().copied().or_else(|| open().find(is_up)).map(|node| &node.slot.rack);
        let fresh = open().filter(|node| node.began.is_none() && Some(&node.slot.rack) == rack).filter(is_up);
        turn.extend(fresh.take((task.parallelism.max(1) as usize).saturating_sub(turn.len())));
        turn.extend(open().next().filter(|_| turn.is_empty()));

        let mut first = Continue(());
        for node in turn {
            let flow = self.work_on_node(task, run, node);
            if is_busy(&flow) {
                return flow;
            }
            first = if first.is_continue() { flow } else { first };
        }
        first
    }

    fn work_on_node(&mut self, task: &Task, run: &TaskRun, node: &'a TaskNode) -> Flow {
        let (slot, work) = (&node.slot, Work::Task(node.host));
        let (Some(known), Some(mut call)) = (self.member(node.host), self.next_call(task, run, node)) else {
            return Continue(());
        };
        if self.task_calls().any(|attempt| attempt.work == work) {
            return wait(format!("running on {slot}"));
        }
        if !known.is_up() {
            return wait(format!("waiting for {slot}: {}", trouble(known.pod)));
        }
        // Job names start again when Cassandra does.
        let same_run = |(_, run): &(String, _)| self.launcher(slot).is_some_and(|(_, launcher)| launcher.run == *run);
        let job =
            self.ledger.attempt(&work).filter(|last| !last.ended).and_then(|last| last.job.clone()).filter(same_run);
        let reason = match (&mut call, &job) {
            (Call::Run { resume, .. }, Some((name, _))) => {
                *resume = Some(name.clone());
                format!("task {}: following the work that {slot} had begun", task.name)
            }
            _ => {
                self.await_back_off(&work)?;
                if !task.chore.is_harmless() && known.node.is_some_and(|node| node.cleaning || node.maintaining) {
                    return wait(format!("earlier work is still running on {slot}"));
                }
                if task.chore.needs_ring() {
                    self.await_health(None)?;
                }
                let keyspace = run.keyspaces.get(node.done).filter(|_| task.chore.is_by_keyspace());
                format!(
                    "task {} runs on {slot}{}",
                    task.name,
                    keyspace.map(|name| format!(", in {name}")).unwrap_or_default()
                )
            }
        };
        self.record_and_act(reason, self.call_action(slot, node.host, call), |ledger| {
            self.note_attempt(ledger, work).job = job;
            let nodes = ledger.open_task_mut().into_iter().flat_map(|run| &mut run.nodes);
            nodes.filter(|other| other.host == node.host).for_each(|node| _ = node.began.get_or_insert(self.seen.now));
        })
    }

    /// The call that `node` has to make next, if any.
    pub(super) fn next_call(&self, task: &Task, run: &TaskRun, node: &TaskNode) -> Option<Call> {
        let scope_of = |keyspace: &crate::Name| Scope::new(keyspace.clone()).with_tables(task.tables.clone());
        let scope = || run.keyspaces.get(node.done).map(scope_of);
        let operation = match (&task.chore, node.done) {
            // With the name known to be free, a snapshot whose result was lost can be cleared and taken again.
            (Chore::Snapshot { tag }, 0) => return Some(Call::CheckSnapshot(tag.clone())),
            (Chore::Snapshot { tag }, 1) => {
                Operation::Snapshot { tag: tag.clone(), scopes: task.keyspaces.iter().map(scope_of).collect() }
            }
            (Chore::ClearSnapshot { tag }, 0) => {
                Operation::ClearSnapshot { tag: tag.clone(), keyspaces: task.keyspaces.clone() }
            }
            (Chore::Cleanup, _) => Operation::Cleanup(scope()?),
            (Chore::Rebuild { source }, _) => {
                Operation::Rebuild { source: source.clone(), keyspace: scope()?.keyspace }
            }
            (Chore::UpgradeSstables, _) => Operation::UpgradeSstables(scope()?),
            (Chore::Repair, _) => {
                // Every range is some node's primary one, but only if all nodes take part and none has come or gone.
                let is_everyone =
                    run.nodes.iter().map(|node| node.host).eq(self.members.iter().map(|known| known.member.host));
                Operation::Repair { scope: scope()?, primary: is_everyone && !self.cluster.pins.guest }
            }
            (Chore::Flush, _) => Operation::Flush(scope()?),
            (Chore::Compact, _) => Operation::Compact(scope()?),
            (Chore::GarbageCollect, _) => Operation::GarbageCollect(scope()?),
            (Chore::Scrub, _) => Operation::Scrub(scope()?),
            _ => return None,
        };
        Some(Call::Run { operation, resume: None })
    }
}
