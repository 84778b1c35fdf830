//! What each node is asked for a task: one keyspace to a call.

use crate::{
    HostId, Name,
    facts::Facts,
    ledger::{Work, WorkKind},
    operation::{Course, Operation, Scope},
    precondition::Precondition,
    step::Call,
    task::{Task, TaskNode, TaskRun},
};

pub fn work(run: &TaskRun, host: HostId) -> Work {
    WorkKind::Task.within(&run.id).on(host)
}

/// The call that `node` has to make next, if any.
pub fn next_call(facts: &Facts, task: &Task, run: &TaskRun, node: &TaskNode) -> Option<(Call, Vec<Precondition>)> {
    let scope_of = |keyspace: &Name| Scope::new(keyspace.clone()).with_tables(task.tables.clone());
    let scope = || run.keyspaces.get(node.done).map(scope_of);
    let operation = match task.chore.course() {
        Course::Keyspaces(operation) => operation(scope()?),
        Course::Rebuild(source) => Operation::Rebuild { source: source.clone(), keyspace: scope()?.keyspace },
        Course::Repair => {
            // Every range is some node's primary one, but only if all nodes take part and none has come or gone.
            let is_everyone = run.nodes.iter().map(|node| node.host).eq(facts.members.iter().map(|known| known.host));
            Operation::Repair { scope: scope()?, primary: is_everyone && !facts.cluster.pins.guest }
        }
        // With the name known to be free, a snapshot whose result was lost can be cleared and taken again.
        Course::Snapshot(tag) if node.done == 0 => {
            return Some((Call::Check, vec![Precondition::NoSnapshot(tag.clone())]));
        }
        Course::Snapshot(tag) if node.done == 1 => {
            Operation::Snapshot { tag: tag.clone(), scopes: task.keyspaces.iter().map(scope_of).collect() }
        }
        Course::ClearSnapshot(tag) if node.done == 0 => {
            Operation::ClearSnapshot { tag: tag.clone(), keyspaces: task.keyspaces.clone() }
        }
        Course::Snapshot(_)
        | Course::ClearSnapshot(_)
        | Course::Restart
        | Course::RemoveNode(_)
        | Course::Replace(_) => {
            return None;
        }
    };
    Some((operation.into(), Vec::new()))
}
