//! What the tools that wrote the old `cassandra.yaml` put into it, where a client or the ring would notice its loss.

use serde_json::json;

use super::Config;
use crate::{
    note::{Log, NoteKind::Check},
    version::Versions,
};

/// cass-config-builder writes the whole file from its own definitions.
pub(crate) fn of_config_builder(config: &mut Config, versions: &Versions, log: &Log) {
    let why = "as cass-config-builder had it";
    // It writes no `num_tokens`, and Cassandra then takes one.
    config.assume(&["num_tokens"], json!(1), log, "as it was; 16 spreads a new datacenter's data more evenly");
    config.assume(&["batch_size_warn_threshold", "batch_size_warn_threshold_in_kb"], json!("64KiB"), log, why);
    config.assume(&["batch_size_fail_threshold", "batch_size_fail_threshold_in_kb"], json!("640KiB"), log, why);
    config.assume(&["materialized_views_enabled", "enable_materialized_views"], json!(true), log, why);
    config.assume(&["sasi_indexes_enabled", "enable_sasi_indexes"], json!(true), log, why);
    if versions.becomes_five() && versions.old_series().is_some_and(|(major, _)| major >= 5) {
        config.assume(&["storage_compatibility_mode"], json!("CASSANDRA_4"), log, "which is Cassandra's default");
    }
}

/// The `cassandra.yaml` that Cassandra's packages come with.
pub(crate) fn of_package(config: &mut Config, versions: &Versions, log: &Log) {
    match versions.old_series() {
        Some((major, _)) => {
            config.assume(&["num_tokens"], json!(if major < 4 { 256 } else { 16 }), log, "as the image had it")
        }
        None => log.note(Check, "", "the old num_tokens cannot be told without a version; it is now 16"),
    }
}

/// k8ssandra-client starts from `cassandra_latest.yaml` if the image has one, as 5.0 does.
pub(crate) fn of_k8ssandra_client(config: &mut Config, versions: &Versions, log: &Log) {
    of_package(config, versions, log);
    if !versions.becomes_five() || versions.old_series().is_none_or(|(major, _)| major < 5) {
        return;
    }
    let why = "as in cassandra_latest.yaml, which cass-operator starts from";
    config.assume(&["storage_compatibility_mode"], json!("NONE"), log, why);
    // No other mode allows this format.
    if config.yaml["storage_compatibility_mode"] == "NONE" {
        config.assume(&["sstable"], json!({"selected_format": "bti"}), log, why);
    }
    // Tables can refer to these by name.
    let memtables = json!({
        "skiplist": {"class_name": "SkipListMemtable"},
        "trie": {"class_name": "TrieMemtable"},
        "default": {"inherits": "trie"},
    });
    config.assume(&["memtable"], json!({"configurations": memtables}), log, why);
    // A node does not start without this once it has files that were named so.
    config.assume(&["uuid_sstable_identifiers_enabled"], json!(true), log, why);
    config.assume(&["default_secondary_index"], json!("sai"), log, why);
    let rest = "the rest of cassandra_latest.yaml, such as default_compaction, gives way to Cassandra's own defaults";
    log.note(Check, "", rest);
}
