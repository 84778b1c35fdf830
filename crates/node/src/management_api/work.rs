//! Operations, as the server's jobs. All but repairs share one thread, and run in the order of their submission.

use std::time::Duration;

use ringwright_planner::{
    observation::Mode,
    repair::{Token, TokenRange},
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{ManagementApi, accepted};
use crate::{
    Job, NodeClient, NodeError, Operation, Scope, Target,
    http::{decode, encode},
    job::{self, JOBS, Progress},
};

pub(super) const SNAPSHOTS: &str = "/api/v0/ops/node/snapshots";
pub(super) const REPAIRS: &str = "/api/v2/repairs";
const FLUSH: &str = "/api/v1/ops/tables/flush";
/// The agent begins to listen for a repair's events after it has started it, so it can miss all of a quick one's and
/// show it as waiting for ever.
const SILENT_REPAIR: Duration = Duration::from_secs(600);
/// The number of a repair that had nothing to do.
const NO_REPAIR: &str = "repair-0";

#[derive(Deserialize)]
struct Report {
    #[serde(rename = "type")]
    kind: String,
    status: String,
    error: Option<String>,
    #[serde(default)]
    status_changes: Vec<Change>,
}

#[derive(Deserialize)]
struct Change {
    status: String,
    message: Option<String>,
}

#[derive(Deserialize)]
struct StartedRepair {
    repair_id: String,
}

impl ManagementApi {
    pub(super) async fn begin(&self, node: &Target, operation: &Operation) -> Result<Option<Job>, NodeError> {
        let (path, scope, options) = match operation {
            // The server takes an abort of these for a success.
            Operation::Cleanup(_)
            | Operation::Scrub(_)
            | Operation::UpgradeSstables(_)
            | Operation::GarbageCollect(_)
                if node.door =>
            {
                return self.jolokia.start(node, operation).await;
            }
            Operation::Decommission { force } => return self.decommission(node, *force).await,
            Operation::Repair { scope, .. } => return self.repair(node, scope).await,
            Operation::Rebuild { source, .. } => {
                return self.submit(node, &format!("/api/v1/ops/node/rebuild?src_dc={}", encode(source)), None).await;
            }
            Operation::Snapshot { tag, .. } | Operation::ClearSnapshot { tag, .. } if tag.is_empty() => {
                return Err(job::nameless_snapshot(node));
            }
            Operation::Snapshot { tag, scopes } => {
                let entities = job::entities(node, scopes)?;
                let body = json!({"snapshot_name": tag, "keyspace_tables": entities, "skip_flush": false});
                return accepted(node, self.call(node, "POST", SNAPSHOTS, Some(body)).await?).map(|_| None);
            }
            Operation::ClearSnapshot { tag, keyspaces } => {
                let keyspaces: String = keyspaces.iter().map(|name| format!("&keyspaces={}", encode(name))).collect();
                let path = format!("{SNAPSHOTS}?snapshotNames={}{keyspaces}", encode(tag));
                return accepted(node, self.call(node, "DELETE", &path, None).await?).map(|_| None);
            }
            Operation::Assassinate(address) => {
                let path = format!("/api/v0/ops/node/assassinate?address={}", encode(&address.to_string()));
                return accepted(node, self.call(node, "POST", &path, None).await?).map(|_| None);
            }
            Operation::Cleanup(scope) => {
                // A cleanup rewrites files only, and the last writes to a range that has moved are still in memory.
                self.flush(node, scope).await?;
                ("/api/v1/ops/keyspace/cleanup", scope, json!({"jobs": JOBS}))
            }
            Operation::Flush(scope) => (FLUSH, scope, json!({"jobs": JOBS})),
            // The server negates its `excludeCurrentVersion`: leaving it out is what skips the current files.
            Operation::UpgradeSstables(scope) => ("/api/v1/ops/tables/sstables/upgrade", scope, json!({"jobs": JOBS})),
            Operation::GarbageCollect(scope) => {
                ("/api/v1/ops/tables/garbagecollect?tombstoneOption=ROW", scope, json!({"jobs": 1}))
            }
            Operation::Compact(scope) => {
                ("/api/v1/ops/tables/compact", scope, json!({"split_output": false, "user_defined": false}))
            }
            Operation::Scrub(scope) => {
                let options = json!({
                    "jobs": JOBS, "disable_snapshot": false, "skip_corrupted": false, "check_data": true,
                    "reinsert_overflowed_ttl": false,
                });
                ("/api/v1/ops/tables/scrub", scope, options)
            }
            Operation::Verify(_) => return Err(unsupported("verify files")),
            Operation::RemoveNode(_) | Operation::ForceRemoveNode => return Err(unsupported("remove a dead node")),
        };
        self.submit(node, path, Some(scoped(scope, options)?)).await
    }

    async fn submit(&self, node: &Target, path: &str, body: Option<Value>) -> Result<Option<Job>, NodeError> {
        let reply = self.call(node, "POST", path, body).await?;
        let (status, id) = (reply.status, reply.excerpt());
        accepted(node, reply)?;
        match status {
            202 if !id.is_empty() => Ok(Some(Job(id))),
            // The cleanup of a keyspace that is not replicated.
            200 if id == "OK" => Ok(None),
            _ => Err(NodeError::unknown(node.address, "it named no job")),
        }
    }

    async fn flush(&self, node: &Target, scope: &Scope) -> Result<(), NodeError> {
        match self.submit(node, FLUSH, Some(scoped(scope, json!({"jobs": JOBS}))?)).await? {
            Some(job) => self.await_job(node, &job).await,
            None => Ok(()),
        }
    }

    async fn decommission(&self, node: &Target, force: bool) -> Result<Option<Job>, NodeError> {
        // Jobs cannot be listed, and a decommission looks the same running as failed. But once a job of no consequence
        // has had its turn, every earlier one has ended.
        self.flush(node, &Scope::new("system").with_tables(["transferred_ranges_v2"])).await?;
        if self.own_status(node).await?.mode == Mode::Decommissioned {
            return Ok(None);
        }
        self.submit(node, &format!("/api/v1/ops/node/decommission?force={force}"), None).await
    }

    /// There is no option for primary ranges only.
    async fn repair(&self, node: &Target, scope: &Scope) -> Result<Option<Job>, NodeError> {
        let long = |token: Token| i64::try_from(token.0).map_err(|_| unsupported("name tokens of this partitioner"));
        let range = |range: &TokenRange| Ok(json!({"start": long(range.0)?, "end": long(range.1)?}));
        let body = json!({
            "keyspace": scope.keyspace, "tables": scope.tables, "full_repair": true, "repair_parallelism": "parallel",
            "associated_tokens": scope.ranges.iter().map(range).collect::<Result<Vec<_>, NodeError>>()?,
        });
        let reply = accepted(node, self.call(node, "PUT", REPAIRS, Some(body)).await?)?;
        let StartedRepair { repair_id } = decode(node, "repair's number", &reply)?;
        if repair_id == NO_REPAIR { job::no_repair(node, scope) } else { Ok(Some(Job(repair_id))) }
    }

    pub(super) async fn await_job(&self, node: &Target, job: &Job) -> Result<(), NodeError> {
        let path = format!("/api/v0/ops/executor/job?job_id={}", encode(&job.0));
        job::follow(node, SILENT_REPAIR, || async {
            match self.call(node, "GET", &path, None).await? {
                reply if reply.status == 404 => Ok(Progress::Forgotten),
                reply => decode(node, "job", &accepted(node, reply)?).map(Report::progress),
            }
        })
        .await
    }
}

impl Report {
    fn progress(self) -> Progress {
        let change = |statuses: &[&str]| self.status_changes.iter().find(|change| statuses.contains(&&*change.status));
        let failed = |cause: Option<&String>| {
            Progress::Failed(cause.cloned().unwrap_or_else(|| "the job failed, as Cassandra's log explains".to_owned()))
        };
        if self.kind != "repair" {
            return match &*self.status {
                "COMPLETED" => Progress::Succeeded,
                "ERROR" => failed(self.error.as_ref()),
                "WAITING" => Progress::Running,
                _ => Progress::Unseen,
            };
        }
        // A repair goes on after one of its ranges has failed, and its last event makes it COMPLETED regardless.
        match (change(&["COMPLETE"]), change(&["ERROR", "ABORT"]), change(&["SUCCESS"])) {
            (None, ..) if self.status_changes.is_empty() => Progress::Unseen,
            (None, ..) => Progress::Running,
            (Some(_), None, Some(_)) => Progress::Succeeded,
            (Some(end), error, _) => failed(error.unwrap_or(end).message.as_ref()),
        }
    }
}

fn unsupported(operation: &'static str) -> NodeError {
    NodeError::Unsupported { backend: "ManagementApi", operation }
}

fn scoped(scope: &Scope, mut options: Value) -> Result<Value, NodeError> {
    // The server takes each of these for every keyspace.
    if ["", "ALL", "NON_LOCAL_STRATEGY"].contains(&scope.keyspace.trim().to_uppercase().as_str()) {
        return Err(unsupported("single out a keyspace of this name"));
    }
    options["keyspace_name"] = json!(scope.keyspace);
    options["tables"] = json!(scope.tables);
    Ok(options)
}
