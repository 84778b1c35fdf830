//! A simulated node's system tables, as far as the operator reads them.

use ringwright_planner::{
    Replication,
    observation::Peer,
    repair::{Catalog, Owner},
};
use serde_json::{Value, json};

use super::{cassandra::Node, jolokia::gossip_status};

const SETTINGS: [(&str, &str); 6] = [
    ("hinted_handoff_enabled", "true"),
    ("data_file_directories", "[/var/lib/cassandra/data]"),
    ("commitlog_directory", "/var/lib/cassandra/commitlog"),
    ("hints_directory", "/var/lib/cassandra/hints"),
    ("storage_port", "7000"),
    ("native_transport_port", "9042"),
];

fn options(replication: &Replication) -> Value {
    match replication {
        Replication::Simple(factor) => json!({"class": "SimpleStrategy", "replication_factor": factor.to_string()}),
        Replication::PerDatacenter(factors) => {
            let factors = factors.iter().map(|(datacenter, factor)| (datacenter.to_string(), factor.to_string()));
            factors.chain([("class".to_owned(), "NetworkTopologyStrategy".to_owned())]).collect()
        }
        _ => json!({"class": "LocalStrategy"}),
    }
}

pub fn rows(node: &Node, statement: &str) -> Option<Vec<Value>> {
    let authenticator = if node.asks_for_passwords() { "PasswordAuthenticator" } else { "AllowAllAuthenticator" };
    let nodes = node.cassandra.nodes();
    let (Catalog { owners, tables, hint_window, .. }, own) = (nodes.catalog(), nodes.sites.get(&node.slot)?.disk.host?);
    let schema = nodes.status(nodes.sites.get(&node.slot)?).and_then(|status| status.schema);
    let owner = |Owner { host, rack, tokens }: &Owner| {
        let address = nodes.ring.entries.get(host).map(|entry| entry.address);
        json!({
            "partitioner": "org.apache.cassandra.dht.Murmur3Partitioner", "cluster_name": "shop",
            "release_version": "5.0.9", "schema_version": schema,
            "host_id": host, "data_center": rack.datacenter, "rack": rack.name, "tokens": tokens,
            "peer": address, "broadcast_address": address,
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
    let gossiped = |peer: &Peer| {
        json!({
            "address": peer.address, "generation": 1, "heartbeat": if peer.alive { nodes.now.0 } else { 0 },
            "host_id": peer.host, "dc": peer.datacenter, "status": gossip_status(peer),
        })
    };
    let keyspace = |(name, replication)| {
        json!({
            "keyspace_name": name, "durable_writes": true, "at": 0, "replication": options(replication),
        })
    };
    Some(match statement.strip_prefix("SELECT JSON ")?.split_once(" FROM ")?.1.split(' ').next()? {
        "system.local" => owners.iter().filter(|one| one.host == own).map(owner).collect(),
        "system.peers_v2" => owners.iter().filter(|one| one.host != own).map(owner).collect(),
        "system_views.gossip_info" => nodes.view(&node.slot)?.peers.iter().map(gossiped).collect(),
        "system_auth.roles" if statement.contains("is_superuser FROM") => vec![json!({"is_superuser": true})],
        "system_auth.roles" if statement.contains("salted_hash FROM") => node.cassandra.roles().rows(),
        "system_auth.role_permissions" => node.cassandra.roles().permission_rows(),
        "system_schema.tables" | "system_views.disk_usage" => tables.collect(),
        "system_schema.keyspaces" => nodes.ring.keyspaces.iter().map(keyspace).collect(),
        "system_schema.views" | "system_schema.columns" | "system_schema.dropped_columns" | "system_schema.types" => {
            Vec::new()
        }
        "system_views.settings" => {
            let window = hint_window.as_millis().to_string();
            let all =
                SETTINGS.into_iter().chain([("max_hint_window_in_ms", &*window), ("authenticator", authenticator)]);
            all.map(|(name, value)| json!({"name": name, "value": value})).collect()
        }
        _ => return None,
    })
}
