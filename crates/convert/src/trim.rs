//! Takes out of the new resource what validation objects to and the cluster can do without.

use ringwright_api::{CassandraCluster, Problem, Remedy};
use serde_json::Value;

use crate::note::{
    Log,
    NoteKind::{Check, Dropped},
    excerpt,
};

/// Validation reports a screenful at a time. What is left after this many is refused.
const ROUNDS: usize = 16;

/// The cluster that `resource` describes. Whatever is still wrong with it is refused.
pub(crate) fn cluster(mut resource: Value, log: &Log) -> Option<CassandraCluster> {
    let mut round = 0;
    loop {
        let cluster: CassandraCluster = serde_path_to_error::deserialize(&resource)
            .map_err(|error| log.refuse(&excerpt(&error.path().to_string()), &excerpt(&error.inner().to_string())))
            .ok()?;
        let problems = cluster.validate();
        round += 1;
        if round > ROUNDS || !leave_out(&problems, &mut resource, log) {
            problems.iter().for_each(|problem| log.refuse("", &problem.to_string()));
            cluster.warnings().iter().for_each(|warning| log.note(Check, &warning.field(), warning.message()));
            return Some(cluster);
        }
    }
}

/// Whether anything was left out.
fn leave_out(problems: &[Problem], resource: &mut Value, log: &Log) -> bool {
    let mut has_changed = false;
    for problem in problems.iter().filter(|problem| problem.remedy() != Remedy::Edit) {
        // Items keep their places until every path has been followed.
        let Some(value) = resource.pointer_mut(&problem.pointer()).filter(|value| !value.is_null()) else { continue };
        value.take();
        has_changed = true;
        let why = problem.message();
        if problem.remedy() == Remedy::Prune {
            log.note(
                Dropped,
                &problem.field(),
                &format!("the API server pruned this from the old resource too: {why}"),
            );
        } else {
            log.note(Check, &problem.field(), &format!("left out: {}", why.strip_suffix("; remove it").unwrap_or(why)));
        }
    }
    if has_changed {
        *resource = close_gaps(resource.take());
    }
    has_changed
}

fn close_gaps(value: Value) -> Value {
    match value {
        Value::Array(items) => items.into_iter().filter(|item| !item.is_null()).map(close_gaps).collect(),
        Value::Object(fields) => {
            let present = fields.into_iter().filter(|(_, value)| !value.is_null());
            present.map(|(key, value)| (key, close_gaps(value))).collect()
        }
        scalar => scalar,
    }
}
