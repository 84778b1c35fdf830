//! A rack's configuration, as the operator writes it and each launcher reads it.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use ringwright_vocabulary::{Backend, ExposeType, Series, Version};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// What the user asked of a rack's nodes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct NodeConfig {
    /// The version that the image has to hold.
    pub version: String,
    /// The datacenter's name in Cassandra.
    pub datacenter: String,
    /// The rack's name in Cassandra.
    pub rack: String,
    /// The heap, if the user chose it.
    pub heap_bytes: Option<u64>,
    /// The container's memory limit.
    pub memory_limit_bytes: Option<u64>,
    /// Further options for the JVM.
    pub jvm_options: Vec<String>,
    /// The user's entries of `cassandra.yaml`.
    pub cassandra_yaml: Map<String, Value>,
    /// Further files for the configuration directory, by name.
    pub files: BTreeMap<String, String>,
    /// How the operator manages the node.
    pub backend: Backend,
    /// Whether the spec asks clients for TLS.
    pub client_tls: bool,
    /// Whether they may do without all the same.
    pub allow_plain_clients: bool,
    /// Whether metrics are served.
    pub prometheus: bool,
    /// Whether the pod has containers that may outlive Cassandra's.
    pub side_containers: bool,
    /// Whether the commit log is kept for the `backup` container.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub ships_log: bool,
    /// How clients outside Kubernetes reach the node.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expose: Option<ExposeType>,
}

/// The directories with the tables, by these entries of `cassandra.yaml`.
pub fn data_directories(yaml: &Map<String, Value>) -> Vec<PathBuf> {
    let stated = yaml.get("data_file_directories").and_then(|all| Vec::deserialize(all).ok());
    stated.filter(|all| !all.is_empty()).unwrap_or_else(|| vec![Path::new(crate::mounts::DATA).join("data")])
}

impl NodeConfig {
    /// Its key in the ConfigMap, and its file in [`mounts::CONFIG`](crate::mounts::CONFIG).
    pub const FILE: &str = "node.json";

    /// The release series of [`Self::version`].
    pub fn series(&self) -> Option<Series> {
        self.version.parse().ok().map(|version: Version| version.series)
    }
}
