//! What each node is asked for a task: one keyspace to a call.

use crate::{
    HostId, Name,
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
pub fn next_call(task: &Task, run: &TaskRun, node: &TaskNode) -> Option<(Call, Vec<Precondition>)> {
    let scope_of = |keyspace: &Name| Scope::new(keyspace.clone()).with_tables(task.tables.clone());
    let scope = || run.keyspaces.get(node.done).map(scope_of);
    let operation = match task.chore.course() {
        Course::Keyspaces(operation) => operation(scope()?),
        Course::Rebuild(source) => Operation::Rebuild { source: source.clone(), keyspace: scope()?.keyspace },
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
        | Course::Repair
        | Course::Release(_)
        | Course::Store
        | Course::Restart
        | Course::RemoveNode(_)
        | Course::Replace(_) => {
            return None;
        }
    };
    Some((operation.into(), Vec::new()))
}
