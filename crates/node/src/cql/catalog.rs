//! What repair has to know, from a node's own tables. Every backend leaves some of it out.

use std::{collections::BTreeMap, net::IpAddr, time::Duration};

use ringwright_planner::{
    HostId, Name, RackId,
    repair::{Catalog, Owner, Partitioner, Table, Token},
};
use serde::Deserialize;

use super::{peers::select, wire::Connection};
use crate::NodeError;

const PARTITIONER: &str = "SELECT JSON partitioner FROM system.local";
pub(super) const OWNERS: [&str; 2] = [
    "SELECT JSON host_id, data_center, rack, tokens FROM system.local",
    "SELECT JSON host_id, data_center, rack, tokens FROM system.peers_v2",
];
const TABLES: [&str; 2] = [
    "SELECT JSON keyspace_name, table_name, gc_grace_seconds, compaction FROM system_schema.tables",
    "SELECT JSON keyspace_name, view_name AS table_name, gc_grace_seconds, compaction FROM system_schema.views",
];
const SIZES: &str = "SELECT JSON keyspace_name, table_name, mebibytes FROM system_views.disk_usage";
const SETTINGS: &str = "SELECT JSON name, value FROM system_views.settings WHERE name IN ('hinted_handoff_enabled', \
                        'max_hint_window_in_ms', 'auto_repair.auto_repair_scheduling_enabled', \
                        'auto_repair.global_settings.enabled', 'auto_repair.repair_type_overrides')";

#[derive(Deserialize)]
struct Local {
    partitioner: Name,
}

/// A peer's row fills in as gossip arrives.
#[derive(Deserialize)]
struct Node {
    host_id: Option<HostId>,
    data_center: Option<Name>,
    rack: Option<Name>,
    tokens: Option<Vec<Token>>,
}

#[derive(Deserialize)]
struct Defined {
    keyspace_name: Name,
    table_name: Name,
    gc_grace_seconds: u32,
    compaction: BTreeMap<String, String>,
}

#[derive(Deserialize)]
struct Size {
    keyspace_name: Name,
    table_name: Name,
    mebibytes: u64,
}

#[derive(Deserialize)]
struct Setting {
    name: String,
    value: Option<String>,
}

pub(super) async fn read(mut connection: Connection, node: IpAddr) -> Result<Catalog, NodeError> {
    let mut catalog = Catalog::default();
    let class = select::<Local>(&mut connection, node, PARTITIONER).await?.pop().map(|row| row.partitioner);
    let known = serde_json::from_value::<Partitioner>(serde_json::json!(class));
    let unknown = |_| NodeError::refused(node, format!("the ranges of {} cannot be cut", class.unwrap_or_default()));
    catalog.partitioner = known.map_err(unknown)?;

    for statement in OWNERS {
        let rows = select::<Node>(&mut connection, node, statement).await?.into_iter();
        catalog.owners.extend(rows.filter_map(|row| {
            Some(Owner { host: row.host_id?, rack: RackId::new(row.data_center?, row.rack?), tokens: row.tokens? })
        }));
    }
    // A host that has moved can be listed at both addresses.
    catalog.owners.sort_by_key(|owner| owner.host);
    catalog.owners.dedup_by_key(|owner| owner.host);

    let sizes = select::<Size>(&mut connection, node, SIZES).await?.into_iter();
    let sizes: BTreeMap<_, _> = sizes.map(|row| ((row.keyspace_name, row.table_name), row.mebibytes)).collect();
    for statement in TABLES {
        for row in select::<Defined>(&mut connection, node, statement).await? {
            let mut table = Table::new(row.table_name.clone());
            table.grace = row.gc_grace_seconds;
            table.bytes =
                sizes.get(&(row.keyspace_name.clone(), row.table_name)).map_or(0, |size| size.saturating_mul(1 << 20));
            table.time_window = row.compaction.get("class").is_some_and(|class| class.contains("TimeWindow"));
            catalog.tables.entry(row.keyspace_name).or_default().push(table);
        }
    }

    let settings = select::<Setting>(&mut connection, node, SETTINGS).await?;
    let setting = |name: &str| settings.iter().find(|row| row.name == name)?.value.as_deref();
    // A window that cannot be read is taken for none, which only repairs more.
    let window = setting("max_hint_window_in_ms").filter(|_| setting("hinted_handoff_enabled") == Some("true"));
    catalog.hint_window = Duration::from_millis(window.and_then(|text| text.parse().ok()).unwrap_or(0));
    catalog.scheduler = setting("auto_repair.auto_repair_scheduling_enabled") == Some("true")
        && schedules_a_repair(
            setting("auto_repair.repair_type_overrides").unwrap_or_default(),
            setting("auto_repair.global_settings.enabled") == Some("true"),
        );
    Ok(catalog)
}

/// Cassandra's scheduler runs only the types that are enabled too, and a preview repairs nothing. A node gives the
/// overrides as Java prints them, or as JSON.
fn schedules_a_repair(overrides: &str, by_default: bool) -> bool {
    ["full", "incremental"].into_iter().any(|kind| {
        let mut words =
            overrides.split(|sign: char| !sign.is_alphanumeric() && sign != '_').filter(|word| !word.is_empty());
        words.find(|word| *word == kind);
        words.find(|word| *word == "enabled");
        words.next().and_then(|word| word.parse().ok()).unwrap_or(by_default)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_scheduler_with_no_type_of_repair_enabled_does_not_count() {
        let preview = "{full=Options{enabled=null, x=1}, preview_repaired=Options{enabled=true, x=1}}";
        assert!(!schedules_a_repair("{}", false) && !schedules_a_repair(preview, false));
        assert!(schedules_a_repair(preview, true) && schedules_a_repair("{full=Options{enabled=true, x=1}}", false));
        assert!(schedules_a_repair(r#"{"incremental":{"enabled":true}}"#, false));
        assert!(!schedules_a_repair(r#"{"full":{"enabled":false},"incremental":{"enabled":false}}"#, true));
    }
}
