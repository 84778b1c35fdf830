//! What a backup says of its cluster, and which of its tables a restore takes.

use std::collections::BTreeMap;

use ringwright_vocabulary::{BackupId, HostId, Name, Pins, RackId, Replication, SYSTEM_AUTH, Timestamp};
use serde::{Deserialize, Serialize};

/// All that a restore needs beside the files.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Description {
    /// The cluster's resource, as `namespace/name`.
    pub resource: String,
    /// The values that its data depends on.
    pub pins: Pins,
    /// Its ring.
    pub nodes: Vec<NodeTokens>,
    /// The users' keyspaces, and `system_auth`.
    pub schema: Schema,
    /// When this was read. Every snapshot had been taken by then.
    #[serde(default)]
    pub read_at: Timestamp,
}

/// A node's place in the ring.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs, reason = "these are Cassandra's own names")]
pub struct NodeTokens {
    pub host: HostId,
    pub rack: RackId,
    pub tokens: Vec<String>,
}

/// Keyspaces by name.
pub type Schema = BTreeMap<Name, KeyspaceSchema>;

/// A keyspace. The statements here and below are as `DESCRIBE` gives them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct KeyspaceSchema {
    /// How it is replicated.
    pub replication: Replication,
    /// Its `durable_writes`.
    pub durable_writes: bool,
    /// The statements that make its types, in order.
    pub types: Vec<String>,
    /// The types of each type's fields, by its name.
    pub fields: BTreeMap<Name, Vec<String>>,
    /// The statements for its functions and aggregates.
    pub functions: Vec<String>,
    /// Its tables by name, without views.
    pub tables: BTreeMap<Name, TableSchema>,
}

/// A table.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TableSchema {
    /// Its ID, which is in the name of its folder.
    pub id: String,
    /// The statements that make it and drop its former columns. A system table has none.
    pub create: String,
    /// Its columns by name.
    pub columns: BTreeMap<String, Column>,
    /// When each former column was last dropped, in UTC. One that was added again is among the columns too.
    pub dropped: BTreeMap<String, String>,
    /// The statement for each index, by its name.
    pub indexes: BTreeMap<Name, String>,
    /// The same for its views.
    pub views: BTreeMap<Name, String>,
}

/// A column, as in `system_schema.columns`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Column {
    /// Its CQL type.
    pub r#type: String,
    /// `partition_key`, `clustering`, `static` or `regular`.
    pub kind: String,
    /// Its place in the partition key or among the clustering columns, or -1.
    pub position: i32,
    /// `asc`, `desc` or `none`.
    pub clustering_order: String,
}

/// What a restore is to take.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Selection {
    /// Only these keyspaces. Empty means all of the users'.
    pub keyspaces: Vec<Name>,
    /// Only these tables of the one keyspace.
    pub tables: Vec<Name>,
    /// Another table of that keyspace, which gets the rows of the one table.
    pub into: Option<Name>,
    /// Whether the roles and their grants come too.
    pub roles: bool,
}

/// One table of a restore.
#[derive(Clone, Copy, Debug)]
pub struct Pick<'a> {
    /// Its keyspace.
    pub keyspace: &'a Name,
    /// Its name in the backup.
    pub name: &'a Name,
    /// The table that gets its rows.
    pub target: &'a Name,
    /// What the backup says of it.
    pub schema: &'a TableSchema,
}

impl TableSchema {
    /// Its ID, as the commit log has it.
    pub fn number(&self) -> Option<u128> {
        u128::from_str_radix(&self.id.replace('-', ""), 16).ok()
    }

    /// When it was created, unless it was given an ID that has no time in it.
    pub fn created(&self) -> Option<Timestamp> {
        let (seconds, nanoseconds) = uuid::Uuid::from_u128(self.number()?).get_timestamp()?.to_unix();
        Some(Timestamp(seconds.checked_mul(1000)?.saturating_add(u64::from(nanoseconds / 1_000_000))))
    }
}

impl Pick<'_> {
    /// Its folder below a data directory.
    pub fn folder(&self) -> String {
        format!("{}/{}-{}", self.keyspace, self.name, self.schema.id.replace('-', ""))
    }

    /// The name and the ID of the table into which its commit log is replayed. That puts rows on a node whether or not
    /// it is their replica, so they must not land in a table that is read. Roles have none.
    pub fn staging(&self, restore: BackupId) -> Option<(Name, u128)> {
        let id = self.schema.number().filter(|_| &**self.keyspace != SYSTEM_AUTH)? ^ u128::from(restore.time().0);
        Some((format!("ringwright_{id:032x}").into(), id))
    }
}

impl Selection {
    /// Every table.
    pub fn everything() -> Self {
        Self { roles: true, ..Self::default() }
    }

    /// Whether it takes anything of `keyspace`.
    pub fn includes(&self, keyspace: &Name) -> bool {
        if &**keyspace == SYSTEM_AUTH {
            self.roles
        } else {
            self.keyspaces.is_empty() || self.keyspaces.contains(keyspace)
        }
    }

    /// The tables that it takes of a backup with this `schema`.
    ///
    /// # Errors
    /// For people, if it names what the backup lacks.
    pub fn picks<'a>(&'a self, schema: &'a Schema) -> Result<Vec<Pick<'a>>, String> {
        let keyspaces = schema.iter().filter(|(name, _)| self.includes(name));
        if let Some(unknown) = self.keyspaces.iter().find(|name| keyspaces.clone().all(|(other, _)| other != *name)) {
            let users: Vec<_> = schema.keys().filter(|name| &***name != SYSTEM_AUTH).cloned().collect();
            return Err(format!("the backup has no keyspace {unknown} to restore; it has [{}]", users.join(", ")));
        }
        let mut picks = Vec::new();
        for (keyspace, of) in keyspaces {
            if let Some(unknown) = self.tables.iter().find(|name| !of.tables.contains_key(*name)) {
                let known: Vec<_> = of.tables.keys().cloned().collect();
                return Err(format!("the backup has no table {keyspace}.{unknown}; it has [{}]", known.join(", ")));
            }
            let tables = of.tables.iter().filter(|(name, _)| self.tables.is_empty() || self.tables.contains(name));
            picks.extend(tables.map(|(name, schema)| Pick {
                keyspace,
                name,
                target: self.into.as_ref().unwrap_or(name),
                schema,
            }));
        }
        // These become folders, and whoever can write to the store has chosen them.
        let is_plain = |name: &Name| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        match picks.iter().find(|pick| !is_plain(pick.keyspace) || !is_plain(pick.target)) {
            Some(pick) => Err(format!("{:?} cannot be the name of a table", pick.folder())),
            None => Ok(picks),
        }
    }
}
