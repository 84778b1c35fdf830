//! Which of a schedule's old tasks go. A snapshot is cleared first, so that none is left without its task.

use kube::ResourceExt;
use ringwright_api::{CassandraTask, CassandraTaskSpec, TaskOperation, TaskPhase, names};

/// On a task that clears a scheduled snapshot, the name of the task that took it.
pub const CLEARS: &str = "ringwright.dev/clears";

pub enum Step<'a> {
    Delete(&'a CassandraTask),
    Create(Box<CassandraTask>),
}

fn has_succeeded(task: &CassandraTask) -> bool {
    task.status.as_ref().is_some_and(|status| status.phase == TaskPhase::Succeeded)
}

/// `tasks` are the schedule's, oldest first. With `retry`, a clearing that has failed is made again.
pub fn steps<'a>(tasks: &[&'a CassandraTask], limit: usize, retry: bool) -> Vec<Step<'a>> {
    let (clearings, own): (Vec<&CassandraTask>, Vec<_>) =
        tasks.iter().partition(|task| task.annotations().contains_key(CLEARS));
    let is_for = |clearing: &CassandraTask, task: &CassandraTask| {
        clearing.annotations().get(CLEARS) == task.metadata.name.as_ref()
    };
    let expires = |task: &CassandraTask| task.annotations().contains_key(names::EXPIRES);
    // However many have failed since, the last good snapshot stays.
    let last_good = own.iter().rfind(|task| expires(task) && has_succeeded(task)).map(|task| task.name_any());
    let old =
        own.iter().rev().filter(|task| task.has_ended()).skip(limit).filter(|task| task.metadata.name != last_good);
    let steps = old.filter_map(|task| match clearings.iter().find(|clearing| is_for(clearing, task)) {
        None if expires(task) => Some(Step::Create(Box::new(clearing(task)))),
        Some(clearing) if !has_succeeded(clearing) => (retry && clearing.has_ended()).then_some(Step::Delete(clearing)),
        _ => Some(Step::Delete(task)),
    });
    let spent =
        clearings.iter().filter(|clearing| clearing.has_ended() && !own.iter().any(|task| is_for(clearing, task)));
    steps.chain(spent.map(|clearing| Step::Delete(clearing))).collect()
}

fn clearing(taken: &CassandraTask) -> CassandraTask {
    let mut spec = CassandraTaskSpec::new(&taken.spec.cluster, TaskOperation::ClearSnapshot);
    spec.snapshot_name = Some(taken.name_any());
    let mut task = CassandraTask::new(&format!("{}-clear", taken.name_any()), spec);
    (task.metadata.labels, task.metadata.owner_references) =
        (taken.metadata.labels.clone(), taken.metadata.owner_references.clone());
    task.annotations_mut().insert(CLEARS.to_owned(), taken.name_any());
    task
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ended(mut task: CassandraTask, phase: TaskPhase) -> CassandraTask {
        task.status.get_or_insert_default().phase = phase;
        task
    }

    fn snapshot(name: &str, phase: TaskPhase, expires: bool) -> CassandraTask {
        let mut task = CassandraTask::new(name, CassandraTaskSpec::new("shop", TaskOperation::Snapshot));
        task.annotations_mut().extend(expires.then(|| (names::EXPIRES.to_owned(), "true".to_owned())));
        ended(task, phase)
    }

    fn next(tasks: &[&CassandraTask], retry: bool) -> Vec<String> {
        let said = |step| match step {
            Step::Delete(task) => format!("delete {}", task.name_any()),
            Step::Create(task) => format!("clear {}", task.spec.snapshot_name.unwrap()),
        };
        steps(tasks, 1, retry).into_iter().map(said).collect()
    }

    #[test]
    fn a_task_goes_only_once_its_snapshot_has() {
        let (old, new) = (snapshot("old", TaskPhase::Succeeded, true), snapshot("new", TaskPhase::Succeeded, true));
        let (running, failed, done) =
            (clearing(&old), ended(clearing(&old), TaskPhase::Failed), ended(clearing(&old), TaskPhase::Succeeded));
        assert_eq!(next(&[&old, &new], false), ["clear old"]);
        assert!(next(&[&old, &new, &running], true).is_empty() && next(&[&old, &new, &failed], false).is_empty());
        assert_eq!(next(&[&old, &new, &failed], true), ["delete old-clear"]);
        assert_eq!(next(&[&old, &new, &done], false), ["delete old"]);
        assert_eq!(next(&[&new, &done], false), ["delete old-clear"]);
    }

    #[test]
    fn the_last_good_snapshot_and_those_of_an_earlier_release_are_never_cleared() {
        let (released, good) =
            (snapshot("released", TaskPhase::Succeeded, false), snapshot("good", TaskPhase::Succeeded, true));
        assert_eq!(next(&[&released, &good, &snapshot("bad", TaskPhase::Failed, true)], false), ["delete released"]);
    }
}
