//! Keeps the volume's record of addresses, and asks the other members' launchers for a new one.

use std::{
    collections::BTreeSet,
    io::{self, ErrorKind},
    path::{Path, PathBuf},
    sync::{Arc, Mutex, PoisonError},
};

use anyhow::Result;
use futures::StreamExt;
use ringwright_node::{Http, LauncherClient, Target};
use ringwright_pod::{Addresses, Notice, Roster};
use ringwright_vocabulary::HostId;

use crate::{
    keystore::Keystore,
    pod::{self, Pod},
    seeds, volume,
};

const FILE: &str = "ringwright-addresses.json";
const CONCURRENT_NOTICES: usize = 32;

/// The record is read afresh each time, since someone may restore the volume while the launcher waits.
#[derive(Clone)]
pub struct Record(Arc<Mutex<PathBuf>>);

impl Record {
    pub fn on(root: &Path) -> Self {
        Self(Arc::new(Mutex::new(root.to_owned())))
    }

    pub fn read(&self) -> io::Result<Addresses> {
        self.edit(|addresses| addresses.clone())
    }

    /// Returns once the change would survive a power cut.
    pub fn edit<T>(&self, change: impl FnOnce(&mut Addresses) -> T) -> io::Result<T> {
        let root = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let before: Addresses = match std::fs::read(root.join(FILE)) {
            Err(error) if error.kind() == ErrorKind::NotFound => Addresses::default(),
            bytes => serde_json::from_slice(&bytes?)?,
        };
        let mut after = before.clone();
        let outcome = change(&mut after);
        if after != before {
            volume::store(&root, FILE, &after)?;
        }
        Ok(outcome)
    }
}

/// Sends `notice` to the members that are not among `agreed` yet, and returns whether all now are.
pub async fn others_agree(pod: &Pod, roster: &Roster, notice: &Notice, agreed: &mut BTreeSet<HostId>) -> Result<bool> {
    // A roster that does not name this member is too old or too new to go by.
    if roster.members.iter().all(|(host, _)| *host != notice.host) {
        return Ok(false);
    }
    agreed.insert(notice.host);
    let (tls, launchers) = (Keystore::door().tls(&pod.domain)?, &LauncherClient::new(Http::new()?));
    // Each is looked up by itself, since musl gives at most 48 addresses for a name.
    let due = pod::member_names()?.into_iter().filter(|(host, _)| !agreed.contains(host));
    let answers = futures::stream::iter(due).map(async |(_, name)| {
        let addresses = tokio::task::spawn_blocking(move || seeds::resolve(&name)).await.ok()?;
        let address = addresses.into_iter().find(|address| seeds::is_peer(pod.address, *address))?;
        launchers.notify(&Target::new(address).with_door(tls.clone()), notice).await.ok()
    });
    let answers: Vec<_> = answers.buffer_unordered(CONCURRENT_NOTICES).collect().await;
    agreed.extend(answers.into_iter().flatten());
    Ok(roster.members.iter().all(|(host, _)| agreed.contains(host)))
}
