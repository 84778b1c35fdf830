//! The engine, and the two ways to run it.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, atomic::AtomicUsize},
    time::Duration,
};

use k8s_openapi::{NamespaceResourceScope, api::core::v1::PodTemplateSpec};
use kube::{Client, Resource, ResourceExt, api::ApiResource};
use parking_lot::Mutex;
use prometheus_client::registry::Registry;
use ringwright_api::{
    CassandraCluster, CassandraClusterSpec, CassandraClusterStatus, CassandraTask, CassandraTaskStatus,
    DEFAULT_CONTROLLER,
};
use ringwright_node::{BackupClient, Http, LauncherClient, NodeClient, cql::Cql};
use ringwright_planner::RackId;

use crate::{
    Error,
    backends::Backends,
    cluster::Cluster,
    context::Context,
    controller,
    memory::Memory,
    objects::{Key, Kube},
    pace::{IDLE_POLL, Pace},
    reconcile::{Passed, reconcile},
    status::metrics::Metrics,
};

/// The operator.
pub struct Engine {
    context: Context,
    namespaces: BTreeSet<String>,
    /// For each resource that [`Self::reconcile`] was given, its UID and what its passes share.
    memories: Mutex<BTreeMap<Key, (String, Arc<Memory>)>>,
}

/// What [`Engine::reconcile`] leaves to its caller.
#[derive(Clone, Debug)]
#[non_exhaustive]
#[must_use]
pub struct Reconciled {
    /// The status to store and to pass in next time, if it has changed.
    pub status: Option<CassandraClusterStatus>,
    /// The same for each task that was given, by its name.
    pub tasks: BTreeMap<String, CassandraTaskStatus>,
    /// When to make the next pass, unless an edit comes first.
    pub requeue_after: Duration,
}

impl Engine {
    /// An operator for all namespaces. `launcher_image` holds the launcher and the Jolokia agent.
    ///
    /// # Errors
    /// If the HTTP client for the nodes cannot be built.
    pub fn new(client: Client, launcher_image: impl Into<String>) -> Result<Self, Error> {
        let http = Http::new()?;
        let context = Context {
            client,
            launcher_image: launcher_image.into(),
            backends: Backends::direct(&http),
            admin: Arc::new(Cql::new()),
            backups: Arc::new(BackupClient::new(http.clone())),
            launchers: Arc::new(LauncherClient::new(http)),
            metrics: Metrics::new(),
            pod_hook: None,
            controller_name: DEFAULT_CONTROLLER.to_owned(),
            nodes: AtomicUsize::new(0),
        };
        Ok(Self { context, namespaces: BTreeSet::new(), memories: Mutex::default() })
    }

    /// Has [`Self::run`] serve only these namespaces. None means all.
    #[must_use]
    pub fn with_namespaces(mut self, namespaces: impl IntoIterator<Item = String>) -> Self {
        self.namespaces = namespaces.into_iter().collect();
        self
    }

    /// Has [`Self::run`] handle only the resources whose `controllerName` is `name`.
    #[must_use]
    pub fn with_controller_name(mut self, name: impl Into<String>) -> Self {
        self.context.controller_name = name.into();
        self
    }

    /// Adds the engine's metrics to `registry`. Their names start with `ringwright_`.
    #[must_use]
    pub fn with_metrics(self, registry: &mut Registry) -> Self {
        self.context.metrics.register(registry);
        self
    }

    /// Reads and commands every node through `nodes`, whichever backend its pod was made for.
    #[must_use]
    pub fn with_node_client(mut self, nodes: impl NodeClient + 'static) -> Self {
        self.context.backends = Backends::only(Arc::new(nodes));
        self
    }

    /// Adjusts the pods of each rack.
    ///
    /// At every pass, `hook` fills in an empty template, which is merged over the rack's `podTemplate` and checked by
    /// the same rules. Whenever it gives something else than before, the rack's pods are restarted as for an edit. So
    /// it must not depend on the time or on chance.
    #[must_use]
    pub fn with_pod_hook(
        mut self,
        hook: impl Fn(&CassandraCluster, &RackId, &mut PodTemplateSpec) + Send + Sync + 'static,
    ) -> Self {
        self.context.pod_hook = Some(Box::new(hook));
        self
    }

