//! What the backends share in starting work and waiting for it.

use std::time::Duration;

use tokio::time::Instant;

use crate::{Job, NodeError, Scope, Target};

/// How many files are rewritten at once. This is nodetool's default.
pub(crate) const JOBS: u32 = 2;
/// A busy node may miss a question or two, and its work goes on.
const TOLERATED_SILENCES: u32 = 4;
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

/// What a node says of a job.
pub(crate) enum Progress {
    Running,
    Succeeded,
    Failed(String),
    /// It shows no sign of having begun, which may change.
    Unseen,
    Forgotten,
}

/// Asks until the job ends, or has been unseen for longer than `patience`.
pub(crate) async fn follow<F>(node: &Target, patience: Duration, ask: impl Fn() -> F) -> Result<(), NodeError>
where
    F: Future<Output = Result<Progress, NodeError>>,
{
    let (since, mut pause, mut silences) = (Instant::now(), Duration::from_millis(50), 0);
    loop {
        match ask().await {
            Ok(Progress::Succeeded) => return Ok(()),
            Ok(Progress::Failed(detail)) => return Err(NodeError::refused(node.address, detail)),
            Ok(Progress::Running) => silences = 0,
            Ok(Progress::Unseen) if since.elapsed() < patience => silences = 0,
            Ok(Progress::Unseen | Progress::Forgotten) => return Err(forgotten(node)),
            Err(_) if silences < TOLERATED_SILENCES => silences += 1,
            // The question may not have been sent, but the work was.
            Err(error) => return Err(NodeError::unknown(node.address, format!("its job is out of sight: {error}"))),
        }
        tokio::time::sleep(pause).await;
        pause = (pause * 3 / 2).min(LONGEST_PAUSE);
    }
}

pub(crate) fn forgotten(node: &Target) -> NodeError {
    NodeError::unknown(node.address, "it no longer knows of the job")
}

/// Cassandra begins no repair of a keyspace with one replica. Ranges that were asked for must not pass for repaired.
pub(crate) fn no_repair(node: &Target, scope: &Scope) -> Result<Option<Job>, NodeError> {
    match scope.ranges.is_empty() {
        true => Ok(None),
        false => Err(NodeError::refused(node.address, format!("it has nothing to repair in {}", scope.keyspace))),
    }
}

pub(crate) fn nameless_snapshot(node: &Target) -> NodeError {
    NodeError::not_sent(node.address, "a snapshot needs a name")
}

/// What a snapshot holds, as Cassandra takes it: either keyspaces, or `keyspace.table`s.
pub(crate) fn entities(node: &Target, scopes: &[Scope]) -> Result<Vec<String>, NodeError> {
    if scopes.iter().all(|scope| scope.tables.is_empty()) {
        return Ok(scopes.iter().map(|scope| scope.keyspace.to_string()).collect());
    }
    if scopes.iter().any(|scope| scope.tables.is_empty()) {
        return Err(NodeError::not_sent(node.address, "a snapshot holds whole keyspaces or single tables, not both"));
    }
    Ok(scopes.iter().flat_map(|scope| scope.tables.iter().map(|table| format!("{}.{table}", scope.keyspace))).collect())
}
