//! What the pod tells the launcher: its environment and its mounted files.

use std::{net::IpAddr, path::Path};

use anyhow::{Context, Result};
use base64::{Engine as _, engine::general_purpose::URL_SAFE_NO_PAD};
use ringwright_pod::{FIRST_ROLE, FirstRole, Home, NodeConfig, Roster, Ticket, mounts};
use ringwright_vocabulary::{HostId, Uid};
use serde::de::DeserializeOwned;
use serde_json::Value;

#[derive(Debug)]
pub struct Pod {
    pub uid: Uid,
    pub name: String,
    pub address: IpAddr,
    pub home: Home,
    /// The DNS name of all the cluster's pods, and the name in the certificate of each one's door.
    pub domain: String,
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
        let home = home(&text(mounts::ACCOUNT, "token")?, variable("RINGWRIGHT_CLUSTER")?)?;
        Ok(Self {
            domain: format!("{}.{}.svc", variable("RINGWRIGHT_SERVICE")?, home.namespace),
            home,
            uid: Uid::new(variable("RINGWRIGHT_POD_UID")?),
            name: variable("RINGWRIGHT_POD_NAME")?,
            address: variable("RINGWRIGHT_POD_IP")?.parse().context("RINGWRIGHT_POD_IP is not an address")?,
            has_commit_log_volume: Path::new(mounts::COMMIT_LOG).is_dir(),
            config: json(mounts::CONFIG, NodeConfig::FILE)?,
        })
    }
}

/// The kubelet has put the token there, so its signature would prove nothing more.
fn home(token: &str, cluster: String) -> Result<Home> {
    let read = || {
        let claims: Value = serde_json::from_slice(&URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?).ok()?).ok()?;
        let place = &claims["kubernetes.io"];
        let (namespace, account) = (place["namespace"].as_str()?, place["serviceaccount"]["uid"].as_str()?);
        Some(Home { namespace: namespace.into(), cluster: cluster.into(), account: Uid::new(account) })
    };
    read().context("the pod's token names no service account")
}

pub fn first_role() -> Option<FirstRole> {
    json(mounts::LOGINS, FIRST_ROLE).ok()
}

pub fn roster() -> Result<Roster> {
    json(mounts::ROSTER, Roster::FILE)
}

pub fn seed_names() -> Result<Vec<String>> {
    Ok(text(mounts::ROSTER, Roster::SEEDS_FILE)?.lines().map(str::to_owned).collect())
}

/// Each member's host ID, and its pod's DNS name.
pub fn member_names() -> Result<Vec<(HostId, String)>> {
    let member = |line: &str| line.split_once(' ').and_then(|(host, name)| Some((host.parse().ok()?, name.to_owned())));
    text(mounts::ROSTER, Roster::MEMBERS_FILE)?
        .lines()
        .map(|line| member(line).context("the roster's members cannot be read"))
        .collect()
}

/// The file is empty until the pod has a ticket.
pub fn ticket() -> Option<Ticket> {
    json(mounts::POD, "ticket").ok()
}

pub fn management_credentials() -> Result<(String, String)> {
    Ok((text(mounts::MANAGEMENT, "username")?, text(mounts::MANAGEMENT, "password")?))
}

#[cfg(test)]
impl Pod {
    pub fn with(config: NodeConfig) -> Self {
        let (uid, name, domain) = (Uid::new("p"), "p".into(), "shop-nodes.prod.svc".into());
        let address = std::net::Ipv6Addr::new(0xfd00, 0, 0, 0, 0, 0, 0, 7).into();
        Self { uid, name, address, home: Home::default(), domain, has_commit_log_volume: true, config }
    }
}
