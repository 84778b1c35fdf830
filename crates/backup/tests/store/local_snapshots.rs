//! What a restore takes from the snapshots on a node's own disk.

use std::{fs, path::Path};

use ringwright_backup::{Error, gather};
use ringwright_pod::backup::Gathered;
use tempfile::TempDir;

use crate::node::*;

fn definition(columns: &str) -> String {
    format!("CREATE TABLE shop.rows (\n    id int PRIMARY KEY,\n{columns}\n) WITH ID = 1\n    AND comment = '';")
}

/// The data that `tag` gives for a table that now has these `columns`.
fn data(node: &Node, tag: &str, columns: &str) -> Result<Vec<u8>, Error> {
    let (to, mut schema) = (TempDir::new().unwrap(), description().schema);
    schema.values_mut().flat_map(|it| it.tables.values_mut()).for_each(|table| table.create = definition(columns));
    let tables = [Gathered { keyspace: "shop".into(), table: "rows".into(), into: "copy".into() }];
    gather(&node.log().data, tag, (&tables, Some(&schema)), to.path(), |_| Ok(()))?;
    Ok(read(to.path())["shop/copy/nb-1-big-Data.db"].clone())
}

fn of_dropped_table(table: &Path, tag: &str, columns: &str) -> std::io::Result<()> {
    let folder = table.with_file_name("rows-0123").join("snapshots").join(tag);
    fs::create_dir_all(&folder)?;
    fs::write(folder.join("nb-1-big-Data.db"), "dropped")?;
    fs::write(folder.join("schema.cql"), definition(columns))?;
    fs::write(folder.join("manifest.json"), r#"{"files": ["nb-1-big-Data.db"]}"#)
}

#[test]
fn a_name_that_ends_in_a_dash_takes_the_last_that_begins_so() -> Test {
    let node = Node::new(1);
    node.flush(1, b"old").snapshot(&day(1));
    node.flush(1, b"new").snapshot(&day(2));
    assert_eq!([data(&node, "ringwright-backup-", "")?, data(&node, &day(1).snapshot(), "")?], [b"new", b"old"]);
    assert!(says(data(&node, "ringwright", ""), "lacks all of a snapshot ringwright of shop.rows"));
    Ok(())
}

#[test]
fn the_snapshots_of_a_table_and_of_its_namesake_are_never_mixed() -> Test {
    let node = Node::new(1);
    node.flush(1, b"live").snapshot(&day(1));
    of_dropped_table(&node.table(), &day(1).snapshot(), "")?;
    assert_eq!(data(&node, &day(1).snapshot(), "")?, b"live");
    Ok(())
}

#[test]
fn the_snapshot_of_a_dropped_table_has_to_fit_the_new_one() -> Test {
    let node = Node::new(1);
    of_dropped_table(&node.table(), "dropped-1-rows", "    value text")?;
    assert_eq!(data(&node, "dropped-", "    value text,\n    more int")?, b"dropped");
    for other in ["    value int", ""] {
        assert!(says(data(&node, "dropped-", other), "has `value text`, which the present table lacks"));
    }
    Ok(())
}
