//! The simulator's nodes, as the servers of one cluster's pods share them.

use std::{
    collections::BTreeMap,
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicBool, AtomicU64, Ordering},
    },
    time::{Duration, SystemTime},
};

use axum::{
    body::HttpBody,
    extract::{Request, State},
    middleware::Next,
    response::Response,
};
use ringwright_planner::Slot;
use ringwright_pod::Volume;
use ringwright_sim::model::Nodes;
use tokio::sync::Notify;

use super::roles::Roles;
use super::store::Store;

pub const VOLUME_BYTES: u64 = 1 << 40;
pub const TICK: Duration = Duration::from_millis(25);

/// The revisions of Cassandra's certificates and of the door's.
pub type Revisions = (Option<String>, Option<String>);

/// What the nodes of one cluster share.
pub struct Cassandra {
    nodes: Mutex<Nodes>,
    store: Mutex<Store>,
    roles: Mutex<Roles>,
    /// Tells the kubelet that there may be something to do.
    pub(super) stirred: Notify,
    /// Passwords of the roles that can log in.
    pub logins: Mutex<BTreeMap<String, String>>,
    /// The certificates that every launcher has loaded.
    pub(super) revisions: Mutex<Revisions>,
    /// Called after a command has taken effect, and before it is answered.
    pub on_command: Box<dyn Fn() + Send + Sync>,
    /// Whether the nodes accept requests and never answer them.
    pub silent: AtomicBool,
    /// The size of all the answers over HTTP so far.
    pub bytes_sent: AtomicU64,
}

impl Cassandra {
    pub(super) fn new(on_command: impl Fn() + Send + Sync + 'static) -> Self {
        Self {
            nodes: Mutex::new(Nodes::new(SystemTime::now().into(), TICK, fastrand::u64(..))),
            store: Mutex::default(),
            roles: Mutex::default(),
            stirred: Notify::new(),
            logins: Mutex::default(),
            revisions: Mutex::default(),
            on_command: Box::new(on_command),
            silent: AtomicBool::new(false),
            bytes_sent: AtomicU64::new(0),
        }
    }

    /// The nodes as they are now. The kubelet sleeps while nothing moves, so a change has to go through [`Self::stir`].
    pub fn nodes(&self) -> MutexGuard<'_, Nodes> {
        let mut nodes = self.nodes.lock().unwrap_or_else(PoisonError::into_inner);
        nodes.now = SystemTime::now().into();
        nodes
    }

    /// To be taken before the nodes.
    pub fn roles(&self) -> MutexGuard<'_, Roles> {
        self.roles.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn store(&self) -> MutexGuard<'_, Store> {
        self.store.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn stir(&self) -> MutexGuard<'_, Nodes> {
        let nodes = self.nodes();
        self.stirred.notify_one();
        nodes
    }
}

/// One simulated node.
#[derive(Clone)]
pub struct Node {
    pub cassandra: Arc<Cassandra>,
    pub slot: Slot,
}

impl Node {
    pub(super) fn asks_for_passwords(&self) -> bool {
        let has_roles = !self.cassandra.logins.lock().unwrap_or_else(PoisonError::into_inner).is_empty();
        match self.cassandra.nodes().sites.get(&self.slot).map(|site| &site.disk.volume) {
            Some(Volume::Marked(marker)) => marker.cluster.pins.authentication,
            _ => has_roles,
        }
    }
}

/// Stands before every HTTP route of a node.
pub(super) async fn meter(State(node): State<Node>, request: Request, next: Next) -> Response {
    if node.cassandra.silent.load(Ordering::Relaxed) {
        return std::future::pending().await;
    }
    let response = next.run(request).await;
    node.cassandra.bytes_sent.fetch_add(response.body().size_hint().lower(), Ordering::Relaxed);
    response
}
