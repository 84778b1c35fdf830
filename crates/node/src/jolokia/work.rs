//! Operations, as calls of MBeans. All but a repair block until they are done.

use std::time::Duration;

use ringwright_planner::Name;
use serde_json::json;

use super::{GOSSIPER, Jolokia, wire::exec};
use crate::{
    Job, NodeError, Operation, Scope, Target,
    job::{self, JOBS},
};

/// Streaming can take days. A dead node ends the call much sooner, through TCP keep-alive.
pub(super) const WORK_DEADLINE: Duration = Duration::from_secs(7 * 24 * 3600);
/// Twice Cassandra's own limit.
const TRUNCATE_DEADLINE: Duration = Duration::from_secs(120);

/// The kinds of compaction task that only maintenance starts, apart from a cleanup.
pub(crate) const REWRITES: [&str; 5] =
    ["Scrub", "Verify", "Upgrade sstables", "Remove deleted data", "Major compaction"];

pub(super) const TEXT: &str = "java.lang.String";
pub(super) const TEXTS: &str = "[Ljava.lang.String;";

/// Those that work through files report an abort in their result, and not as an error.
enum Returns {
    Nothing,
    Status,
}

impl Jolokia {
    pub(super) async fn begin(&self, node: &Target, operation: &Operation) -> Result<Option<Job>, NodeError> {
        let (name, arguments, returns) = match operation {
            Operation::Repair { scope, primary } => return self.start_repair(node, scope, *primary).await,
            Operation::Decommission { force } => {
                // Cassandra skips the ranges that an earlier try has sent. But if the node has restarted since, it has
                // taken writes to them that their receivers never got.
                self.truncate(node, "transferred_ranges_v2").await?;
                return match self.call(node, "decommission(boolean)", json!([force]), WORK_DEADLINE).await {
                    // 4.1 says so of one that runs, where 5.0 returns at once.
                    Err(NodeError::Refused { detail, .. }) if detail.contains("still decommissioning") => Ok(None),
                    reply => reply.map(|_| None),
                };
            }
            Operation::Rebuild { source, keyspace } => {
                // It likewise skips the ranges that were ever received, by a bootstrap or an earlier rebuild.
                self.truncate(node, "available_ranges_v2").await?;
                (
                    format!("rebuild({TEXT},{TEXT},{TEXT},{TEXT})"),
                    json!([source, keyspace, null, null]),
                    Returns::Nothing,
                )
            }
            Operation::RemoveNode(host) => (format!("removeNode({TEXT})"), json!([host]), Returns::Nothing),
            Operation::ForceRemoveNode => ("forceRemoveCompletion()".to_owned(), json!([]), Returns::Nothing),
            Operation::Assassinate(address) => {
                let request = exec(GOSSIPER, &format!("assassinateEndpoint({TEXT})"), json!([address]));
                let [reply] = self.ask(node, [request], WORK_DEADLINE).await?;
                return reply.map(|_| None);
            }
            Operation::Flush(scope) => return self.flush(node, scope).await.map(|()| None),
            Operation::Compact(Scope { keyspace, tables, .. }) => (
                format!("forceKeyspaceCompaction(boolean,{TEXT},{TEXTS})"),
                json!([false, keyspace, tables]),
                Returns::Nothing,
            ),
            Operation::Snapshot { tag, .. } | Operation::ClearSnapshot { tag, .. } if is_no_tag(tag) => {
                return Err(job::nameless_snapshot(node));
            }
            Operation::Snapshot { tag, scopes } => {
                let entities = job::entities(node, scopes)?;
                (format!("takeSnapshot({TEXT},java.util.Map,{TEXTS})"), json!([tag, {}, entities]), Returns::Nothing)
            }
            Operation::ClearSnapshot { tag, keyspaces } => {
                (format!("clearSnapshot({TEXT},{TEXTS})"), json!([tag, keyspaces]), Returns::Nothing)
            }
            Operation::Cleanup(scope) => {
                // A cleanup rewrites files only, and the last writes to a range that has moved are still in memory.
                self.flush(node, scope).await?;
                (
                    format!("forceKeyspaceCleanup(int,{TEXT},{TEXTS})"),
                    json!([JOBS, scope.keyspace, scope.tables]),
                    Returns::Status,
                )
            }
            Operation::UpgradeSstables(Scope { keyspace, tables, .. }) => (
                format!("upgradeSSTables({TEXT},boolean,int,{TEXTS})"),
                json!([keyspace, true, JOBS, tables]),
                Returns::Status,
            ),
            Operation::GarbageCollect(Scope { keyspace, tables, .. }) => (
                format!("garbageCollect({TEXT},int,{TEXT},{TEXTS})"),
                json!(["ROW", 1, keyspace, tables]),
                Returns::Status,
            ),
            Operation::Scrub(Scope { keyspace, tables, .. }) => (
                format!("scrub(boolean,boolean,boolean,boolean,int,{TEXT},{TEXTS})"),
                json!([false, false, true, false, JOBS, keyspace, tables]),
                Returns::Status,
            ),
            Operation::Verify(Scope { keyspace, tables, .. }) => {
                (format!("verify(boolean,{TEXT},{TEXTS})"), json!([false, keyspace, tables]), Returns::Status)
            }
        };
        let (kind, result) = (operation.kind(), self.call(node, &name, arguments, WORK_DEADLINE).await?);
        match (returns, result.as_i64()) {
            (Returns::Nothing, _) | (Returns::Status, Some(0)) => Ok(None),
            (Returns::Status, Some(code)) => {
                Err(NodeError::refused(node.address, format!("the {kind} was aborted (status {code})")))
            }
            (Returns::Status, None) => Err(NodeError::unknown(node.address, format!("the {kind} returned no status"))),
        }
    }

    async fn truncate(&self, node: &Target, table: &str) -> Result<(), NodeError> {
        self.call(node, &format!("truncate({TEXT},{TEXT})"), json!(["system", table]), TRUNCATE_DEADLINE)
            .await
            .map(drop)
    }

    async fn flush(&self, node: &Target, scope: &Scope) -> Result<(), NodeError> {
        let arguments = json!([scope.keyspace, scope.tables]);
        self.call(node, &format!("forceKeyspaceFlush({TEXT},{TEXTS})"), arguments, WORK_DEADLINE).await.map(drop)
    }
}

/// Jolokia reads these two texts as null and as empty, and to Cassandra either means every snapshot.
fn is_no_tag(tag: &Name) -> bool {
    ["", "[null]", "\"\""].contains(&&**tag)
}
