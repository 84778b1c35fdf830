//! The statements of a restore, from the schema that a backup has kept.

use ringwright_planner::{BackupId, HostId, Replication, backup::Found};
use ringwright_pod::backup::{Pick, Schema, Selection};

use super::{identifier, per_datacenter};

const WITH_ID: &str = "WITH ID = ";

fn qualified(keyspace: &str, name: &str) -> String {
    format!("{}.{}", identifier(keyspace), identifier(name))
}

/// The positions in `text` that are in no quoted name and no literal.
fn unquoted(text: &str) -> impl Iterator<Item = usize> {
    let mut quote = None;
    text.char_indices().filter_map(move |(at, c)| {
        quote = match quote {
            None => Some(c).filter(|c| matches!(c, '"' | '\'')),
            Some(open) => Some(open).filter(|open| *open != c),
        };
        quote.is_none().then_some(at)
    })
}

/// A table that is made again gets another ID, or old hints and commit logs would be taken for its writes.
fn with_id(text: &str, id: Option<u128>) -> String {
    let start = unquoted(text).find(|at| text[*at..].starts_with(WITH_ID));
    let parts = start.and_then(|at| Some((&text[..at], text[at..].split_once("AND ")?.1)));
    let id = id.map(|id| format!("ID = {} AND ", HostId::from_u128(id))).unwrap_or_default();
    parts.map_or_else(|| text.to_owned(), |(head, options)| format!("{head}WITH {id}{options}"))
}

/// `CREATE TABLE` and each `ALTER TABLE` after it, for the table that gets the rows.
fn table(pick: &Pick, id: Option<u128>) -> Vec<String> {
    let (text, mut start) = (with_id(&pick.schema.create, id), 0);
    let ends = unquoted(&text).filter(|at| text[*at..].starts_with(';'));
    let each = ends.map(|end| text[std::mem::replace(&mut start, end + 1)..end].trim());
    let renamed = each.filter_map(|statement| {
        let (verb, rest) = statement.split_once(" TABLE ")?;
        Some(format!("{verb} TABLE {} {}", qualified(pick.keyspace, pick.target), rest.split_once(' ')?.1))
    });
    renamed.collect()
}

/// What has to exist before the tables are loaded.
pub fn creations(selection: &Selection, found: &Found, schema: &Schema, picks: &[Pick]) -> Vec<String> {
    let mut all = Vec::new();
    for (name, keyspace) in schema.iter().filter(|(name, _)| selection.includes(name)) {
        let replication = found.keyspaces.get(name).and_then(|replication| match replication {
            Replication::PerDatacenter(factors) => Some(per_datacenter(factors)),
            Replication::Simple(factor) => {
                Some(format!("{{'class': 'SimpleStrategy', 'replication_factor': {factor}}}"))
            }
            Replication::Other(_) => None,
        });
        all.extend(replication.map(|replication| {
            format!(
                "CREATE KEYSPACE IF NOT EXISTS {} WITH replication = {replication} AND durable_writes = {}",
                identifier(name),
                keyspace.durable_writes
            )
        }));
        let new: Vec<_> = picks.iter().filter(|pick| pick.keyspace == name && !found.existed(pick)).collect();
        all.extend(keyspace.types.iter().filter(|_| selection.tables.is_empty() || !new.is_empty()).cloned());
        all.extend(keyspace.functions.iter().filter(|_| selection.tables.is_empty()).cloned());
        all.extend(new.into_iter().flat_map(|pick| table(pick, None)));
    }
    all
}

/// What makes the tables that the commit log is replayed into.
pub fn staging(picks: &[Pick], restore: BackupId) -> Vec<String> {
    let make = |pick: &Pick| {
        let (name, id) = pick.staging(restore)?;
        // Cassandra would hand the segments to whoever captures changes.
        let captures = pick.schema.create.contains("cdc = true");
        let quiet = captures.then(|| format!("ALTER TABLE {} WITH cdc = false", qualified(pick.keyspace, &name)));
        Some(table(&Pick { target: &name, ..*pick }, Some(id)).into_iter().chain(quiet))
    };
    picks.iter().filter_map(make).flatten().collect()
}

/// What drops them.
pub fn unstaging(picks: &[Pick], restore: BackupId) -> Vec<String> {
    let drop =
        |pick: &Pick| Some(format!("DROP TABLE IF EXISTS {}", qualified(pick.keyspace, &pick.staging(restore)?.0)));
    picks.iter().filter_map(drop).collect()
}

/// What empties the tables that existed.
pub fn discards(found: &Found) -> Vec<String> {
    let indexes =
        found.indexes.iter().map(|(keyspace, name, _)| format!("DROP INDEX IF EXISTS {}", qualified(keyspace, name)));
    let views = found
        .views
        .iter()
        .map(|(keyspace, name, _)| format!("DROP MATERIALIZED VIEW IF EXISTS {}", qualified(keyspace, name)));
    let tables = found.existing.iter().flat_map(|(keyspace, all)| all.iter().map(|table| qualified(keyspace, table)));
    indexes.chain(views).chain(tables.map(|table| format!("TRUNCATE {table}"))).collect()
}

/// What is built from the rows once they are there. A table under another name gets none, whose names are taken.
pub fn dependents(found: &Found, picks: &[Pick]) -> Vec<String> {
    let new = picks.iter().filter(|pick| !found.existed(pick) && pick.name == pick.target);
    let own = new.flat_map(|pick| {
        pick.schema.indexes.values().cloned().chain(pick.schema.views.values().map(|view| with_id(view, None)))
    });
    let views = found.views.iter().map(|(.., view)| with_id(view, None));
    found.indexes.iter().map(|(.., statement)| statement.clone()).chain(views).chain(own).collect()
}

#[cfg(test)]
mod tests {
    use ringwright_pod::backup::TableSchema;

    use super::*;

    #[test]
    fn a_table_is_renamed_and_loses_its_id_whatever_its_names_and_comments_hold() {
        let create = "CREATE TABLE shop.\"Old\" (\n    \"a; WITH ID = \" int PRIMARY KEY,\n    b text\n) WITH ID = 5bc52802-de25-35ed-aeab-188eecebb090\n    \
                      AND comment = 'it''s; ALTER TABLE x';\nALTER TABLE shop.\"Old\" DROP b USING TIMESTAMP 7;";
        let schema = TableSchema { create: create.to_owned(), ..TableSchema::default() };
        let pick = Pick { keyspace: &"shop".into(), name: &"Old".into(), target: &"select".into(), schema: &schema };
        let made = "CREATE TABLE \"shop\".\"select\" (\n    \"a; WITH ID = \" int PRIMARY KEY,\n    b text\n) WITH comment = 'it''s; ALTER TABLE x'";
        assert_eq!(table(&pick, None), [made, "ALTER TABLE \"shop\".\"select\" DROP b USING TIMESTAMP 7"]);
    }
}
