//! What stands in for a launcher's door, and for the Secrets that are mounted into its pod.

use std::{net::IpAddr, sync::PoisonError};

use anyhow::{Context, Result, anyhow};
use axum::{
    Json, Router,
    extract::State,
    http::StatusCode,
    routing::{get, post},
};
use k8s_openapi::api::core::v1::Secret;
use kube::{ResourceExt, runtime::reflector::Store};
use ringwright_api::names::Names;
use ringwright_pod::{CQL_PORT, CQL_PROTOCOL, FIRST_ROLE, LauncherState, PORT, STATE_PATH, backup};
use ringwright_server::{Door, Keys, serve};
use serde_json::Value;
use tokio::{net::TcpListener, task::JoinSet};

use super::{
    backups,
    cassandra::{Cassandra, Node, meter},
    cql, jolokia,
};

pub struct Mounts {
    pub names: Names,
    pub secrets: Store<Secret>,
}

impl Mounts {
    fn entry(&self, secret: &str, key: &str) -> Option<String> {
        let secret = self.secrets.find(|one| one.name_any() == secret)?;
        String::from_utf8(secret.data.as_ref()?.get(key)?.0.clone()).ok()
    }

    /// Whether a launcher would have what it waits for.
    pub fn have_arrived(&self) -> bool {
        self.entry(&self.names.management_keystore_secret(), "revision").is_some()
    }

    /// Gives each of `doors` the present certificates, if they are new.
    pub fn refresh<'a>(&self, cassandra: &Cassandra, mut doors: impl Iterator<Item = &'a Door>) -> Result<()> {
        let revision = |secret: String| self.entry(&secret, "revision");
        let present = (revision(self.names.keystore_secret()), revision(self.names.management_keystore_secret()));
        let mut loaded = cassandra.revisions.lock().unwrap_or_else(PoisonError::into_inner);
        if present.1.is_some() && *loaded != present {
            doors.try_for_each(|door| self.keys().map(|keys| door.set_keys(keys)))?;
            *loaded = present;
        }
        // The founder's role has the hash of the last of these.
        let (secret, mut logins) =
            (self.names.logins_secret(), cassandra.logins.lock().unwrap_or_else(PoisonError::into_inner));
        if let Some(history) = self.entry(&secret, FIRST_ROLE).and(self.entry(&secret, "logins.json"))
            && logins.is_empty()
        {
            let history: Value = serde_json::from_str(&history)?;
            let last = history["logins"].as_array().and_then(|all| all.last()).context("there is no login")?;
            let text = |field: &str| last[field].as_str().unwrap_or_default().to_owned();
            logins.insert(text("username"), text("password"));
        }
        Ok(())
    }

    fn keys(&self) -> Result<Keys> {
        let secret = self.names.management_keystore_secret();
        let entry = |key| self.entry(&secret, key).with_context(|| format!("Secret {secret} has no {key}"));
        Keys::from_pem(&entry("ca.crt")?, &entry("tls.crt")?, &entry("tls.key")?).map_err(|error| anyhow!(error))
    }

    /// Opens the door of `node`, and the CQL port behind it.
    pub async fn open(&self, node: Node, address: IpAddr, servers: &mut JoinSet<()>) -> Result<Door> {
        servers.spawn(cql::serve(TcpListener::bind((address, CQL_PORT)).await?, node.clone()));
        let metered = axum::middleware::from_fn_with_state(node.clone(), meter);
        let routes = jolokia::routes()
            .route(STATE_PATH, get(state))
            .route(backup::PATH, post(backups::obey))
            .layer(metered)
            .with_state(node);
        let door = Door::new(routes, CQL_PROTOCOL, (address, CQL_PORT).into());
        door.set_keys(self.keys()?);
        let server = serve(TcpListener::bind((address, PORT)).await?, Router::new(), Some(door.clone()));
        servers.spawn(async move { match server.await {} });
        Ok(door)
    }
}

async fn state(State(node): State<Node>) -> Result<Json<LauncherState>, StatusCode> {
    let revisions = node.cassandra.revisions.lock().unwrap_or_else(PoisonError::into_inner).clone();
    let nodes = node.cassandra.nodes();
    let state = nodes.sites.get(&node.slot).and_then(|site| nodes.launcher_state(site));
    let mut state = state.ok_or(StatusCode::SERVICE_UNAVAILABLE)?;
    (state.keystore, state.management_keystore) = revisions;
    Ok(Json(state))
}
