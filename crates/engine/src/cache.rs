//! Watches the objects that carry our label or name a cluster, and files them by cluster.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, Mutex, PoisonError},
};

use futures::{StreamExt, future::BoxFuture};
use kube::{
    Api, Client, ResourceExt,
    core::DeserializeGuard,
    runtime::{WatchStreamExt, watcher},
};
use ringwright_api::names;
use tokio::sync::watch;

use crate::{
    objects::{ByName, Object, Objects},
    store, trim,
};

/// A cluster's namespace and name.
pub(crate) type Key = (String, String);
type Shelf<K> = fn(&mut Objects) -> &mut ByName<K>;

const KINDS: usize = 9;
/// A page is held whole, as text and as objects, and the allocator keeps that memory.
const PAGE_SIZE: u32 = 50;

/// How the objects of one kind are filed.
struct Kind<K> {
    shelf: Shelf<K>,
    /// A kind that users create says in its spec which cluster it is for. Any other has our label.
    cluster: Option<fn(&K) -> &String>,
    trim: fn(&mut K),
}

impl<K: Object> Kind<K> {
    fn labelled(shelf: Shelf<K>) -> Self {
        Self { shelf, cluster: None, trim: |_| {} }
    }

    fn naming(shelf: Shelf<K>, cluster: fn(&K) -> &String) -> Self {
        Self { cluster: Some(cluster), ..Self::labelled(shelf) }
    }

    /// The object as it is kept, and its cluster.
    fn read(&self, guard: DeserializeGuard<K>) -> Option<(Key, K)> {
        let kind = K::kind(&());
        let mut object =
            guard.0.inspect_err(|invalid| tracing::error!("cannot read a {kind}: {}", invalid.error)).ok()?;
        // Every pass reads the ledger afresh, and its own writes need not wake it.
        if object.labels().contains_key(store::LABEL) {
            return None;
        }
        let cluster = self.cluster.map_or_else(|| object.labels().get(names::CLUSTER), |named| Some(named(&object)))?;
        let key = (object.namespace().unwrap_or_default(), cluster.clone());
        object.meta_mut().managed_fields = None;
        (self.trim)(&mut object);
        // A parsed list has room for at least four items, which take kilobytes each. A copy has no spare room.
        Some((key, object.clone()))
    }
}

/// A broken watch lists everything again, which should not wake every cluster at once.
pub(crate) fn is_same_version<K: Object>(known: &K, listed: &K) -> bool {
    let (known, listed) = (known.meta(), listed.meta());
    (&known.uid, &known.resource_version) == (&listed.uid, &listed.resource_version)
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
    clusters: Mutex<BTreeMap<Key, watch::Sender<Arc<Objects>>>>,
    /// How many kinds have been listed once.
    listed: watch::Sender<usize>,
}

impl Cache {
    /// The objects of one cluster, now and whenever they change.
    pub fn subscribe(&self, key: Key) -> watch::Receiver<Arc<Objects>> {
        self.clusters.lock().unwrap_or_else(PoisonError::into_inner).entry(key).or_default().subscribe()
    }

    /// Returns once every kind has been listed. Before that, everything would look absent.
    pub async fn warm(&self) {
        // The sender lives in `self`, so the wait cannot fail.
        let _ = self.listed.subscribe().wait_for(|listed| *listed == KINDS).await;
    }

    pub async fn fill(&self, client: &Client, namespace: Option<&str>) {
        let scope = (client, namespace);
        let watches: [BoxFuture<'_, ()>; KINDS] = [
            Box::pin(self.follow(scope, Kind::labelled(|objects| &mut objects.stateful_sets))),
            Box::pin(self.follow(scope, Kind { trim: trim::pod, ..Kind::labelled(|objects| &mut objects.pods) })),
            Box::pin(self.follow(scope, Kind { trim: trim::claim, ..Kind::labelled(|objects| &mut objects.claims) })),
            Box::pin(self.follow(scope, Kind::labelled(|objects| &mut objects.config_maps))),
            Box::pin(self.follow(scope, Kind::labelled(|objects| &mut objects.services))),
            Box::pin(self.follow(scope, Kind::labelled(|objects| &mut objects.budgets))),
            Box::pin(self.follow(scope, Kind::naming(|objects| &mut objects.tasks, |task| &task.spec.cluster))),
            Box::pin(self.follow(scope, Kind::naming(|objects| &mut objects.schedules, |it| &it.spec.task.cluster))),
            Box::pin(self.follow(scope, Kind::labelled(|objects| &mut objects.policies))),
        ];
        futures::future::join_all(watches).await;
    }

