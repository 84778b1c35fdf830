//! Operations, as the sidecar's jobs. It runs them side by side, and keeps them in its own memory.

use std::time::Duration;

use serde::Deserialize;
use serde_json::{Value, json};

use super::{Icarus, accepted, unsupported};
use crate::{
    Job, NodeError, Operation, Request, Scope, Target,
    http::{READ_DEADLINE, decode, encode},
    job::{self, JOBS, Progress},
};

const CALL_DEADLINE: Duration = Duration::from_secs(30);

#[derive(Deserialize)]
pub(super) struct Report {
    id: String,
    #[serde(rename = "type")]
    pub kind: String,
    state: String,
    #[serde(default)]
    errors: Vec<Value>,
}

impl Icarus {
    pub(super) async fn running(&self, node: &Target) -> Result<Vec<Report>, NodeError> {
        let reply = self.get(node, "/operations?state=PENDING&state=RUNNING", READ_DEADLINE).await?;
        decode(node, "operations", &accepted(node, reply)?)
    }

    pub(super) async fn begin(&self, node: &Target, operation: &Operation) -> Result<Job, NodeError> {
        let request = match operation {
            Operation::Decommission { force } => {
                if let Some(running) = self.running(node).await?.into_iter().find(|job| job.kind == "decommission") {
                    return Ok(Job(running.id));
                }
                // Left out, `force` would be true.
                json!({"type": "decommission", "force": force})
            }
            Operation::Cleanup(scope) => {
                // A cleanup rewrites files only, and the last writes to a range that has moved are still in memory.
                self.await_job(node, &self.submit(node, &scoped("flush", scope)).await?).await?;
                scoped("cleanup", scope)
            }
            Operation::Rebuild { source, keyspace } => {
                json!({"type": "rebuild", "sourceDC": source, "keyspace": keyspace})
            }
            Operation::Flush(scope) => scoped("flush", scope),
            // The options that are left out are false, as they are for nodetool.
            Operation::UpgradeSstables(scope) => scoped("upgradesstables", scope),
            Operation::Scrub(scope) => scoped("scrub", scope),
            Operation::Verify(_) => return Err(unsupported("verify files")),
            Operation::RemoveNode(_) | Operation::ForceRemoveNode | Operation::Assassinate(_) => {
                return Err(unsupported("remove a dead node"));
            }
            Operation::Repair { .. } => return Err(unsupported("repair")),
            Operation::Compact(_) | Operation::GarbageCollect(_) => return Err(unsupported("compact")),
            Operation::Snapshot { .. } | Operation::ClearSnapshot { .. } => {
                return Err(unsupported("manage snapshots"));
            }
        };
        self.submit(node, &request).await
    }

    async fn submit(&self, node: &Target, body: &Value) -> Result<Job, NodeError> {
        let request = Request::new("POST", self.port, "/operations", CALL_DEADLINE).with_json(body);
        let reply = accepted(node, self.transport.send(node, request).await?)?;
        decode(node, "operation", &reply).map(|report: Report| Job(report.id))
    }

    pub(super) async fn await_job(&self, node: &Target, job: &Job) -> Result<(), NodeError> {
        let path = format!("/operations/{}", encode(&job.0));
        job::follow(node, Duration::ZERO, || async {
            let reply = self.get(node, &path, CALL_DEADLINE).await?;
            // The sidecar turns its own 404 into a 500.
            if reply.status == 404 || reply.excerpt() == "HTTP 404 Not Found" {
                return Ok(Progress::Forgotten);
            }
            decode(node, "operation", &accepted(node, reply)?).map(Report::progress)
        })
        .await
    }
}

impl Report {
    fn progress(self) -> Progress {
        match &*self.state {
            "PENDING" | "RUNNING" => Progress::Running,
            "COMPLETED" if self.errors.is_empty() => Progress::Succeeded,
            "COMPLETED" | "FAILED" => {
                let causes: Vec<_> = self.errors.iter().filter_map(|error| error["message"].as_str()).collect();
                Progress::Failed(format!("the {} failed: {}", self.kind, causes.join("; ")))
            }
            // Cancelling only sets a flag, and Cassandra goes on.
            _ => Progress::Forgotten,
        }
    }
}

fn scoped(kind: &str, scope: &Scope) -> Value {
    json!({"type": kind, "keyspace": scope.keyspace, "tables": scope.tables, "jobs": JOBS})
}
