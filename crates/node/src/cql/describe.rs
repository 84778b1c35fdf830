//! Reads the schema and the tokens that a backup keeps.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::IpAddr,
};

use ringwright_planner::{HostId, Keyspaces, Name, RackId, SYSTEM_AUTH};
use ringwright_pod::backup::{Column, KeyspaceSchema, NodeTokens, Schema, TableSchema};
use serde::Deserialize;

use super::{
    catalog::OWNERS,
    peers::{local, select},
    wire::Connection,
};
use crate::NodeError;

/// With its internals, a table's statement has the columns that were dropped, which its files may still hold.
const DESCRIBE: &str = "DESCRIBE SCHEMA WITH INTERNALS";
/// Every change of a keyspace's tables, types or functions writes the keyspace's own row too.
const LAST_CHANGES: &str = "SELECT JSON keyspace_name, writetime(durable_writes) AS at FROM system_schema.keyspaces";
const VERSIONS: [&str; 2] =
    ["SELECT JSON schema_version FROM system.local", "SELECT JSON schema_version FROM system.peers_v2"];
const MOST_BYTES: usize = 6 << 20;

#[derive(Deserialize)]
struct Keyspace {
    keyspace_name: Name,
    durable_writes: bool,
}

#[derive(Deserialize)]
struct LastChange {
    keyspace_name: Name,
    at: i64,
}

#[derive(Deserialize)]
struct Version {
    schema_version: Option<Name>,
}

#[derive(Deserialize)]
struct Table {
    keyspace_name: Name,
    table_name: Name,
    id: String,
}

#[derive(Deserialize)]
struct OfColumn<T> {
    keyspace_name: Name,
    table_name: Name,
    column_name: String,
    #[serde(flatten)]
    rest: T,
}

#[derive(Deserialize)]
struct Dropped {
    dropped_time: String,
}

#[derive(Deserialize)]
struct Type {
    keyspace_name: Name,
    type_name: Name,
    field_types: Vec<String>,
}

#[derive(Deserialize)]
struct Node {
    host_id: Option<HostId>,
    data_center: Option<Name>,
    rack: Option<Name>,
    tokens: Option<Vec<String>>,
}

pub(super) async fn tokens(connection: &mut Connection, node: IpAddr) -> Result<Vec<NodeTokens>, NodeError> {
    let mut all = BTreeMap::new();
    for statement in OWNERS {
        let rows = select::<Node>(connection, node, statement).await?.into_iter();
        let whole = rows.filter_map(|row| {
            Some(NodeTokens { host: row.host_id?, rack: RackId::new(row.data_center?, row.rack?), tokens: row.tokens? })
        });
        all.extend(whole.map(|one| (one.host, one)));
    }
    Ok(all.into_values().collect())
}

pub(super) async fn last_changes(connection: &mut Connection, node: IpAddr) -> Result<BTreeMap<Name, i64>, NodeError> {
    let rows = select::<LastChange>(connection, node, LAST_CHANGES).await?;
    Ok(rows.into_iter().map(|row| (row.keyspace_name, row.at)).collect())
}

pub(super) async fn is_agreed(connection: &mut Connection, node: IpAddr) -> Result<bool, NodeError> {
    let mut versions = BTreeSet::new();
    for statement in VERSIONS {
        let rows = select::<Version>(connection, node, statement).await?;
        versions.extend(rows.into_iter().filter_map(|row| row.schema_version));
    }
    Ok(versions.len() == 1)
}