    /// Serves `CassandraCluster`s, tasks, schedules, keyspaces and roles until it is dropped, which is safe at any moment.
    pub async fn run(self) {
        let context = Arc::new(self.context);
        let mut scopes: Vec<_> = self.namespaces.iter().map(|namespace| Some(namespace.as_str())).collect();
        if scopes.is_empty() {
            scopes.push(None);
        }
        futures::future::join_all(scopes.into_iter().map(|namespace| controller::run(&context, namespace))).await;
    }

    /// Makes one pass over the cluster that `resource`, of your own kind, stands for. Ringwright's CRDs are not needed.
    ///
    /// The cluster has the resource's name and namespace, and the resource owns its objects. `spec` should follow from
    /// the resource alone, since only its generation protects against a stale read. `status` is the last one that a
    /// pass returned. [`Self::reconcile_with_tasks`] runs tasks too.
    ///
    /// # Errors
    /// If the API server cannot be reached, or `resource` was not read from it. A refused change is no error, and is
    /// in the status.
    pub async fn reconcile<K>(
        &self,
        resource: &K,
        spec: CassandraClusterSpec,
        status: Option<CassandraClusterStatus>,
    ) -> Result<Reconciled, Error>
    where
        K: Resource<DynamicType = (), Scope = NamespaceResourceScope>,
    {
        self.reconcile_with_tasks(resource, spec, status, Vec::new()).await
    }

    /// Like [`Self::reconcile`], and also runs `tasks`, in the order of their names.
    ///
    /// They need not exist in Kubernetes, and should follow from the resource as `spec` does. A task is known by its
    /// UID, or else by its name and spec, and runs once; to repeat one, give it another name. Leaving one out cancels it.
    ///
    /// # Errors
    /// As for [`Self::reconcile`].
    pub async fn reconcile_with_tasks<K>(
        &self,
        resource: &K,
        spec: CassandraClusterSpec,
        status: Option<CassandraClusterStatus>,
        tasks: Vec<CassandraTask>,
    ) -> Result<Reconciled, Error>
    where
        K: Resource<DynamicType = (), Scope = NamespaceResourceScope>,
    {
        let metadata = resource.meta().clone();
        let (Some(uid), Some(namespace), Some(generation)) = (resource.uid(), &metadata.namespace, metadata.generation)
        else {
            let message = "the resource has no UID, namespace or generation; pass it as the API server gave it";
            return Err(Error::Internal(message.to_owned()));
        };
        if metadata.deletion_timestamp.is_some() {
            self.forget(namespace, &resource.name_any());
            return Ok(Reconciled { status: None, tasks: BTreeMap::new(), requeue_after: IDLE_POLL });
        }
        let cluster = CassandraCluster { metadata, spec, status: status.clone() };
        let cluster = Cluster { cluster, foreign: Some(ApiResource::erase::<K>(&())) };
        let memory = self.memory(cluster.key(), uid);

        // A block can quote figures that change all the time, and the caller's write of them calls this again.
        if let Some(rest) = memory.rest(generation) {
            return Ok(Reconciled { status: None, tasks: BTreeMap::new(), requeue_after: rest });
        }
        let kube = Kube::new(self.context.client.clone(), cluster.names());
        let (mut objects, policies) = futures::try_join!(kube.objects(), kube.list())?;
        objects.policies = policies;
        objects.tasks = tasks.into_iter().map(|task| (task.name_any(), Arc::new(task))).collect();
        let Passed { ended, tasks, .. } = reconcile(&self.context, cluster, &objects, &memory).await?;
        if ended.pace == Pace::Blocked {
            memory.note_block(generation);
        }
        let status = ended.status.filter(|new| Some(new) != status.as_ref());
        Ok(Reconciled { status, tasks, requeue_after: memory.pause(ended.pace, IDLE_POLL) })
    }

    fn memory(&self, key: Key, uid: String) -> Arc<Memory> {
        let mut memories = self.memories.lock();
        let kept = memories.remove(&key).filter(|(known, _)| *known == uid);
        Arc::clone(&memories.entry(key).or_insert(kept.unwrap_or_else(|| (uid, Arc::new(Memory::new())))).1)
    }

    /// Drops the metrics of a resource that [`Self::reconcile`] was given, and stops waiting for its node calls.
    /// Call it once the resource has gone. Nothing is lost if it comes back.
    pub fn forget(&self, namespace: &str, name: &str) {
        let key = (namespace.to_owned(), name.to_owned());
        self.memories.lock().remove(&key);
        self.context.metrics.forget(&key);
    }
}
