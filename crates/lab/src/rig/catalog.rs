//! A simulated node's system tables, as far as repair and backups read them.

use ringwright_planner::repair::{Catalog, Owner};
use serde_json::{Value, json};

use super::cassandra::Node;

pub fn rows(node: &Node, statement: &str) -> Option<Vec<Value>> {
    let nodes = node.cassandra.nodes();
    let (Catalog { owners, tables, hint_window, .. }, own) = (nodes.catalog(), nodes.sites.get(&node.slot)?.disk.host?);
    let owner = |Owner { host, rack, tokens }: &Owner| {
        json!({
            "partitioner": "org.apache.cassandra.dht.Murmur3Partitioner",
            "host_id": host, "data_center": rack.datacenter, "rack": rack.name, "tokens": tokens,
        })
    };
    let tables = tables.iter().flat_map(|(keyspace, tables)| {
        tables.iter().map(move |table| {
            json!({
                "id": "ab-cd", "keyspace_name": keyspace, "table_name": table.name, "gc_grace_seconds": table.grace,
                "compaction": {"class": "SizeTieredCompactionStrategy"}, "mebibytes": table.bytes >> 20,
            })
        })
    });
    let setting = |(name, value): (&str, String)| json!({"name": name, "value": value});
    Some(match statement.strip_prefix("SELECT JSON ")?.split_once(" FROM ")?.1.split(' ').next()? {
        "system.local" => owners.iter().filter(|one| one.host == own).map(owner).collect(),
        "system.peers_v2" => owners.iter().filter(|one| one.host != own).map(owner).collect(),
        "system_schema.tables" | "system_views.disk_usage" => tables.collect(),
        "system_schema.keyspaces" => {
            nodes.ring.keyspaces.keys().map(|name| json!({"keyspace_name": name, "durable_writes": true})).collect()
        }
        "system_schema.views" | "system_schema.columns" | "system_schema.dropped_columns" | "system_schema.types" => {
            Vec::new()
        }
        "system_views.settings" => {
            let window = hint_window.as_millis().to_string();
            [("hinted_handoff_enabled", "true".to_owned()), ("max_hint_window_in_ms", window)].map(setting).into()
        }
        _ => return None,
    })
}
