//! Entries of `cassandra.yaml`.

use serde_json::json;

use super::{Config, FIXED};
use crate::{
    field::Field,
    note::NoteKind::{Check, Dropped},
    probe,
    version::Versions,
};

/// Entries that 3.11 has and 4.1 has not. Cassandra does not start with an entry that it does not know.
const REMOVED: [&str; 16] = [
    "index_interval",
    "request_scheduler",
    "request_scheduler_id",
    "request_scheduler_options",
    "rpc_listen_backlog",
    "rpc_max_threads",
    "rpc_min_threads",
    "rpc_port",
    "rpc_recv_buff_size_in_bytes",
    "rpc_send_buff_size_in_bytes",
    "rpc_server_type",
    "start_rpc",
    "streaming_socket_timeout_in_ms",
    "thrift_framed_transport_size_in_mb",
    "thrift_max_message_length_in_mb",
    "thrift_prepared_statements_cache_size_mb",
];

pub(crate) fn read_entry(config: &mut Config, key: &str, mut field: Field<'_>, versions: &Versions) {
    if !field.is_set() {
        return;
    }
    if REMOVED.contains(&key) {
        return field.leave(Dropped, &format!("Cassandra {} has no such setting", versions.new));
    }
    if key == "storage_compatibility_mode" && !versions.becomes_five() {
        return field.leave(Dropped, "Cassandra 4.1 has no such setting");
    }
    // These become fields of the spec, unless they are of a kind that it has no switch for.
    let mapped = ["authenticator", "client_encryption_options", "server_encryption_options"];
    if let Some((section, entry)) = key.split_once('.').filter(|(section, _)| mapped.contains(section)) {
        return config.set(section, json!({entry: field.any()}));
    }
    // What depends on the volumes or on TLS, and the parts of a section, are judged with the whole cluster.
    let is_judged_later =
        mapped.contains(&key) || ["hints_directory", "cdc_raw_directory", "native_transport_port_ssl"].contains(&key);
    let value = if field.peek().is_object() { json!({}) } else { field.peek().clone() };
    let entry = json!({"cassandraYaml": {key: value}});
    match probe::config_objection(&versions.new, entry).filter(|_| !is_judged_later) {
        // Without its fixed values, it would be another cluster.
        Some(objection) if FIXED.contains(&key) => field.refuse(&objection),
        Some(objection) => {
            field.leave(Check, &format!("left out: {}", objection.strip_suffix("; remove it").unwrap_or(&objection)));
        }
        None => config.set(key, field.any()),
    }
}
