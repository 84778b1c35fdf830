//! Begins and ends tasks. They take their turns in order, and one that cannot be run fails without waiting.

use std::{ops::ControlFlow::Continue, time::Duration};

use super::{Flow, Pass, wait};
use crate::{
    HostId, Keyspaces, Ledger, Name,
    ledger::{Work, remember},
    task::{Chore, Finished, Task, TaskEnd, TaskNode, TaskRun},
};

/// Keyspaces that each node keeps for itself.
pub(super) const LOCAL_KEYSPACES: [&str; 2] = ["system", "system_schema"];
/// The rest would most likely fail too, and every error has to fit into the ledger.
const MOST_FAILED_NODES: usize = 10;
/// Peers notice a death well within this.
const NOTICE: Duration = Duration::from_secs(60);

impl<'a> Pass<'a> {
    pub(super) fn task(&self, run: &TaskRun) -> Option<&'a Task> {
        self.goal.tasks.iter().find(|task| task.id == run.id)
    }

    pub(super) fn unbegun(&self) -> impl Iterator<Item = &'a Task> + use<'a> {
        let runs = &self.ledger.tasks;
        self.goal.tasks.iter().filter(|task| runs.iter().all(|run| run.id != task.id))
    }

    /// The bookkeeping of tasks, which waits for nothing.
    pub(super) fn note_tasks(&self) -> Flow {
        for (index, run) in self.ledger.tasks.iter().enumerate() {
            match self.task(run) {
                Some(task) if run.end.is_none() => self.note_progress(task, index, run)?,
                Some(_) => {}
                // A node cannot be told to stop, and until it has, nothing that its work would harm may begin.
                None if run.end.is_none() && run.queued && self.task_calls().next().is_some() => {}
                None => {
                    let reason =
                        if run.end.is_some() { "a task's end has been reported" } else { "a task is cancelled" };
                    return self.record(reason, |ledger| {
                        if run.queued && run.end.is_none() {
                            ledger.attempts.retain(|attempt| !matches!(attempt.work, Work::Task(_)));
                        }
                        ledger.tasks.remove(index);
                    });
                }
            }
        }
        self.unbegun().try_for_each(|task| self.dismiss(task))
    }

    /// Ends a task that is not to be run.
    fn dismiss(&self, task: &Task) -> Flow {
        if let Some(earlier) = self.ledger.finished.iter().find(|earlier| earlier.id == task.id) {
            return self.turn_down(task, earlier.succeeded, "this very task has been run already".to_owned());
        }
        if let Some(host) = task.chore.victim().filter(|host| self.is_gone(*host)) {
            return self.turn_down(task, true, format!("host {host} has already left the ring, so nothing was done"));
        }
        task.refusal.clone().map_or(Continue(()), |refusal| self.turn_down(task, false, refusal))
    }

    fn is_gone(&self, host: HostId) -> bool {
        self.ledger.retired.contains(&host) && self.ledger.rescue.as_ref().is_none_or(|rescue| rescue.host() != host)
    }

    fn new_run(&self, task: &Task) -> TaskRun {
        let (id, began, queued) = (task.id.clone(), self.seen.now, task.chore.victim().is_none());
        TaskRun { id, queued, began, keyspaces: Vec::new(), nodes: Vec::new(), end: None }
    }

    fn turn_down(&self, task: &Task, succeeded: bool, message: String) -> Flow {
        let reason = format!("task {} is not run: {message}", task.name);
        let run = TaskRun { end: Some(TaskEnd { at: self.seen.now, succeeded, message }), ..self.new_run(task) };
        self.record(reason, |ledger| ledger.tasks.push(run))
    }

    fn end(&self, task: &Task, index: usize, succeeded: bool, message: String) -> Flow {
        self.record(format!("task {} has ended: {message}", task.name), |ledger| {
            let run = &mut ledger.tasks[index];
            if run.queued {
                ledger.attempts.retain(|attempt| !matches!(attempt.work, Work::Task(_)));
            } else {
                for node in &mut run.nodes {
                    (node.ended, node.error) = (Some(self.seen.now), (!succeeded).then(|| message.clone()));
                }
            }
            run.end = Some(TaskEnd { at: self.seen.now, succeeded, message });
            remember(&mut ledger.finished, Finished { id: task.id.clone(), succeeded });
        })
    }

    fn note_progress(&self, task: &Task, index: usize, run: &TaskRun) -> Flow {
        let edit = |reason: String, position: usize, change: &dyn Fn(&mut TaskNode)| {
            self.record(reason, |ledger: &mut Ledger| change(&mut ledger.tasks[index].nodes[position]))
        };
        let now = Some(self.seen.now);
        if let Some(host) = task.chore.victim() {
            let has_begun = self.ledger.rescue.as_ref().is_some_and(|rescue| rescue.host() == host);
            return match task.chore {
                _ if self.is_gone(host) => self.end(task, index, true, format!("host {host} is no longer in the ring")),
                _ if has_begun && run.nodes.first().is_some_and(|node| node.began.is_none()) => {
                    edit(format!("task {} is under way", task.name), 0, &|node| node.began = now)
                }
                Chore::RemoveNode { .. }
                    if !has_begun
                        && self.is_alive(host)
                        && (self.answers(host) || self.seen.now > run.began.after(NOTICE)) =>
                {
                    self.end(task, index, false, self.still_alive(host))
                }
                _ => Continue(()),
            };
        }
        for (position, node) in run.nodes.iter().enumerate().filter(|(_, node)| node.ended.is_none()) {
            let slot = &node.slot;
            if self.ledger.members.get(slot).is_none_or(|member| member.host != node.host) {
                return self.record(format!("{slot} has left, and has no more part in task {}", task.name), |ledger| {
                    ledger.tasks[index].nodes.remove(position);
                });
            }
            let is_restarting = self.ledger.is_restarting(slot);
            let is_done = match &node.pod {
                Some(old) => {
                    let serves = |pod: &crate::observation::PodView| pod.node.as_ref().is_some_and(|node| node.serving);
                    !is_restarting && self.seen.pods.get(slot).is_some_and(|pod| pod.uid != *old && serves(pod))
                }
                None => self.next_call(task, run, node).is_none(),
            };
            if is_done {
                let done = |node: &mut TaskNode| {
                    (node.began, node.ended, node.error) = (node.began.or(now), now, node.failure.take())
                };
                return edit(format!("{slot} has done its part of task {}", task.name), position, &done);
            }
            let is_running = self.task_calls().any(|attempt| attempt.work == Work::Task(node.host));
            let keyspace = run.keyspaces.get(node.done).filter(|_| task.chore.is_by_keyspace() && !is_running);
            let is_dropped = keyspace
                .zip(self.seen.keyspaces.as_deref())
                .is_some_and(|(name, all)| !all.contains_key(name) && !LOCAL_KEYSPACES.contains(&&**name));
            if let Some(keyspace) = keyspace.filter(|_| is_dropped || node.failures > task.retries) {
                return self.record(format!("task {} goes past keyspace {keyspace} on {slot}", task.name), |ledger| {
                    ledger.forget(&Work::Task(node.host));
                    let node = &mut ledger.tasks[index].nodes[position];
                    let error =
                        node.error.as_ref().filter(|_| !is_dropped).map(|error| format!("in {keyspace}: {error}"));
                    (node.done, node.failures, node.failure) = (node.done + 1, 0, node.failure.take().or(error));
                });
            }
            if node.failures > task.retries {
                return edit(format!("task {} has failed on {slot}", task.name), position, &|node| node.ended = now);
            }
            if is_restarting && node.pod.is_some() && node.began.is_none() {
                return edit(format!("{slot} restarts for task {}", task.name), position, &|node| node.began = now);
            }
        }
        let failed: Vec<_> = run.nodes.iter().filter(|node| node.has_failed()).collect();
        let is_hopeless = failed.len() >= MOST_FAILED_NODES && self.task_calls().next().is_none();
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
        self.end(task, index, failed.is_empty(), message)
    }

    fn still_alive(&self, host: HostId) -> String {
        format!("{} is alive, and removenode is for dead members; lower the size, or replace it", self.name(host))
    }

    /// Takes up a task that gives up a member. The rest is a rescue.
    pub(super) fn begin_rescue_task(&mut self, task: &Task, host: HostId) -> Flow {
        let views = if self.member(host).is_some() { Vec::new() } else { self.living_views()? };
        let is_removal = matches!(task.chore, Chore::RemoveNode { .. });
        let is_stray = views
            .iter()
            .flat_map(|(_, ring)| &ring.peers)
            .any(|peer| peer.host == host && peer.owner && !self.is_foreign(peer));
        let is_under_way = self.ledger.rescue.as_ref().is_some_and(|rescue| rescue.host() == host);
        let slot = self.member(host).map(|known| known.slot).or(self.ledger.replacement().filter(|_| is_under_way));
        if slot.is_none() && !(is_removal && is_stray) {
            return self.turn_down(task, false, format!("no member has host ID {host}, so nothing was done"));
        }
        if is_removal && !is_under_way && self.answers(host) {
            return self.turn_down(task, false, self.still_alive(host));
        }
        let nodes = slot.map(|slot| TaskNode::new(slot.clone(), host)).into_iter().collect();
        self.record(format!("taking up task {}", task.name), |ledger| {
            // A host that joined unrecorded took ranges from members that then owed nothing.
            ledger
                .cleanups
                .extend(self.members.iter().filter(|_| self.stranger().is_some()).map(|known| known.member.host));
            ledger.tasks.push(TaskRun { nodes, ..self.new_run(task) });
        })
    }

    /// Fixes the nodes and keyspaces of the task whose turn has come.
    pub(super) fn begin_task(&self, task: &Task) -> Flow {
        let mut run = self.new_run(task);
        for known in self.members.iter().filter(|known| task.covers(known.slot)) {
            let mut node = TaskNode::new(known.slot.clone(), known.member.host);
            if task.chore == Chore::Restart {
                // Only a launcher's answer proves that this is the pod of the moment.
                let Some((pod, _)) = self.launcher(known.slot) else {
                    return wait(format!("waiting for {}", known.slot));
                };
                node.pod = Some(pod.uid.clone());
            }
            run.nodes.push(node);
        }
        if let Some(slot) = task.slots.iter().find(|slot| run.nodes.iter().all(|node| node.slot != **slot)) {
            return self.turn_down(
                task,
                false,
                format!("there is no member in {slot}, or not in the datacenter and rack that it names"),
            );
        }
        if run.nodes.is_empty() {
            return self.turn_down(
                task,
                false,
                "no member is in the datacenter, rack and pods that it names".to_owned(),
            );
        }
        if task.chore != Chore::Restart {
            match self.keyspaces_of(task, &run.nodes, self.keyspaces()?) {
                Ok(keyspaces) => run.keyspaces = keyspaces,
                Err(problem) => return self.turn_down(task, false, problem),
            }
        }
        self.record(format!("task {} begins", task.name), |ledger| ledger.tasks.push(run))
    }

    fn keyspaces_of(&self, task: &Task, nodes: &[TaskNode], all: &Keyspaces) -> Result<Vec<Name>, String> {
        let local = LOCAL_KEYSPACES.map(Name::from).into_iter().filter(|_| !task.chore.needs_ring());
        let mut names: Vec<Name> = all.keys().cloned().chain(local).collect();
        if let Some(unknown) = task.keyspaces.iter().find(|name| !names.contains(name)) {
            // A snapshot outlives its keyspace.
            if !matches!(task.chore, Chore::ClearSnapshot { .. }) {
                return Err(format!("there is no keyspace {unknown} to run it on; there are {}", names.join(", ")));
            }
        }
        names.retain(|name| task.keyspaces.is_empty() || task.keyspaces.contains(name));
        let Chore::Rebuild { source } = &task.chore else { return Ok(names) };
        let datacenters = self.datacenters_in_ring();
        if !datacenters.contains(source) {
            return Err(format!(
                "there is no datacenter {source} to rebuild from; there are {}",
                datacenters.join(", ")
            ));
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
}
