//! What stands in for the `backup` containers. It refuses what comes out of order.

use std::collections::BTreeMap;

use axum::{Json, extract::State};
use ringwright_pod::backup::{Answer, Contents, Job, Moment, Order, Progress, Reply, Staged};

use super::cassandra::Node;

pub async fn obey(State(node): State<Node>, Json(order): Json<Order>) -> Json<Reply> {
    let is_command = !matches!(order.job, Job::Read { .. } | Job::Find(_));
    let outcome = run(&node, order.job).map_err(str::to_owned);
    if is_command {
        (node.cassandra.on_command)();
    }
    Json(Reply { progress: Progress::default(), outcome: Some(outcome) })
}

fn run(Node { cassandra, slot }: &Node, job: Job) -> Result<Answer, &'static str> {
    let store = &mut *cassandra.store();
    let has_snapshot =
        |tag: &str| cassandra.nodes().sites.get(slot).is_some_and(|site| site.disk.snapshots.contains(tag));
    match job {
        Job::Cut { backup, .. } => cassandra.nodes().cut_log(slot, backup.id),
        Job::Describe { description, .. } => store.description = *description,
        Job::Upload { backup, host } if has_snapshot(&backup.snapshot()) => {
            _ = store.uploads.insert((backup.snapshot(), host))
        }
        Job::Upload { backup, host } if store.uploads.contains(&(backup.snapshot(), host)) => {}
        Job::Upload { .. } => return Err("the snapshot was cleared"),
        Job::Commit { backup, hosts } => {
            hosts
                .iter()
                .all(|host| store.uploads.contains(&(backup.snapshot(), *host)))
                .then_some(())
                .ok_or("a manifest is missing")?;
            store.whole.insert(backup);
        }
        Job::Collect { .. } | Job::Read { .. } => {}
        Job::Find(source) => {
            let backup = store.whole.last().ok_or("there is no backup")?.clone();
            let until = if let Moment::At(time) = source.moment { Some(time) } else { None };
            return Ok(Answer::Contents(Box::new(Contents {
                backup,
                description: store.description.clone(),
                sizes: BTreeMap::new(),
                until,
            })));
        }
        Job::Stage { share, .. } => {
            let (segments, directories) =
                (vec![format!("{slot}/log")], [(format!("{slot}/backup/app/rows"), 1)].into());
            let staged =
                Staged { schema: store.description.schema.clone(), share, segments, directories, ..Staged::default() };
            store.staged.entry(slot.clone()).or_insert(staged).loaded.clear();
        }
        Job::Gather { snapshot, .. } => {
            if let Some(staged) = store.staged.get_mut(slot).filter(|staged| !staged.segments.is_empty()) {
                let is_whole =
                    has_snapshot(&snapshot) && staged.segments.drain(..).all(|one| store.replayed.contains(&one));
                staged.directories.extend(is_whole.then(|| (format!("{slot}/log/app/rows"), 1)));
            }
        }
        Job::Seal { round, .. } => store.staged.get_mut(slot).into_iter().for_each(|staged| staged.round = Some(round)),
        Job::Loaded { directory, .. } => {
            store.staged.get_mut(slot).ok_or("there is no download")?.loaded.push(directory)
        }
        Job::Unstage { .. } => drop(store.staged.remove(slot)),
    }
    Ok(store.staged.get(slot).cloned().map_or(Answer::Done, Answer::Staged))
}
