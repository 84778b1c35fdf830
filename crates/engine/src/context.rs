//! What all passes of one operator share.

use std::sync::{Arc, atomic::AtomicUsize};

use kube::Client;
use ringwright_node::{BackupClient, CqlAdmin, Launchers};

use crate::{backends::Backends, cluster::PodHook, status::metrics::Metrics};

pub(crate) struct Context {
    pub client: Client,
    pub launcher_image: String,
    pub backends: Backends,
    pub admin: Arc<dyn CqlAdmin>,
    pub launchers: Arc<dyn Launchers>,
    pub backups: Arc<BackupClient>,
    pub metrics: Metrics,
    pub pod_hook: Option<Box<PodHook>>,
    pub controller_name: String,
    /// How many nodes all the controller's loops look after.
    pub nodes: AtomicUsize,
}
