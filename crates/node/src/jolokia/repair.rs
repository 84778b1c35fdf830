//! Repairs, which Cassandra runs in the background under a number.

use std::time::Duration;

use serde_json::{Value, json};

use super::{Jolokia, work::TEXT};
use crate::{
    Job, NodeError, Scope, Target,
    http::READ_DEADLINE,
    job::{self, Progress},
};

/// Each repair that a node coordinates has a pool of threads, until it ends.
const POOLS: &str = "org.apache.cassandra.internal:type=Repair#*";
/// It gets that once its replicas have answered, so one that was only just begun is not listed yet.
const PREPARATION: Duration = Duration::from_secs(2);

impl Jolokia {
    pub(super) async fn start_repair(
        &self,
        node: &Target,
        scope: &Scope,
        primary: bool,
    ) -> Result<Option<Job>, NodeError> {
        let ranges: Vec<_> = scope.ranges.iter().map(ToString::to_string).collect();
        let mut options = json!({
            "incremental": "false",
            "parallelism": "parallel",
            "repairPaxos": "true",
            "primaryRange": primary.to_string(),
            // Otherwise a range with one replica fails the repair. But a named range that the node has no replica of
            // would be skipped too, and count as repaired.
            "ignoreUnreplicatedKeyspaces": ranges.is_empty().to_string(),
        });
        for (option, list) in [("columnFamilies", scope.tables.join(",")), ("ranges", ranges.join(","))] {
            if !list.is_empty() {
                options[option] = json!(list);
            }
        }
        let name = &format!("repairAsync({TEXT},java.util.Map)");
        match self.call(node, name, json!([scope.keyspace, options]), READ_DEADLINE * 6).await?.as_i64() {
            Some(0) => job::no_repair(node, scope),
            Some(command) => Ok(Some(Job(command.to_string()))),
            None => Err(NodeError::unknown(node.address, "the repair returned no command number")),
        }
    }

    pub(super) async fn follow_repair(&self, node: &Target, job: &Job) -> Result<(), NodeError> {
        let command: i32 = job.0.parse().map_err(|_| job::forgotten(node))?;
        // A repair is listed only once it leaves the queue, and no longer after a restart.
        job::follow(node, Duration::from_secs(25), || async {
            let status = self.call(node, "getParentRepairStatus(int)", json!([command]), READ_DEADLINE * 6).await?;
            let lines: Vec<_> = status.as_array().into_iter().flatten().filter_map(Value::as_str).collect();
            Ok(match lines.split_first() {
                Some((&"COMPLETED", _)) => Progress::Succeeded,
                Some((&"IN_PROGRESS", _)) => Progress::Running,
                Some((_, messages)) => Progress::Failed(format!("the repair failed: {}", messages.join("; "))),
                None => Progress::Unseen,
            })
        })
        .await
    }

    pub(super) async fn await_no_repair(&self, node: &Target) -> Result<(), NodeError> {
        tokio::time::sleep(PREPARATION).await;
        job::follow(node, Duration::ZERO, || async {
            let [found] = self.ask(node, [json!({"type": "search", "mbean": POOLS})], READ_DEADLINE).await?;
            match found?.as_array() {
                Some(pools) => Ok(if pools.is_empty() { Progress::Succeeded } else { Progress::Running }),
                None => Err(NodeError::unknown(node.address, "its repairs cannot be read")),
            }
        })
        .await
    }
}