    /// The tasks and schedules of clusters that have no loop.
    pub fn unattended(&self) -> Vec<(Key, Arc<Objects>)> {
        let clusters = self.clusters.lock().unwrap_or_else(PoisonError::into_inner);
        let idle = clusters.iter().filter(|(_, sender)| sender.is_closed());
        idle.map(|(key, sender)| (key.clone(), Arc::clone(&sender.borrow()))).collect()
    }

    async fn follow<K: Object>(&self, (client, namespace): (&Client, Option<&str>), kind: Kind<K>) {
        let config = watch_config().labels(if kind.cluster.is_some() { "" } else { names::CLUSTER });
        let mut events = watcher(scoped(client, namespace), config).default_backoff().boxed();
        let (read, shelf) = (|guard| kind.read(guard), kind.shelf);
        let mut relisted = BTreeSet::new();
        let mut first = true;
        while let Some(event) = events.next().await {
            match event {
                Ok(watcher::Event::Init) => relisted.clear(),
                Ok(watcher::Event::InitApply(object)) => {
                    if let Some((key, object)) = read(object) {
                        relisted.insert((key.clone(), object.name_any()));
                        self.file(key, object, shelf, true);
                    }
                }
                Ok(watcher::Event::InitDone) => {
                    self.keep_only(&std::mem::take(&mut relisted), shelf);
                    self.listed.send_modify(|listed| *listed += usize::from(std::mem::take(&mut first)));
                }
                Ok(watcher::Event::Apply(object)) => {
                    read(object).into_iter().for_each(|(key, object)| self.file(key, object, shelf, true))
                }
                Ok(watcher::Event::Delete(object)) => {
                    read(object).into_iter().for_each(|(key, object)| self.file(key, object, shelf, false))
                }
                Err(error) => {
                    tracing::warn!(%error, "cannot watch {}; are the CRDs and the role up to date?", K::plural(&()))
                }
            }
        }
    }

    fn file<K: Object>(&self, key: Key, object: K, shelf: Shelf<K>, exists: bool) {
        let mut clusters = self.clusters.lock().unwrap_or_else(PoisonError::into_inner);
        let sender = clusters.entry(key.clone()).or_default();
        sender.send_if_modified(|objects| {
            let (shelf, name) = (shelf(Arc::make_mut(objects)), object.name_any());
            if !exists {
                return shelf.remove(&name).is_some();
            }
            let is_new = shelf.get(&name).is_none_or(|known| !is_same_version(&**known, &object));
            shelf.insert(name, Arc::new(object));
            is_new
        });
        if sender.is_closed() && is_empty(&sender.borrow()) {
            clusters.remove(&key);
        }
    }

    /// Drops what was deleted while the watch was broken.
    fn keep_only<K: Object>(&self, listed: &BTreeSet<(Key, String)>, shelf: Shelf<K>) {
        for (key, sender) in self.clusters.lock().unwrap_or_else(PoisonError::into_inner).iter() {
            sender.send_if_modified(|objects| {
                let is_gone = |name: &String, _: &mut Arc<K>| !listed.contains(&(key.clone(), name.clone()));
                shelf(Arc::make_mut(objects)).extract_if(.., is_gone).count() > 0
            });
        }
    }
}

fn is_empty(
    Objects { stateful_sets, pods, claims, config_maps, services, budgets, policies, tasks, schedules }: &Objects,
) -> bool {
    let sizes = [stateful_sets.len(), pods.len(), claims.len(), config_maps.len(), services.len(), budgets.len()];
    sizes == [0; 6] && policies.is_empty() && tasks.is_empty() && schedules.is_empty()
}
