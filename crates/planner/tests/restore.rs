//! What a restore refuses before it has changed anything.

use std::collections::BTreeMap;

use ringwright_planner::{
    BackupId, BackupName, Pins, RackId, RackSizes, Replication, StorageMode, Timestamp,
    backup::{Found, RestoreRequest, examine},
};
use ringwright_pod::backup::{Column, Contents, Description, KeyspaceSchema, Schema, Selection, Source, TableSchema};

fn column(r#type: &str, position: i32) -> Column {
    Column { r#type: r#type.to_owned(), position, ..Column::default() }
}

fn keyspace() -> KeyspaceSchema {
    let table = TableSchema {
        create: "CREATE TABLE shop.rows".to_owned(),
        columns: [("id".to_owned(), column("int", 0)), ("home".to_owned(), column("frozen<address>", -1))].into(),
        dropped: [("old".to_owned(), "2026-02".to_owned())].into(),
        indexes: [("by_home".into(), String::new())].into(),
        views: [("homes".into(), String::new())].into(),
        ..TableSchema::default()
    };
    KeyspaceSchema {
        replication: Replication::Simple(1),
        durable_writes: true,
        types: Vec::new(),
        fields: [("address".into(), vec!["text".to_owned()])].into(),
        functions: Vec::new(),
        tables: [("rows".into(), table)].into(),
    }
}

fn overwrite(theirs: Pins, edit: impl FnOnce(&mut KeyspaceSchema)) -> Result<Found, String> {
    let mut live = keyspace();
    edit(&mut live);
    let description = Description { pins: theirs, schema: [("shop".into(), keyspace())].into(), ..Default::default() };
    let backup = BackupName { cluster: Default::default(), id: BackupId::next(Timestamp(0), None) };
    let request = RestoreRequest { source: Source::default(), selection: Selection::default(), overwrite: true };
    let racks = RackSizes::from_iter([&RackId::new("dc1", "a").slot(0)]);
    let contents = Contents { backup, description, sizes: BTreeMap::new(), until: None };
    examine(&request, &contents, &Pins::new("5.0", true), &Schema::from([("shop".into(), live)]), &racks)
}

fn with_table(edit: impl Fn(&mut TableSchema)) -> Result<Found, String> {
    overwrite(Pins::new("4.1", true), |live| live.tables.values_mut().for_each(edit))
}

#[test]
fn a_table_is_truncated_only_if_it_would_read_the_backup_as_it_was() {
    assert_eq!(
        with_table(|table| drop(table.columns.insert("new".into(), column("int", -1)))).unwrap().existing.len(),
        1
    );
    assert_eq!(with_table(|_| {}).unwrap().views, [("shop".into(), "homes".into(), String::new())]);
    let refused = |name: &str, edit: &dyn Fn(&mut TableSchema)| {
        assert!(with_table(edit).unwrap_err().starts_with(&format!("column {name} of shop.rows is not")), "{name}");
    };
    refused("more", &|table| drop(table.columns.insert("more".into(), column("int", 1))));
    refused("id", &|table| table.columns.get_mut("id").unwrap().clustering_order = "desc".into());
    refused("home", &|table| table.columns.get_mut("home").unwrap().kind = "static".into());
    refused("home", &|table| drop(table.dropped.insert("home".into(), "2026-04".into())));
    refused("old", &|table| table.dropped.clear());
}

#[test]
fn a_type_may_only_have_gained_fields() {
    let with = |fields: [&str; 2]| {
        overwrite(Pins::new("5.0", true), |live| {
            drop(live.fields.insert("address".into(), fields.map(Into::into).into()))
        })
    };
    assert!(with(["text", "int"]).is_ok());
    assert!(with(["int", "text"]).unwrap_err().starts_with("type shop.address"));
}

#[test]
fn an_index_or_view_whose_name_is_taken_is_not_silently_left_out() {
    for (name, table, taken) in
        [("other", keyspace().tables["rows"].clone(), "by_home"), ("homes", TableSchema::default(), "homes")]
    {
        let error = overwrite(Pins::new("5.0", true), |live| live.tables = [(name.into(), table)].into()).unwrap_err();
        assert!(error.contains(&format!("index or view {taken},")), "{error}");
    }
}

#[test]
fn files_that_the_cluster_would_pass_over_are_refused() {
    let mut pins = Pins::new("5.0", true);
    pins.settings.insert(StorageMode::SETTING.to_owned(), "NONE".to_owned());
    assert!(overwrite(pins, |_| {}).unwrap_err().contains("CASSANDRA_4 cannot read"));
    assert!(overwrite(Pins::new("5.1", true), |_| {}).unwrap_err().contains("5.0 cannot read"));
}
