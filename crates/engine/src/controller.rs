//! Runs one loop per cluster, so that a slow or broken one holds up no other.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::{Duration, Instant},
};

use futures::{FutureExt, StreamExt};
use kube::{
    Client, Resource, ResourceExt,
    core::DeserializeGuard,
    runtime::{WatchStreamExt, events::Recorder, watcher},
};
use ringwright_api::{CassandraCluster, DEFAULT_CONTROLLER};
use ringwright_node::{Cql, Http, LauncherClient, Launchers, Roles};
use tokio::{sync::watch, task::JoinSet};
use tracing::Instrument;

use crate::{
    Error,
    backends::Backends,
    cache::{Cache, Key, scoped},
    calls::Calls,
    objects::Objects,
    reconcile::{Pace, reconcile},
    tasks,
};

/// The client has no read time-out of its own.
const PASS_DEADLINE: Duration = Duration::from_secs(120);
/// The ring changes without any Kubernetes event, so even a settled cluster is looked at.
const IDLE_POLL: Duration = Duration::from_secs(10);
const BLOCKED_POLL: Duration = Duration::from_secs(3);
const QUICKEST_POLL: Duration = Duration::from_millis(50);
const SLOWEST_POLL: Duration = Duration::from_secs(2);

/// The operator.
pub struct Engine {
    pub(crate) client: Client,
    pub(crate) launcher_image: String,
    pub(crate) backends: Backends,
    pub(crate) roles: Arc<dyn Roles>,
    pub(crate) launchers: Arc<dyn Launchers>,
    pub(crate) recorder: Recorder,
    controller_name: String,
    namespaces: BTreeSet<String>,
}

impl Engine {
    /// An operator for all namespaces. `launcher_image` holds the launcher and the Jolokia agent.
    ///
    /// # Errors
    /// If the HTTP client for the nodes cannot be built.
    pub fn new(client: Client, launcher_image: impl Into<String>) -> Result<Self, Error> {
        let http = Http::new()?;
        Ok(Self {
            recorder: Recorder::new(client.clone(), DEFAULT_CONTROLLER.into()),
            client,
            launcher_image: launcher_image.into(),
            backends: Backends::new(http.clone()),
            roles: Arc::new(Cql::new()),
            launchers: Arc::new(LauncherClient::new(http)),
            controller_name: DEFAULT_CONTROLLER.to_owned(),
            namespaces: BTreeSet::new(),
        })
    }

    /// Serves only these namespaces. None means all.
    #[must_use]
    pub fn with_namespaces(mut self, namespaces: impl IntoIterator<Item = String>) -> Self {
        self.namespaces = namespaces.into_iter().collect();
        self
    }

    /// Handles only the resources whose `controllerName` is `name`.
    #[must_use]
    pub fn with_controller_name(mut self, name: impl Into<String>) -> Self {
        self.controller_name = name.into();
        self
    }

    /// Runs until it is dropped, which is safe at any moment.
    pub async fn run(self) {
        let engine = Arc::new(self);
        let mut scopes: Vec<_> = engine.namespaces.iter().map(|namespace| Some(namespace.as_str())).collect();
        if scopes.is_empty() {
            scopes.push(None);
        }
        let engine = &engine;
        futures::future::join_all(scopes.into_iter().map(|namespace| async move {
            let cache = Cache::default();
            futures::join!(
                cache.fill(&engine.client, namespace),
                supervise(engine, &cache, namespace),
                tasks::tell_orphans(engine, &cache)
            );
        }))
        .await;
    }
}

/// The running loops. One ends when its sender is dropped, and all are aborted when this is.
struct Loops<'a> {
    engine: &'a Arc<Engine>,
    cache: &'a Cache,
    resources: BTreeMap<Key, watch::Sender<Arc<CassandraCluster>>>,
    tasks: JoinSet<()>,
}

