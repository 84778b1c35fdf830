//! Watches the objects that carry our label, and files them by cluster.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, Mutex, PoisonError},
};

use futures::{StreamExt, future::BoxFuture};
use kube::{
    Api, Client, ResourceExt,
    runtime::{WatchStreamExt, watcher},
};
use ringwright_api::names;
use tokio::sync::watch;

use crate::{
    objects::{ByName, Object, Objects},
    store,
};

/// A cluster's namespace and name.
pub(crate) type Key = (String, String);
type Shelf<K> = fn(&mut Objects) -> &mut ByName<K>;

const KINDS: usize = 5;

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
        let watches: [BoxFuture<'_, ()>; KINDS] = [
            Box::pin(self.follow(scoped(client, namespace), |objects| &mut objects.stateful_sets)),
            Box::pin(self.follow(scoped(client, namespace), |objects| &mut objects.pods)),
            Box::pin(self.follow(scoped(client, namespace), |objects| &mut objects.claims)),
            Box::pin(self.follow(scoped(client, namespace), |objects| &mut objects.config_maps)),
            Box::pin(self.follow(scoped(client, namespace), |objects| &mut objects.services)),
        ];
        futures::future::join_all(watches).await;
    }

    async fn follow<K: Object>(&self, api: Api<K>, shelf: Shelf<K>) {
        let mut events = watcher(api, watcher::Config::default().labels(names::CLUSTER)).default_backoff().boxed();
        let mut relisted = BTreeSet::new();
        let mut first = true;
        while let Some(event) = events.next().await {
            match event {
                Ok(watcher::Event::Init) => relisted.clear(),
                Ok(watcher::Event::InitApply(object)) => {
                    relisted.insert((key_of(&object), object.name_any()));
                    self.file(object, shelf, true);
                }
                Ok(watcher::Event::InitDone) => {
                    self.keep_only(&std::mem::take(&mut relisted), shelf);
                    self.listed.send_modify(|listed| *listed += usize::from(std::mem::take(&mut first)));
                }
                Ok(watcher::Event::Apply(object)) => self.file(object, shelf, true),
                Ok(watcher::Event::Delete(object)) => self.file(object, shelf, false),
                Err(error) => tracing::warn!(%error, "cannot watch {}", K::plural(&())),
            }
        }
    }

    fn file<K: Object>(&self, mut object: K, shelf: Shelf<K>, exists: bool) {
        // Every pass reads the ledger afresh, and its own writes need not wake it.
        if object.labels().contains_key(store::LABEL) {
            return;
        }
        object.managed_fields_mut().clear();
        let key = key_of(&object);
        let mut clusters = self.clusters.lock().unwrap_or_else(PoisonError::into_inner);
        let sender = clusters.entry(key.clone()).or_default();
        sender.send_modify(|objects| {
            let shelf = shelf(Arc::make_mut(objects));
            if exists {
                shelf.insert(object.name_any(), Arc::new(object))
            } else {
                shelf.remove(&object.name_any())
            };
        });
        if sender.is_closed() && is_empty(&sender.borrow()) {
            clusters.remove(&key);
        }
    }

    /// Drops what was deleted while the watch was broken.
    fn keep_only<K: Object>(&self, listed: &BTreeSet<(Key, String)>, shelf: Shelf<K>) {
        for (key, sender) in self.clusters.lock().unwrap_or_else(PoisonError::into_inner).iter() {
            sender.send_modify(|objects| {
                shelf(Arc::make_mut(objects)).retain(|name, _| listed.contains(&(key.clone(), name.clone())))
            });
        }
    }
}

fn key_of(object: &impl Object) -> Key {
    (object.namespace().unwrap_or_default(), object.labels().get(names::CLUSTER).cloned().unwrap_or_default())
}

fn is_empty(Objects { stateful_sets, pods, claims, config_maps, services }: &Objects) -> bool {
    stateful_sets.is_empty() && pods.is_empty() && claims.is_empty() && config_maps.is_empty() && services.is_empty()
}
