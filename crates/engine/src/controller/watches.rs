//! Watches the objects that carry our label or name a cluster, and files them by cluster.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use futures::{StreamExt, future::BoxFuture};
use k8s_openapi::api::{
    apps::v1::StatefulSet,
    core::v1::{ConfigMap, Service},
    networking::v1::NetworkPolicy,
    policy::v1::PodDisruptionBudget,
};
use kube::{
    Api, Client, ResourceExt,
    core::DeserializeGuard,
    runtime::{WatchStreamExt, watcher},
};
use parking_lot::Mutex;
use ringwright_api::{CassandraKeyspace, CassandraRole, CassandraSchedule, CassandraTask, names};
use tokio::sync::watch;

use crate::{
    controller::{cache::Texts, trim},
    ledger,
    objects::{Key, Object},
};

const KINDS: usize = 11;
/// A page is held whole, as text and as objects.
const PAGE_SIZE: u32 = 50;

/// How the objects of one kind are filed.
struct Kind<K> {
    /// A kind that users create says in its spec which cluster it is for. Any other has our label.
    cluster: Option<fn(&K) -> &String>,
    trim: fn(&mut K),
}

impl<K: Object> Kind<K> {
    const LABELLED: Self = Self { cluster: None, trim: |_| {} };

    /// The object as it is kept, and its cluster.
    fn read(&self, guard: DeserializeGuard<K>) -> Option<(Key, K)> {
        let kind = K::kind(&());
        let mut object =
            guard.0.inspect_err(|invalid| tracing::error!("cannot read a {kind}: {}", invalid.error)).ok()?;
        // Every pass reads the ledger afresh, and its own writes need not wake it.
        if object.labels().contains_key(ledger::LABEL) {
            return None;
        }
        let cluster = self.cluster.map_or_else(|| object.labels().get(names::CLUSTER), |named| Some(named(&object)))?;
        let key = (object.namespace().unwrap_or_default(), cluster.clone());
        object.meta_mut().managed_fields = None;
        (self.trim)(&mut object);
        Some((key, object))
    }
}

pub(crate) fn watch_config() -> watcher::Config {
    watcher::Config::default().page_size(PAGE_SIZE)
}

pub(crate) fn scoped<K>(client: &Client, namespace: Option<&str>) -> Api<K>
where
    K: kube::Resource<DynamicType = (), Scope = k8s_openapi::NamespaceResourceScope>,
{
    namespace.map_or_else(|| Api::all(client.clone()), |namespace| Api::namespaced(client.clone(), namespace))
}

#[derive(Default)]
pub(crate) struct Cache {
    clusters: Mutex<BTreeMap<Key, watch::Sender<Arc<Texts>>>>,
    /// How many kinds have been listed once.
    listed: watch::Sender<usize>,
}

impl Cache {
    /// The objects of one cluster, now and whenever they change.
    pub fn subscribe(&self, key: Key) -> watch::Receiver<Arc<Texts>> {
        self.clusters.lock().entry(key).or_default().subscribe()
    }

    /// Returns once every kind has been listed. Before that, everything would look absent.
    pub async fn warm(&self) {
        // The sender lives in `self`, so the wait cannot fail.
        let _ = self.listed.subscribe().wait_for(|listed| *listed == KINDS).await;
    }

    pub async fn fill(&self, client: &Client, namespace: Option<&str>) {
        let scope = (client, namespace);
        let watches: [BoxFuture<'_, ()>; KINDS] = [
            Box::pin(self.follow(scope, Kind::<StatefulSet>::LABELLED)),
            Box::pin(self.follow(scope, Kind { trim: trim::pod, ..Kind::LABELLED })),
            Box::pin(self.follow(scope, Kind { trim: trim::claim, ..Kind::LABELLED })),
            Box::pin(self.follow(scope, Kind::<ConfigMap>::LABELLED)),
            Box::pin(self.follow(scope, Kind::<Service>::LABELLED)),
            Box::pin(self.follow(scope, Kind::<PodDisruptionBudget>::LABELLED)),
            Box::pin(self.follow(scope, Kind::<NetworkPolicy>::LABELLED)),
            Box::pin(
                self.follow(scope, Kind::<CassandraKeyspace> { cluster: Some(|it| &it.spec.cluster), trim: |_| {} }),
            ),
            Box::pin(self.follow(scope, Kind::<CassandraRole> { cluster: Some(|it| &it.spec.cluster), trim: |_| {} })),
            Box::pin(self.follow(scope, Kind::<CassandraTask> { cluster: Some(|it| &it.spec.cluster), trim: |_| {} })),
            Box::pin(
                self.follow(
                    scope,
                    Kind::<CassandraSchedule> { cluster: Some(|it| &it.spec.task.cluster), trim: |_| {} },
                ),
            ),
        ];
        futures::future::join_all(watches).await;
    }

    /// The objects of clusters that have no loop.
    pub fn unattended(&self) -> Vec<(Key, Arc<Texts>)> {
        let clusters = self.clusters.lock();
        let idle = clusters.iter().filter(|(_, sender)| sender.is_closed());
        idle.map(|(key, sender)| (key.clone(), Arc::clone(&sender.borrow()))).collect()
    }

    async fn follow<K: Object>(&self, (client, namespace): (&Client, Option<&str>), kind: Kind<K>) {
        let config = watch_config().labels(if kind.cluster.is_some() { "" } else { names::CLUSTER });
        let mut events = watcher(scoped(client, namespace), config).default_backoff().boxed();
        let mut relisted = BTreeSet::new();
        let mut first = true;
        while let Some(event) = events.next().await {
            match event {
                Ok(watcher::Event::Init) => relisted.clear(),
                Ok(watcher::Event::InitApply(object)) => {
                    if let Some((key, object)) = kind.read(object) {
                        relisted.insert((key.clone(), object.name_any()));
                        self.change(key, |texts| texts.put(&object));
                    }
                }
                Ok(watcher::Event::InitDone) => {
                    self.keep_only::<K>(&std::mem::take(&mut relisted));
                    self.listed.send_modify(|listed| *listed += usize::from(std::mem::take(&mut first)));
                }
                Ok(watcher::Event::Apply(object)) => {
                    if let Some((key, object)) = kind.read(object) {
                        self.change(key, |texts| texts.put(&object));
                    }
                }
                Ok(watcher::Event::Delete(object)) => {
                    if let Some((key, name)) = kind.read(object).map(|(key, object)| (key, object.name_any())) {
                        self.change(key, |texts| texts.remove::<K>(|other| *other == name));
                    }
                }
                Err(error) => {
                    tracing::warn!(%error, "cannot watch {}; are the CRDs and the role up to date?", K::plural(&()))
                }
            }
        }
    }

    /// Only news wakes the cluster's loop, or a broken watch, which lists everything again, would wake them all at once.
    fn change(&self, key: Key, edit: impl FnOnce(&mut Texts) -> bool) {
        let mut clusters = self.clusters.lock();
        let sender = clusters.entry(key.clone()).or_default();
        sender.send_if_modified(|texts| edit(Arc::make_mut(texts)));
        if sender.is_closed() && sender.borrow().is_empty() {
            clusters.remove(&key);
        }
    }

    /// Drops what was deleted while the watch was broken.
    fn keep_only<K: Object>(&self, listed: &BTreeSet<(Key, String)>) {
        for (key, sender) in self.clusters.lock().iter() {
            let is_gone = |name: &String| !listed.contains(&(key.clone(), name.clone()));
            sender.send_if_modified(|texts| Arc::make_mut(texts).remove::<K>(is_gone));
        }
    }
}