impl Loops<'_> {
    fn update(&mut self, resource: DeserializeGuard<CassandraCluster>) -> Key {
        let key = key_of(&resource);
        let ours = |cluster: &CassandraCluster| {
            cluster.spec.controller() == self.engine.controller_name && cluster.meta().deletion_timestamp.is_none()
        };
        let cluster =
            resource.0.inspect_err(|invalid| tracing::error!(?key, "cannot read this resource: {}", invalid.error));
        match (cluster.ok().filter(ours).map(Arc::new), self.resources.get(&key)) {
            (None, _) => drop(self.resources.remove(&key)),
            (Some(cluster), Some(running)) => drop(running.send_replace(cluster)),
            (Some(cluster), None) => {
                let (sender, receiver) = watch::channel(cluster);
                let span = tracing::info_span!("cluster", namespace = key.0, name = key.1);
                self.tasks.spawn(
                    serve(Arc::clone(self.engine), receiver, self.cache.subscribe(key.clone())).instrument(span),
                );
                self.resources.insert(key.clone(), sender);
            }
        }
        while self.tasks.try_join_next().is_some() {}
        key
    }
}

fn key_of(resource: &DeserializeGuard<CassandraCluster>) -> Key {
    (resource.namespace().unwrap_or_default(), resource.name_any())
}

async fn supervise(engine: &Arc<Engine>, cache: &Cache, namespace: Option<&str>) {
    cache.warm().await;
    // Without the guard, one resource that cannot be read would fail the list of all.
    let api = scoped::<DeserializeGuard<CassandraCluster>>(&engine.client, namespace);
    let mut events = watcher(api, watcher::Config::default()).default_backoff().boxed();
    let mut loops = Loops { engine, cache, resources: BTreeMap::new(), tasks: JoinSet::new() };
    let mut relisted = BTreeSet::new();
    while let Some(event) = events.next().await {
        match event {
            Ok(watcher::Event::Init) => relisted.clear(),
            Ok(watcher::Event::InitApply(resource)) => drop(relisted.insert(loops.update(resource))),
            Ok(watcher::Event::InitDone) => {
                loops.resources.retain(|key, _| relisted.contains(key));
                tracing::info!(namespace, clusters = loops.resources.len(), "watching");
            }
            Ok(watcher::Event::Apply(resource)) => drop(loops.update(resource)),
            Ok(watcher::Event::Delete(resource)) => drop(loops.resources.remove(&key_of(&resource))),
            Err(error) => tracing::warn!(%error, "cannot watch CassandraClusters; is the CRD installed?"),
        }
    }
}

async fn serve(
    engine: Arc<Engine>,
    mut resource: watch::Receiver<Arc<CassandraCluster>>,
    mut cached: watch::Receiver<Arc<Objects>>,
) {
    let calls = Calls::default();
    let mut last_progress = Instant::now();
    while resource.has_changed().is_ok() {
        let (cluster, objects) = (Arc::clone(&resource.borrow_and_update()), Arc::clone(&cached.borrow_and_update()));
        let pass = std::panic::AssertUnwindSafe(reconcile(&engine, &cluster, &objects, &calls)).catch_unwind();
        let pace = match tokio::time::timeout(PASS_DEADLINE, pass).await {
            Ok(Ok(pace)) => pace,
            Ok(Err(_)) | Err(_) => {
                tracing::error!("a pass panicked or ran out of time");
                Pace::Blocked
            }
        };
        drop(objects);
        let pause = match pace {
            Pace::Recorded | Pace::Wrote => {
                last_progress = Instant::now();
                if pace == Pace::Wrote {
                    // Until the cache shows the write, the next pass could only try it again and be refused.
                    let _ = tokio::time::timeout(Duration::from_millis(500), cached.changed()).await;
                }
                continue;
            }
            // Quick while something has just moved, and slow during a stream that takes hours.
            Pace::Waiting => (last_progress.elapsed() / 8).clamp(QUICKEST_POLL, SLOWEST_POLL),
            Pace::Blocked => BLOCKED_POLL,
            Pace::Idle => IDLE_POLL,
        };
        // A block can quote figures that change all the time. The echo of our own status must not start the next pass.
        let edited = async {
            while resource.changed().await.is_ok() {
                let new = resource.borrow().metadata.clone();
                if pace != Pace::Blocked || (new.uid, new.generation) != (cluster.uid(), cluster.metadata.generation) {
                    break;
                }
            }
        };
        tokio::select! {
            () = edited => {}
            Ok(()) = cached.changed() => {}
            () = calls.ended() => {}
            () = tokio::time::sleep(pause) => {}
        }
    }
}
