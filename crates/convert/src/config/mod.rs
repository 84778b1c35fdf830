//! Cassandra's and the JVM's settings, from the `config` sections that cass-operator and CassKop share.

pub(crate) mod defaults;
mod flags;
mod jvm;
mod security;
mod yaml;

use std::collections::BTreeMap;

use ringwright_api::merge;
use serde_json::{Value, json};

pub(crate) use self::yaml::read_entry;
use crate::{
    draft::{Rack, put},
    field::Field,
    note::{
        Log,
        NoteKind::{self, Check},
    },
    version::Versions,
};

/// The entries of `cassandra.yaml` that our spec takes only for the whole cluster.
const FIXED: [&str; 3] = ["num_tokens", "partitioner", "storage_compatibility_mode"];

/// The layers that have been read so far. A later one wins.
#[derive(Clone, Default)]
pub(crate) struct Config {
    pub yaml: Value,
    /// In bytes.
    pub heap: Option<u64>,
    /// JVM options by the old setting that they come from, so that a layer replaces what it sets again.
    options: BTreeMap<String, Vec<String>>,
    /// Some settings are in an object that the converter cannot see, so nothing follows from their absence.
    pub is_partial: bool,
}

impl Config {
    pub fn read(&mut self, mut config: Field<'_>, versions: &Versions) {
        for (key, field) in config.take("cassandra-yaml").entries() {
            read_entry(self, &key, field, versions);
        }
        // The section that the old version read comes last.
        let mut general = ["jvm-options", "jvm-server-options"];
        if versions.old_series().is_some_and(|(major, _)| major < 4) {
            general.reverse();
        }
        for section in general {
            jvm::read(self, "", config.take(section), versions);
        }
        for java in [8, 11, 17, 21] {
            let mut section = config.take(&format!("jvm{java}-server-options"));
            if java == versions.java() {
                jvm::read(self, "java:", section, versions);
            } else {
                let runs = versions.java();
                section.leave(
                    Check,
                    &format!("left out: the new image has Java {runs}; add what applies to spec.config.jvm.options"),
                );
            }
        }
        let mut script = config.take("cassandra-env-sh");
        jvm::read_list(self, "script:", script.take("additional-jvm-opts"), versions);
        if let Some(directory) = script.take("heap-dump-dir").text() {
            self.options.insert("heap-dump-dir".to_owned(), vec![format!("-XX:HeapDumpPath={directory}")]);
        }
        for (_, mut field) in script.entries() {
            field.leave(Check, "left out: Cassandra's start-up scripts are not run");
        }
        config.take("logback-xml").leave(Check, "left out: put a whole logback.xml in spec.config.files");
        config.take("pod-overrides").leave(Check, "left out: settings can differ by rack, but not by pod");
    }

    fn set(&mut self, key: &str, value: Value) {
        merge(&mut self.yaml, &json!({key: value}));
    }

    /// Writes out a default of the old operator's, unless the setting is there under one of its `names`.
    pub fn assume(&mut self, names: &[&str], value: Value, log: &Log, why: &str) {
        if let Some(name) =
            names.first().filter(|_| !self.is_partial && names.iter().all(|name| self.yaml[name].is_null()))
        {
            let shown = if value.is_object() { "set".to_owned() } else { value.to_string().replace('"', "") };
            log.note(NoteKind::Default, "", &format!("{name} is {shown}, {why}"));
            self.set(name, value);
        }
    }

    /// Writes out the heap that the old operator would have chosen.
    pub fn assume_heap(&mut self, bytes: u64, log: &Log, why: &str) {
        if self.heap.is_none() && !self.is_partial {
            log.note(NoteKind::Default, "", &format!("the heap is {}, {why}", quantity(bytes)));
            self.heap = Some(bytes);
        }
    }

    pub fn apply(mut self, rack: &mut Rack, log: &Log) {
        security::authentication(&mut self, rack, log);
        security::encryption(&mut self, rack, log);
        for key in FIXED {
            rack.share(&format!("config.cassandraYaml.{key}"), self.remove(key));
        }
        let mut config = Value::Null;
        put(&mut config, "cassandraYaml", self.yaml);
        put(&mut config, "jvm.heap", self.heap.map(quantity));
        put(&mut config, "jvm.options", jvm::in_order(self.options));
        rack.set("config", config);
    }

    fn remove(&mut self, key: &str) -> Value {
        self.yaml.as_object_mut().and_then(|yaml| yaml.remove(key)).unwrap_or_default()
    }
}

fn quantity(bytes: u64) -> String {
    let unit = [(30, "Gi"), (20, "Mi"), (10, "Ki")].into_iter().find(|(shift, _)| bytes.trailing_zeros() >= *shift);
    unit.map_or_else(|| bytes.to_string(), |(shift, unit)| format!("{}{unit}", bytes >> shift))
}
