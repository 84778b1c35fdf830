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
use ringwright_api::{CassandraSchedule, CassandraTask, names};
use tokio::sync::watch;

use crate::{
    objects::{ByName, Object, Objects},
    store,
};

/// A cluster's namespace and name.
pub(crate) type Key = (String, String);
type Shelf<K> = fn(&mut Objects) -> &mut ByName<K>;

const KINDS: usize = 9;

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
            Box::pin(self.follow(scoped(client, namespace), None, |objects| &mut objects.stateful_sets)),
            Box::pin(self.follow(scoped(client, namespace), None, |objects| &mut objects.pods)),
            Box::pin(self.follow(scoped(client, namespace), None, |objects| &mut objects.claims)),
            Box::pin(self.follow(scoped(client, namespace), None, |objects| &mut objects.config_maps)),
            Box::pin(self.follow(scoped(client, namespace), None, |objects| &mut objects.services)),
            Box::pin(self.follow(scoped(client, namespace), None, |objects| &mut objects.budgets)),
            Box::pin(self.follow(scoped(client, namespace), None, |objects| &mut objects.policies)),
            Box::pin(self.follow(
                scoped(client, namespace),
                Some(|task: &CassandraTask| &task.spec.cluster),
                |objects| &mut objects.tasks,
            )),
            Box::pin(self.follow(
                scoped(client, namespace),
                Some(|schedule: &CassandraSchedule| &schedule.spec.task.cluster),
                |objects| &mut objects.schedules,
            )),
        ];
        futures::future::join_all(watches).await;
    }

    /// The tasks and schedules of clusters that have no loop.
    pub fn unattended(&self) -> Vec<(Key, Arc<Objects>)> {
        let clusters = self.clusters.lock().unwrap_or_else(PoisonError::into_inner);
        let idle = clusters.iter().filter(|(_, sender)| sender.is_closed());
        idle.map(|(key, sender)| (key.clone(), Arc::clone(&sender.borrow()))).collect()
    }

    /// A kind that users create says in its spec which cluster it is for. Any other has our label.
    async fn follow<K: Object>(
        &self,
        api: Api<DeserializeGuard<K>>,
        named: Option<fn(&K) -> &String>,
        shelf: Shelf<K>,
    ) {
        let config = watcher::Config::default().labels(if named.is_some() { "" } else { names::CLUSTER });
        let mut events = watcher(api, config).default_backoff().boxed();
        let read = |guard: DeserializeGuard<K>| {
            let object = guard
                .0
                .inspect_err(|invalid| tracing::error!("cannot read a {}: {}", K::kind(&()), invalid.error))
                .ok()?;
            let cluster = named.map_or_else(|| object.labels().get(names::CLUSTER), |named| Some(named(&object)))?;
            Some(((object.namespace().unwrap_or_default(), cluster.clone()), object))
        };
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

    fn file<K: Object>(&self, key: Key, mut object: K, shelf: Shelf<K>, exists: bool) {
        // Every pass reads the ledger afresh, and its own writes need not wake it.
        if object.labels().contains_key(store::LABEL) {
            return;
        }
        object.managed_fields_mut().clear();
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

fn is_empty(
    Objects { stateful_sets, pods, claims, config_maps, services, budgets, policies, tasks, schedules }: &Objects,
) -> bool {
    let sizes = [stateful_sets.len(), pods.len(), claims.len(), config_maps.len(), services.len(), budgets.len()];
    sizes == [0; 6] && policies.is_empty() && tasks.is_empty() && schedules.is_empty()
}
