//! The values that a node's data depends on.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{Series, StorageMode};

/// Values that cannot change once a node has data.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Pins {
    /// Cassandra's major and minor version, such as `5.0`.
    pub series: String,
    /// Whether clients log in with a password.
    pub authentication: bool,
    /// Entries of `cassandra.yaml`, such as `cluster_name` and `num_tokens`.
    pub settings: BTreeMap<String, String>,
    /// Whether the cluster is part of a ring that someone else runs.
    #[serde(default)]
    pub guest: bool,
    /// A hash of the names and mounts that it has kept from the manager that it was adopted from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub inherited: Option<String>,
}

impl Pins {
    /// Pins with no settings yet.
    pub fn new(series: impl Into<String>, authentication: bool) -> Self {
        Self { series: series.into(), authentication, settings: BTreeMap::new(), guest: false, inherited: None }
    }

    /// The release series as a number, unless the text is none.
    pub fn release_series(&self) -> Option<Series> {
        self.series.parse().ok()
    }

    /// The storage compatibility mode, if one is set.
    pub fn storage_mode(&self) -> Option<StorageMode> {
        StorageMode::named(self.settings.get(StorageMode::SETTING)?)
    }
}
