//! The part of the spec that says what is repaired unasked.

use ringwright_planner::repair::RepairPolicy;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The full repair that runs by itself, within half of each table's `gc_grace_seconds`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Repair {
    /// Set this to false where something else repairs. The default is true, unless someone else runs a part of the
    /// ring.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub enabled: Option<bool>,
    /// Keyspaces, or tables as `keyspace.table`, that are repaired only on request.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 256), inner(length(max = 512)))]
    pub exclude: Option<Vec<String>>,
    /// Also repairs tables that are compacted by time windows. The default is false.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub time_window_tables: Option<bool>,
    /// A table whose `gc_grace_seconds` is under this is repaired as if it were ten days, has no deadline, and holds
    /// no member that has been away. The default is 86400, one day.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    // The last tenth of a grace has to be enough to notice an absence and stop the member.
    #[schemars(range(min = 300))]
    pub grace_floor_seconds: Option<i32>,
}

impl Repair {
    pub(crate) fn policy(&self) -> RepairPolicy {
        let mut policy = RepairPolicy::default();
        (policy.enabled, policy.time_window_tables) = (self.enabled, self.time_window_tables.unwrap_or(false));
        let floor = self.grace_floor_seconds.and_then(|seconds| u32::try_from(seconds).ok());
        policy.grace_floor = floor.unwrap_or(policy.grace_floor);
        policy.exclude.extend(self.exclude.iter().flatten().map(|name| match name.split_once('.') {
            Some((keyspace, table)) => (keyspace.into(), Some(table.into())),
            None => (name.as_str().into(), None),
        }));
        policy
    }
}
