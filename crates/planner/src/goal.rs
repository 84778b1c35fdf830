//! What the user asked for, reduced to what decisions depend on.

use std::{collections::BTreeMap, time::Duration};

use serde::{Deserialize, Serialize};

use crate::{Name, RackId, Timestamp, Uid};

/// The wanted state of one cluster.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Goal {
    /// Which version of which resource this came from.
    pub source: Source,
    /// The datacenters by name.
    pub datacenters: BTreeMap<Name, DatacenterGoal>,
    /// The values that the user stated, among those that cannot change once there is data.
    pub pins: Pins,
    /// Settings to pin at creation where the user stated none.
    pub default_settings: BTreeMap<String, String>,
    /// The least time between one node's start and the next start that we cause.
    pub cool_down: Duration,
    /// Why the spec cannot be used. Work in flight is finished, and nothing new begins.
    pub refusal: Option<crate::Block>,
}

impl Goal {
    /// A Cassandra 5.0 cluster with password authentication and no datacenter yet.
    pub fn new() -> Self {
        Self { pins: Pins::new("5.0", true), ..Self::default() }
    }

    /// Adds or replaces a datacenter.
    #[must_use]
    pub fn with_datacenter(mut self, name: impl Into<Name>, datacenter: DatacenterGoal) -> Self {
        self.datacenters.insert(name.into(), datacenter);
        self
    }

    /// Sets the cool-down between starts.
    #[must_use]
    pub fn with_cool_down(mut self, cool_down: Duration) -> Self {
        self.cool_down = cool_down;
        self
    }

    /// Gives every rack this pod revision, as an edit of the configuration does.
    #[must_use]
    pub fn with_revision(mut self, revision: &str) -> Self {
        for rack in self.datacenters.values_mut().flat_map(|datacenter| datacenter.racks.values_mut()) {
            rack.revision = revision.into();
        }
        self
    }

    /// The number of nodes wanted in all.
    pub fn size(&self) -> u64 {
        self.datacenters.values().map(DatacenterGoal::size).sum()
    }

    /// One rack's goal, unless the rack is no longer wanted.
    pub fn rack(&self, rack: &RackId) -> Option<&RackGoal> {
        self.datacenters.get(&rack.datacenter)?.racks.get(&rack.name)
    }
}

/// The wanted racks and size of one datacenter.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct DatacenterGoal {
    /// A total to spread over the racks. Without one, each rack's own size counts.
    pub total: Option<u32>,
    /// The racks by name.
    pub racks: BTreeMap<Name, RackGoal>,
}

impl DatacenterGoal {
    /// `total` nodes, spread evenly over `racks`.
    pub fn spread(total: u32, racks: impl IntoIterator<Item = impl Into<Name>>) -> Self {
        Self { total: Some(total), racks: racks.into_iter().map(|name| (name.into(), RackGoal::default())).collect() }
    }

    /// Racks that each have their own size.
    pub fn per_rack(racks: impl IntoIterator<Item = (impl Into<Name>, u32)>) -> Self {
        let sized = |size| RackGoal { size, ..RackGoal::default() };
        Self { total: None, racks: racks.into_iter().map(|(name, size)| (name.into(), sized(size))).collect() }
    }

    /// Sets the size of every rack's data volumes.
    #[must_use]
    pub fn with_volume_bytes(mut self, bytes: u64) -> Self {
        for rack in self.racks.values_mut() {
            rack.volume_bytes = Some(bytes);
        }
        self
    }

    /// The number of nodes wanted.
    pub fn size(&self) -> u64 {
        self.total.map_or_else(|| self.racks.values().map(|rack| u64::from(rack.size)).sum(), u64::from)
    }
}

/// What one rack's pods should be like.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct RackGoal {
    /// The rack's size, where the datacenter has no total.
    pub size: u32,
    /// Changes whenever something that the user asked of the pods changes.
    pub revision: Name,
    /// Changes whenever the volumes that the user asked for change.
    pub storage: Name,
    /// The size of a new data volume, if known.
    pub volume_bytes: Option<u64>,
}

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
}

impl Pins {
    /// Pins with no settings yet.
    pub fn new(series: impl Into<String>, authentication: bool) -> Self {
        Self { series: series.into(), authentication, settings: BTreeMap::new() }
    }

    /// Each value that `wanted` would change: its name, the pinned value and the wanted one.
    pub(crate) fn changes(&self, wanted: &Self) -> Vec<(String, String, String)> {
        let mut all = vec![
            ("the release series of spec.version".to_owned(), self.series.clone(), wanted.series.clone()),
            ("spec.authentication.enabled".into(), self.authentication.to_string(), wanted.authentication.to_string()),
        ];
        for (key, value) in &wanted.settings {
            all.push((key.clone(), self.settings.get(key).map_or("unset", |pinned| pinned).to_owned(), value.clone()));
        }
        all.retain(|(_, pinned, wanted)| pinned != wanted);
        all
    }
}

/// One generation of one resource.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Source {
    /// The resource's UID, which changes when it is deleted and applied again.
    pub uid: Uid,
    /// When the resource was created. UIDs have no order; this gives them one.
    pub created: Timestamp,
    /// The resource's generation.
    pub generation: i64,
}

impl Source {
    /// Names a generation of a resource.
    pub fn new(uid: Uid, created: Timestamp, generation: i64) -> Self {
        Self { uid, created, generation }
    }
}
