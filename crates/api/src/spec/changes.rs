//! The part of the spec that says how changes are made.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// How an edit reaches the pods.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Rollout {
    /// How much restarts at once. The default is Node.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parallelism: Option<Parallelism>,
    /// Halts after this many members have restarted with the new spec.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0, max = 5000))]
    pub canary: Option<i32>,
    /// Begins no further restart. A pod that cannot run still gets the new spec. The default is false.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub paused: Option<bool>,
    /// Whether a short-lived pod tries the image and the configuration before any member restarts. The default is true.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub trial: Option<bool>,
}

/// How much restarts at once.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum Parallelism {
    /// One member.
    #[default]
    Node,
    /// A whole rack, where no keyspace can have two replicas in it. Otherwise one member.
    Rack,
}

/// How an upgrade from 4.1 ends.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Upgrade {
    /// A 5.0 version, such as 5.0.9. Once every member runs 5.0, this moves the storage compatibility mode to NONE and
    /// rewrites the files. From then on there is no way back to 4.1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 16))]
    pub finalize: Option<String>,
}

/// A keyspace to extend to a datacenter.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Keyspace {
    /// Its name, as Cassandra has it.
    #[schemars(length(min = 1, max = 48))]
    pub name: String,
    /// Its replicas in this datacenter. The default is 3, or the datacenter's size if that is less.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 5000))]
    pub replicas: Option<i32>,
}
