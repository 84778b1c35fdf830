//! A real Kubernetes control plane on loopback, with no kubelet or scheduler. It needs no root.

mod backups;
pub(crate) mod cassandra;
mod catalog;
mod cql;
pub(crate) mod inherited;
mod jolokia;
pub(crate) mod kubelet;
mod launcher;
mod management_api;
pub(crate) mod operator;
pub(crate) mod peer;
pub mod proxy;
mod read;
mod roles;
mod store;
mod trials;
mod writes;

use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};

use anyhow::Result;
use kube::Client;

use crate::command::Daemons;
use crate::control_plane::{self, Options};

/// etcd, an API server and the few controllers the operator relies on. Dropping it kills them.
///
/// The garbage collector looks for new kinds every 30 seconds, so it can take that long
/// to act on an owner whose definition was just installed.
pub struct ControlPlane {
    client: Client,
    kubeconfig: PathBuf,
    _daemons: Daemons,
}

impl ControlPlane {
    /// Starts on free ports, keeping data in `dir`, which should be new or empty, and logs in `dir/log`.
    pub async fn start(dir: &Path) -> Result<Self> {
        let dir = std::path::absolute(dir)?;
        let options = Options {
            dir: &dir,
            address: Ipv4Addr::LOCALHOST,
            api_server_flags: &[
                // A Service cannot point at a loopback address.
                "--endpoint-reconciler-type=none",
                // The proxy reads old revisions.
                "--etcd-compaction-interval=0",
            ],
            controller_flags: &[
                "--controllers=statefulset,disruption,garbagecollector,pvc-protection,serviceaccount,namespace",
            ],
        };
        let mut daemons = Daemons::default();
        let client = control_plane::start(options, &mut daemons).await?;
        Ok(Self { client, kubeconfig: control_plane::kubeconfig(&dir), _daemons: daemons })
    }

    /// An administrator's client.
    pub fn client(&self) -> Client {
        self.client.clone()
    }

    /// An administrator's kubeconfig.
    pub fn kubeconfig(&self) -> &Path {
        &self.kubeconfig
    }
}
