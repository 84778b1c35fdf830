//! What the user asked for, reduced to what decisions depend on.

use std::{collections::BTreeMap, time::Duration};

use ringwright_pod::DATA_VOLUME;

use crate::{
    Backend, Block, Encryption, HostId, Name, Pins, RackId, Slot, Source, Uid,
    backup::{BackupPolicy, RestoreRequest},
    declared::{DeclaredKeyspace, DeclaredRole},
    operation::OperationKind,
    repair::RepairPolicy,
    task::Task,
};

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
    /// How pods are brought up to date.
    pub rollout: Rollout,
    /// Whether every node is to be stopped.
    pub stopped: bool,
    /// The stage at which TLS between nodes is to end up.
    pub encryption: Encryption,
    /// Whether the spec says so, or leaves it to the operator.
    pub encryption_choice: EncryptionChoice,
    /// Whether clients are offered TLS.
    pub offers_client_tls: bool,
    /// The user's word that a copy is to start as a ring of its own: the UID of the copy's resource.
    pub separate_copy: Option<Uid>,
    /// Whether the superuser may still have another password than the one in its Secret.
    pub new_password: bool,
    /// Whether the role `cassandra` is left as it is.
    pub keeps_default_role: bool,
    /// The running cluster that this one takes over, until that is finalized.
    pub adoption: Option<Adoption>,
    /// Changes with anything that has to stay as it is during an adoption.
    pub adoption_terms: Name,
    /// Whether the steps of an upgrade that cannot be taken back may be taken.
    pub finalize_upgrade: bool,
    /// Names or addresses of nodes in a ring that someone else runs.
    pub extra_seeds: Vec<String>,
    /// The tasks that have not been reported as finished, in the order of their queue.
    /// One that has begun and is left out is cancelled.
    pub tasks: Vec<Task>,
    /// The keyspaces that resources of their own declare.
    pub keyspaces: Vec<DeclaredKeyspace>,
    /// The same for roles. One that is managed and is left out is released, or dropped if its resource asked for that.
    pub roles: Vec<DeclaredRole>,
    /// What is repaired unasked.
    pub repair: RepairPolicy,
    /// The backups that are to be made.
    pub backup: Option<BackupPolicy>,
    /// What a cluster that is founded for this goal is to be restored from.
    pub restore_from: Option<RestoreRequest>,
    /// What the backend cannot do.
    pub unsupported: Vec<OperationKind>,
    /// The backends that this follows from, to name in a refusal. During a change of backend there are two.
    pub backends: Vec<Backend>,
    /// Why the spec cannot be used. Work in flight is finished, and nothing new begins.
    pub refusal: Option<Block>,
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

    /// Has each rack's present revision tried before it is rolled out.
    #[must_use]
    pub fn with_trials(mut self) -> Self {
        for rack in self.datacenters.values_mut().flat_map(|datacenter| datacenter.racks.values_mut()) {
            rack.trial = Some(rack.revision.clone());
        }
        self
    }

    /// Counts only on work that `backend` can do too.
    #[must_use]
    pub fn with_backend(mut self, backend: Backend) -> Self {
        if !self.backends.contains(&backend) {
            self.backends.push(backend);
            // Repairs go through the Jolokia agent that is behind every pod's door.
            let lacks = |kind: &&OperationKind| !kind.runs_on(backend) && **kind != OperationKind::Repair;
            self.unsupported.extend(OperationKind::ALL.iter().filter(lacks));
            self.unsupported.sort();
            self.unsupported.dedup();
        }
        self
    }

    /// The values that a cluster founded for this goal would be fixed at.
    pub fn founding_pins(&self) -> Pins {
        let mut pins = self.pins.clone();
        for (key, value) in &self.default_settings {
            pins.settings.entry(key.clone()).or_insert_with(|| value.clone());
        }
        pins
    }

    /// Why `work` cannot be asked of the nodes, if it cannot.
    pub(crate) fn lacks(&self, work: OperationKind) -> Option<String> {
        self.unsupported.contains(&work).then(|| match self.backends.iter().find(|one| !work.runs_on(**one)) {
            Some(backend) => format!("the {backend} backend cannot run {work}; Jolokia can"),
            None => format!("the backend cannot run {work}"),
        })
    }

    /// Adds a task to the end of the queue.
    #[must_use]
    pub fn with_task(mut self, task: Task) -> Self {
        self.tasks.push(task);
        self
    }

    /// Declares a keyspace.
    #[must_use]
    pub fn with_keyspace(mut self, keyspace: DeclaredKeyspace) -> Self {
        self.keyspaces.push(keyspace);
        self
    }

    /// Declares a role.
    #[must_use]
    pub fn with_role(mut self, role: DeclaredRole) -> Self {
        self.roles.push(role);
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

/// A running cluster that someone else has made.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Adoption {
    /// Each of its nodes, with the UID of the claim that holds its data.
    pub members: BTreeMap<Slot, (HostId, Uid)>,
    /// Whether the pods are to become again what they were.
    pub roll_back: bool,
}

