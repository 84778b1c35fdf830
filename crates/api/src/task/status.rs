//! The `CassandraTask` status. Only its phase is read back, so that a task which has ended stays so.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// How far a task has come.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct CassandraTaskStatus {
    /// Waiting, Running, Succeeded or Failed.
    #[serde(default)]
    pub phase: TaskPhase,
    /// What it waits for, or how it ended.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub message: String,
    /// When its turn came.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub started_at: Option<Time>,
    /// When it ended.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ended_at: Option<Time>,
    /// Once it has ended, Complete or Failed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
    /// Each pod's part, once its turn has come.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pods: Vec<PodProgress>,
}

/// How far a task, or one pod's part in it, has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum TaskPhase {
    /// It has not begun.
    #[default]
    Waiting,
    /// It has begun.
    Running,
    /// All of it was done.
    Succeeded,
    /// It was refused, or has used up its tries.
    Failed,
}

/// One pod's part in a task.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct PodProgress {
    /// The pod's name.
    pub pod: String,
    /// The member in it.
    pub host_id: String,
    /// Waiting, Running, Succeeded or Failed.
    pub phase: TaskPhase,
    /// When its first call was sent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub started_at: Option<Time>,
    /// When it succeeded, or failed for the last time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ended_at: Option<Time>,
    /// The node's latest error, until it succeeds.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}