pub(super) async fn schema(
    connection: &mut Connection,
    node: IpAddr,
    keyspaces: &Keyspaces,
) -> Result<Schema, NodeError> {
    let changed = || NodeError::refused(node, "the schema has changed while it was read");
    let (mut cells, mut from) = (Vec::<String>::new(), None);
    loop {
        let page = connection.query(&local(DESCRIBE), from.as_deref()).await?;
        cells.extend(page.rows.iter().map(|cell| String::from_utf8_lossy(cell).into_owned()));
        if cells.iter().map(String::len).sum::<usize>() > MOST_BYTES {
            return Err(NodeError::refused(node, format!("its schema has over {} MiB", MOST_BYTES >> 20)));
        }
        from = page.next;
        if from.is_none() {
            break;
        }
    }
    let unquoted = |name: &str| Name::from(name.trim_matches('"'));
    let elements: Vec<_> = cells
        .as_chunks()
        .0
        .iter()
        .map(|[keyspace, kind, name, text]| (unquoted(keyspace), &**kind, unquoted(name), text))
        .collect();

    let mut schema = Schema::new();
    let is_kept = |name: &Name| &**name == SYSTEM_AUTH || elements.iter().any(|(keyspace, ..)| keyspace == name);
    let rows =
        select::<Keyspace>(connection, node, "SELECT JSON keyspace_name, durable_writes FROM system_schema.keyspaces")
            .await?;
    for Keyspace { keyspace_name, durable_writes } in rows.into_iter().filter(|row| is_kept(&row.keyspace_name)) {
        let replication = keyspaces.get(&keyspace_name).ok_or_else(changed)?.clone();
        let empty = KeyspaceSchema {
            replication,
            durable_writes,
            types: Vec::new(),
            fields: BTreeMap::new(),
            functions: Vec::new(),
            tables: BTreeMap::new(),
        };
        schema.insert(keyspace_name, empty);
    }
    for row in
        select::<Table>(connection, node, "SELECT JSON keyspace_name, table_name, id FROM system_schema.tables").await?
    {
        let tables = schema.get_mut(&row.keyspace_name).map(|keyspace| &mut keyspace.tables);
        tables.map(|tables| tables.insert(row.table_name, TableSchema { id: row.id, ..TableSchema::default() }));
    }
    for row in select::<OfColumn<Column>>(connection, node, "SELECT JSON * FROM system_schema.columns").await? {
        table_of(&mut schema, &row).map(|table| table.columns.insert(row.column_name, row.rest));
    }
    for row in select::<OfColumn<Dropped>>(connection, node, "SELECT JSON * FROM system_schema.dropped_columns").await?
    {
        table_of(&mut schema, &row).map(|table| table.dropped.insert(row.column_name, row.rest.dropped_time));
    }
    for row in select::<Type>(connection, node, "SELECT JSON * FROM system_schema.types").await? {
        schema.get_mut(&row.keyspace_name).map(|keyspace| keyspace.fields.insert(row.type_name, row.field_types));
    }

    // Indexes and views follow their table.
    let mut last = Name::default();
    for (keyspace, kind, name, text) in &elements {
        let (keyspace, text) = (schema.get_mut(keyspace).ok_or_else(changed)?, (*text).clone());
        last = if *kind == "table" { name.clone() } else { last };
        let table = keyspace.tables.get_mut(&last).ok_or_else(changed);
        match *kind {
            "keyspace" => {}
            "type" => keyspace.types.push(text),
            "function" | "aggregate" => keyspace.functions.push(text),
            "table" => table?.create = text,
            "index" => drop(table?.indexes.insert(name.clone(), text)),
            "materialized_view" => drop(table?.views.insert(name.clone(), text)),
            other => {
                return Err(NodeError::refused(node, format!("its schema has a {other}, which cannot be backed up")));
            }
        }
    }
    let mut users = schema.iter().filter(|(name, _)| &***name != SYSTEM_AUTH).flat_map(|(_, one)| one.tables.values());
    if users.any(|table| table.create.is_empty()) { Err(changed()) } else { Ok(schema) }
}

fn table_of<'a, T>(schema: &'a mut Schema, row: &OfColumn<T>) -> Option<&'a mut TableSchema> {
    schema.get_mut(&row.keyspace_name)?.tables.get_mut(&row.table_name)
}
