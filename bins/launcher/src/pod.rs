//! What the pod tells the launcher: its environment and its mounted files.

use std::{collections::BTreeMap, net::IpAddr, path::Path};

use anyhow::{Context, Result};
use ringwright_planner::{
    Uid,
    launch::{Roster, Ticket, mounts},
};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Map, Value};

/// What the user asked of this rack.
#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct NodeConfig {
    pub version: String,
    pub datacenter: String,
    pub rack: String,
    pub heap_bytes: Option<u64>,
    pub memory_limit_bytes: Option<u64>,
    pub jvm_options: Vec<String>,
    pub cassandra_yaml: Map<String, Value>,
    /// Further files for the configuration directory, by name.
    pub files: BTreeMap<String, String>,
    pub backend: Backend,
    pub client_tls: bool,
    pub allow_plain_clients: bool,
    pub prometheus: bool,
    pub side_containers: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
pub enum Backend {
    #[default]
    Jolokia,
    ManagementApi,
    Icarus,
}

#[derive(Debug)]
pub struct Pod {
    pub uid: Uid,
    pub name: String,
    pub address: IpAddr,
    pub has_commit_log_volume: bool,
    pub config: NodeConfig,
}

fn variable(name: &str) -> Result<String> {
    std::env::var(name).with_context(|| format!("{name} is not set"))
}

fn text(directory: &str, name: &str) -> Result<String> {
    let path = Path::new(directory).join(name);
    std::fs::read_to_string(&path).with_context(|| format!("cannot read {}", path.display()))
}

fn json<T: DeserializeOwned>(directory: &str, name: &str) -> Result<T> {
    serde_json::from_str(&text(directory, name)?).with_context(|| format!("cannot read {name}"))
}

impl Pod {
    pub fn from_environment() -> Result<Self> {
        Ok(Self {
            uid: Uid::new(variable("RINGWRIGHT_POD_UID")?),
            name: variable("RINGWRIGHT_POD_NAME")?,
            address: variable("RINGWRIGHT_POD_IP")?.parse().context("RINGWRIGHT_POD_IP is not an address")?,
            has_commit_log_volume: Path::new(mounts::COMMIT_LOG).is_dir(),
            config: json(mounts::CONFIG, "node.json")?,
        })
    }
}

pub fn roster() -> Result<Roster> {
    json(mounts::ROSTER, "roster.json")
}

pub fn seed_names() -> Result<Vec<String>> {
    Ok(text(mounts::ROSTER, "seeds")?.lines().map(str::to_owned).collect())
}

/// The file is empty until the pod has a ticket.
pub fn ticket() -> Option<Ticket> {
    json(mounts::POD, "ticket").ok()
}

pub fn management_credentials() -> Result<(String, String)> {
    Ok((text(mounts::MANAGEMENT, "username")?, text(mounts::MANAGEMENT, "password")?))
}
