//! A declared keyspace, and the record of a change of its replication.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Declaration;
use crate::{
    Name, Replication,
    replication::{LOCAL_KEYSPACES, is_system},
};

/// Whether this is one of Cassandra's own keyspaces, which no resource may declare or grant.
pub fn is_reserved_keyspace(name: &str) -> bool {
    let name = &*name.to_ascii_lowercase();
    is_system(name) || LOCAL_KEYSPACES.contains(&name) || ["system_views", "system_virtual_schema"].contains(&name)
}

/// A keyspace that is to exist. Nothing ever drops one.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct DeclaredKeyspace {
    /// Who declares it.
    pub declaration: Declaration,
    /// The replicas by datacenter. One that is left out keeps what it has.
    pub replicas: BTreeMap<Name, u32>,
    /// Whether the replication of a keyspace that exists may be changed.
    pub allows_change: bool,
}

impl DeclaredKeyspace {
    /// A keyspace with these replicas.
    pub fn new(name: impl Into<Name>, replicas: impl IntoIterator<Item = (impl Into<Name>, u32)>) -> Self {
        let replicas = replicas.into_iter().map(|(datacenter, factor)| (datacenter.into(), factor)).collect();
        Self { declaration: Declaration::new(name), replicas, allows_change: false }
    }

    /// Lets its replication be changed.
    #[must_use]
    pub fn allowing_change(self) -> Self {
        Self { allows_change: true, ..self }
    }

    /// The replication that it is created with.
    pub fn replication(&self) -> Replication {
        Replication::per_datacenter(self.replicas.clone().into_iter().filter(|(_, factor)| *factor > 0))
    }
}

/// One step of one keyspace's replication.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ReplicationChange {
    /// The keyspace.
    pub keyspace: Name,
    /// What it had.
    pub from: Replication,
    /// What it gets.
    pub to: Replication,
    /// How far that has come.
    pub phase: ReplicationPhase,
}

/// How far a change of replication has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum ReplicationPhase {
    /// The keyspace is repaired first. This can still be taken back.
    Preparing,
    /// The statement may have been sent.
    Sent,
    /// It has had its effect. New replicas are being filled, and former ones cleaned up.
    Settling,
}
