//! The `CassandraTask` resource. These doc comments are also what `kubectl explain` prints.

mod request;
mod status;

pub(crate) use request::TASK_SCHEMA;

use kube::CustomResource;
use ringwright_planner::operation::TaskOperation;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::{
    request::resolve_member,
    status::{CassandraTaskStatus, PodProgress, TaskPhase},
};

/// Work that is run once on a cluster's nodes. It cannot be edited; deleting it cancels it.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "ringwright.dev",
    version = "v1beta1",
    kind = "CassandraTask",
    shortname = "rwt",
    namespaced,
    status = "CassandraTaskStatus",
    derive = "PartialEq",
    doc = "Work that Ringwright runs once on the nodes of a CassandraCluster.",
    printcolumn = r#"{"name":"Cluster","type":"string","jsonPath":".spec.cluster"}"#,
    printcolumn = r#"{"name":"Operation","type":"string","jsonPath":".spec.operation"}"#,
    printcolumn = r#"{"name":"Phase","type":"string","jsonPath":".status.phase"}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#,
    printcolumn = r#"{"name":"Message","type":"string","priority":1,"jsonPath":".status.message"}"#
)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "has(self.hostId) == (self.operation in ['removenode', 'replace', 'release'])",
    "message": "removenode, replace and release need a hostId, and nothing else takes one",
}, {
    "rule": "has(self.sourceDatacenter) == (self.operation == 'rebuild')",
    "message": "rebuild needs a sourceDatacenter, and nothing else takes one",
}, {
    "rule": "self.operation != 'clearsnapshot' || has(self.snapshotName)",
    "message": "clearsnapshot needs a snapshotName",
}]))]
#[non_exhaustive]
pub struct CassandraTaskSpec {
    /// The CassandraCluster, which is in the same namespace.
    #[schemars(length(min = 1, max = 63))]
    pub cluster: String,
    /// What to do. Most are what nodetool's command of that name does.
    pub operation: TaskOperation,
    /// Only the members of this datacenter.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 128))]
    pub datacenter: Option<String>,
    /// Only the members of racks with this name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 128))]
    pub rack: Option<String>,
    /// Only the members in these pods.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 1000), inner(length(max = 253)))]
    pub pods: Option<Vec<String>>,
    /// Only these keyspaces.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 256), inner(length(max = 48)))]
    pub keyspaces: Option<Vec<String>>,
    /// Only these tables. There must then be exactly one keyspace.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 256), inner(length(max = 222)))]
    pub tables: Option<Vec<String>>,
    /// How many nodes of one rack may work at once. The default is 1. A repair goes by segments instead.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 64))]
    pub parallelism: Option<i32>,
    /// How often a node's failure is followed by another try. The default is 3.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0, max = 100))]
    pub retries: Option<i32>,
    /// For rebuild, the datacenter to copy from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 128))]
    pub source_datacenter: Option<String>,
    /// For snapshot and clearsnapshot, the snapshot's name. For snapshot, the default is the task's name. For restore,
    /// in place of `backup`, each node's last snapshot of the tables whose name begins so.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 200))]
    pub snapshot_name: Option<String>,
    /// For removenode, replace and release, the member, as in the cluster's `status.members`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 36, max = 36))]
    pub host_id: Option<String>,
    /// For replace, goes ahead even if that member may hold the only copy of some data. The default is false.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub accept_data_loss: Option<bool>,
    /// For restore, the ID of one of this cluster's backups, or `latest`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 16))]
    pub backup: Option<String>,
    /// For restore, in place of `backup`, the time to go back to, such as `2027-01-05T14:02:00Z`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 40))]
    pub at: Option<String>,
    /// For the restore of one table, another table of its keyspace that gets the rows.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 222))]
    pub into: Option<String>,
    /// For restore, has the tables that exist truncated first, after a snapshot. The default is false.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub overwrite: Option<bool>,
}

impl CassandraTaskSpec {
    /// `operation` on every member of `cluster`.
    pub fn new(cluster: &str, operation: TaskOperation) -> Self {
        Self {
            cluster: cluster.to_owned(),
            operation,
            datacenter: None,
            rack: None,
            pods: None,
            keyspaces: None,
            tables: None,
            parallelism: None,
            retries: None,
            source_datacenter: None,
            snapshot_name: None,
            host_id: None,
            accept_data_loss: None,
            backup: None,
            at: None,
            into: None,
            overwrite: None,
        }
    }
}

impl CassandraTask {
    /// Whether its status says that it has ended.
    pub fn has_ended(&self) -> bool {
        self.status.as_ref().is_some_and(|status| matches!(status.phase, TaskPhase::Succeeded | TaskPhase::Failed))
    }
}
