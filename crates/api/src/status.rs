//! The `CassandraCluster` status. It is a projection of the ledger and the ring, and is never read back.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What the operator last saw.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct CassandraClusterStatus {
    /// The generation of the spec that this status is about.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// Ready, Available, Progressing, Blocked, Degraded and Exposed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
    /// The number of nodes that own tokens.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub size: Option<i32>,
    /// How many of them are up and NORMAL.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub up: Option<i32>,
    /// When a node last started. The cool-down counts from then.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_node_started_at: Option<Time>,
    /// How the repair that runs by itself is doing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub repair: Option<RepairStatus>,
    /// How backups are doing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub backup: Option<BackupStatus>,
    /// The members, and a node that is joining.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub members: Vec<MemberStatus>,
}

/// How the repair that runs by itself is doing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct RepairStatus {
    /// Fresh, Repairing, Paused, Failing, Disabled, Delegated or Unknown.
    pub state: String,
    /// The same, for people.
    pub message: String,
    /// The share of the ranges that are not due.
    pub percent: i32,
    /// How many of your tables stand where. Those with a single replica are not counted.
    pub tables: RepairTables,
    /// The table that is nearest its deadline.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub nearest: Option<RepairDeadline>,
}

/// How many tables stand where.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct RepairTables {
    /// No range is due.
    pub fresh: i32,
    /// Every range has been repaired, and some are due again.
    pub due: i32,
    /// Some range has never been repaired.
    pub never_repaired: i32,
    /// Repaired only on request.
    pub excluded: i32,
}

/// When deleted rows could come back in a table that is not repaired again.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct RepairDeadline {
    /// As `keyspace.table`.
    pub table: String,
    /// Its `gc_grace_seconds`.
    pub gc_grace_seconds: i64,
    /// When its oldest range was repaired. It is absent while some range never has been.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub repaired_at: Option<Time>,
    /// `gcGraceSeconds` after that, or else after the operator first saw the table.
    pub deadline: Time,
}

impl RepairDeadline {
    /// Describes a table.
    pub fn new(table: String, gc_grace_seconds: i64, repaired_at: Option<Time>, deadline: Time) -> Self {
        Self { table, gc_grace_seconds, repaired_at, deadline }
    }
}

/// How backups are doing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct BackupStatus {
    /// Current, Waiting, Running, Failed, Restoring or NotConfigured.
    pub state: String,
    /// The same, for people.
    pub message: String,
    /// The last good backup.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last: Option<LastBackup>,
    /// The schedule's first time after that backup. With none, it is when the resource was created.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub due_at: Option<Time>,
    /// The times that the last good backup can be brought to. `ringwright backups list` has those of earlier ones.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub point_in_time: Option<PointInTime>,
}

/// The times that can be restored.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PointInTime {
    /// The first. It is absent if none is known to be.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub from: Option<Time>,
    /// The last. It is absent while every node's commit log reaches the store, and is then under 30 seconds ago.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub to: Option<Time>,
    /// Why it goes no further, for people.
    pub message: String,
}

/// A backup that is whole.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LastBackup {
    /// Its ID.
    pub id: String,
    /// It has every write that was acknowledged by then.
    pub started_at: Time,
    /// The size of all its nodes' files.
    pub bytes: i64,
}

/// One node.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct MemberStatus {
    /// Its pod's name.
    pub pod: String,
    /// Its datacenter.
    pub datacenter: String,
    /// Its rack.
    pub rack: String,
    /// Pending, Joining, Normal, Restarting, Leaving, Replacing, Stopped or Down.
    pub state: String,
    /// Its identity in the ring, once it has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub host_id: Option<String>,
    /// Its last address.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub address: Option<String>,
    /// When Cassandra last started on it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub started_at: Option<Time>,
}

impl CassandraClusterStatus {
    /// The condition of this type.
    pub fn condition(&self, kind: &str) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.type_ == kind)
    }
}
