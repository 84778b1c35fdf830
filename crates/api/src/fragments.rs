//! Folds the ConfigMaps that a spec refers to into that spec, so that one set of rules and one revision cover both.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use crate::{CassandraCluster, Config, Overrides, merge, names::is_object_name, problem::excerpt, yaml};

/// The data of ConfigMaps, by their names.
pub type Fragments = BTreeMap<String, BTreeMap<String, String>>;

impl CassandraCluster {
    fn configs(&mut self) -> impl Iterator<Item = &mut Config> {
        let below = self.spec.datacenters.iter_mut().flat_map(|datacenter| {
            let racks = datacenter.racks.iter_mut().flatten().map(|rack| &mut rack.overrides);
            racks.chain([&mut datacenter.overrides])
        });
        below.chain([&mut self.spec.defaults]).filter_map(|Overrides { config, .. }| config.as_mut())
    }

    /// The ConfigMaps that the spec refers to. A name that no object can have is left to validation.
    pub fn config_map_names(&self) -> BTreeSet<String> {
        let names = self.clone().configs().filter_map(|config| config.config_map_name.take()).collect::<Vec<_>>();
        names.into_iter().filter(|name| is_object_name(name)).collect()
    }

    /// This resource with the contents of its ConfigMaps in place of their names.
    ///
    /// # Errors
    /// Which ConfigMap is missing or cannot be read, for people.
    pub fn with_fragments(&self, fragments: &Fragments) -> Result<Self, String> {
        let mut cluster = self.clone();
        for config in cluster.configs() {
            let Some(name) = config.config_map_name.take_if(|name| is_object_name(name)) else { continue };
            let missing = || format!("ConfigMap {name} does not exist; create it, or remove config.configMapName");
            for (key, text) in fragments.get(&name).ok_or_else(missing)?.iter().rev() {
                put_beneath(config, key, text).map_err(|problem| format!("ConfigMap {name}: {key}: {problem}"))?;
            }
        }
        Ok(cluster)
    }
}

fn put_beneath(config: &mut Config, key: &str, text: &str) -> Result<(), String> {
    let decoded = || yaml::decode(text.as_bytes()).ok_or("this is not UTF-8 text; save it as UTF-8");
    match key.rsplit_once('.').map(|(_, extension)| extension) {
        Some("yaml" | "yml") => {
            let documents = yaml::parse(&decoded()?).map_err(|error| {
                let cause = yaml::cause(&error);
                format!("cannot read this as YAML: {}", excerpt(&cause))
            })?;
            for document in documents.iter().rev() {
                let mut entries = match document.to_json() {
                    Value::Null => continue,
                    entries @ Value::Object(_) => entries,
                    _ => return Err("this must be a map of cassandra.yaml entries".to_owned()),
                };
                merge(&mut entries, &json!(config.cassandra_yaml));
                config.cassandra_yaml = entries.as_object().cloned();
            }
        }
        Some("options") => {
            let text = decoded()?;
            let lines = text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'));
            // Cassandra's own files write `--add-opens X` on one line.
            let joined = |line: &str| if line.starts_with("--") { line.replacen(' ', "=", 1) } else { line.to_owned() };
            config.jvm.get_or_insert_default().options.get_or_insert_default().splice(0..0, lines.map(joined));
        }
        _ => drop(config.files.get_or_insert_default().entry(key.to_owned()).or_insert_with(|| text.to_owned())),
    }
    Ok(())
}
