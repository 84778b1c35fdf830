//! Where the present schema would misread or hide what a backup has. Cassandra checks almost none of this.

use ringwright_pod::backup::{KeyspaceSchema, Pick, TableSchema};

use crate::Name;

/// A column through which `live` would read the files of `stored` wrongly. A drop hides the values that are older.
pub(super) fn changed_column<'a>(stored: &'a TableSchema, live: &'a TableSchema) -> Option<&'a String> {
    let differs = |name: &&String| {
        (stored.columns.get(*name), stored.dropped.get(*name)) != (live.columns.get(*name), live.dropped.get(*name))
    };
    let keys = live.columns.iter().filter(|(_, column)| column.position >= 0).map(|(name, _)| name);
    let revived = || stored.dropped.iter().find(|(name, at)| live.dropped.get(*name) < Some(at)).map(|(name, _)| name);
    stored.columns.keys().chain(keys).find(differs).or_else(revived)
}

/// A user type that the table may use, and that has changed by more than further fields.
pub(super) fn changed_type<'a>(pick: &Pick, stored: &'a KeyspaceSchema, live: &KeyspaceSchema) -> Option<&'a Name> {
    let uses = pick.schema.columns.values().map(|column| &column.r#type).chain(stored.fields.values().flatten());
    let mut changed =
        stored.fields.iter().filter(|(name, then)| live.fields.get(*name).is_some_and(|now| !now.starts_with(then)));
    changed.find(|(name, _)| uses.clone().any(|text| text.contains(&***name))).map(|(name, _)| name)
}

/// An index or a view that cannot be made with its table.
pub(super) fn taken_name<'a>(pick: &Pick<'a>, live: &KeyspaceSchema) -> Option<&'a Name> {
    let tables = || live.tables.iter();
    let index = pick.schema.indexes.keys().find(|name| tables().any(|(_, table)| table.indexes.contains_key(*name)));
    let view = pick
        .schema
        .views
        .keys()
        .find(|name| tables().any(|(own, table)| own == *name || table.views.contains_key(*name)));
    index.or(view).filter(|_| pick.name == pick.target)
}