/// Who decides on TLS between nodes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum EncryptionChoice {
    /// The spec does.
    #[default]
    Stated,
    /// The spec is silent, so it is turned on once that harms nobody.
    Default,
    /// The spec is silent, and has seeds or encryption options that the operator knows nothing about. A cluster that
    /// exists stays as it is.
    Keep,
}

/// How pods are brought up to date.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Rollout {
    /// Restart a whole rack at once, where the keyspaces prove that safe.
    pub by_rack: bool,
    /// Stop after this many members have the new spec.
    pub canary: Option<u32>,
    /// Begin no further restart.
    pub paused: bool,
}

/// The wanted racks and size of one datacenter.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct DatacenterGoal {
    /// A total to spread over the racks. Without one, each rack's own size counts.
    pub total: Option<u32>,
    /// The racks by name.
    pub racks: BTreeMap<Name, RackGoal>,
    /// Keyspaces to replicate here if they are not yet, with their factors.
    pub keyspaces: BTreeMap<Name, u32>,
    /// Whether each node gets a load balancer, for clients outside Kubernetes.
    pub balanced: bool,
}

impl DatacenterGoal {
    /// `total` nodes, spread evenly over `racks`.
    pub fn spread(total: u32, racks: impl IntoIterator<Item = impl Into<Name>>) -> Self {
        let racks = racks.into_iter().map(|name| (name.into(), RackGoal::default())).collect();
        Self { total: Some(total), racks, ..Self::default() }
    }

    /// Racks that each have their own size.
    pub fn per_rack(racks: impl IntoIterator<Item = (impl Into<Name>, u32)>) -> Self {
        let sized = |size| RackGoal { size, ..RackGoal::default() };
        Self { racks: racks.into_iter().map(|(name, size)| (name.into(), sized(size))).collect(), ..Self::default() }
    }

    /// Sets the size of every rack's data volumes.
    #[must_use]
    pub fn with_volume_bytes(mut self, bytes: u64) -> Self {
        for rack in self.racks.values_mut() {
            rack.volumes.insert(DATA_VOLUME.into(), bytes);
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
    /// Changes with what a trial proves of the pods. Without it, no trial comes before a rollout.
    pub trial: Option<Name>,
    /// Changes whenever the volumes that the user asked for change in anything but size.
    pub storage: Name,
    /// The bytes of each volume, by its name.
    pub volumes: BTreeMap<Name, u64>,
    /// The bytes up to which a data volume grows by itself.
    pub volume_limit: Option<u64>,
    /// The zone that its pods are held to.
    pub zone: Option<Name>,
}

impl RackGoal {
    /// The size that a new data volume starts with, if known.
    pub fn volume_bytes(&self) -> Option<u64> {
        self.volumes.get(DATA_VOLUME).copied()
    }
}
