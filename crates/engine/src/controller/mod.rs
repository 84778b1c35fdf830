//! Runs one loop per cluster, so that a slow or broken one holds up no other.

mod cache;
mod orphans;
mod trim;
mod watches;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use futures::StreamExt;
use kube::{
    Resource, ResourceExt,
    core::DeserializeGuard,
    runtime::{WatchStreamExt, watcher},
};
use ringwright_api::CassandraCluster;
use tokio::{sync::watch, task::JoinSet};
use tracing::Instrument;

use self::{
    cache::{Parsed, Texts},
    watches::{Cache, scoped, watch_config},
};
use crate::{
    context::Context,
    memory::Memory,
    objects::Key,
    pace::{self, Pace, Share},
    reconcile::reconcile,
    status::cluster as status,
};

/// Serves the `CassandraCluster`s of `namespace`, or of all namespaces.
pub(crate) async fn run(context: &Arc<Context>, namespace: Option<&str>) {
    let cache = Cache::default();
    futures::join!(
        cache.fill(&context.client, namespace),
        supervise(context, &cache, namespace),
        orphans::tell_orphans(context, &cache)
    );
}

/// The running loops. One ends when its sender is dropped, and all are aborted when this is.
struct Loops<'a> {
    context: &'a Arc<Context>,
    cache: &'a Cache,
    resources: BTreeMap<Key, watch::Sender<Arc<CassandraCluster>>>,
    tasks: JoinSet<()>,
}

impl Loops<'_> {
    fn update(&mut self, resource: DeserializeGuard<CassandraCluster>) -> Key {
        let key = key_of(&resource);
        let ours = |cluster: &CassandraCluster| {
            cluster.spec.controller() == self.context.controller_name && cluster.meta().deletion_timestamp.is_none()
        };
        let cluster =
            resource.0.inspect_err(|invalid| tracing::error!(?key, "cannot read this resource: {}", invalid.error));
        let kept = |mut cluster: CassandraCluster| {
            cluster.metadata.managed_fields = None;
            Arc::new(cluster)
        };
        match (cluster.ok().filter(ours).map(kept), self.resources.get(&key)) {
            (None, _) => drop(self.resources.remove(&key)),
            // A broken watch lists every resource again.
            (Some(cluster), Some(running)) if running.borrow().metadata == cluster.metadata => {}
            (Some(cluster), Some(running)) => drop(running.send_replace(cluster)),
            (Some(cluster), None) => {
                let delay =
                    if status::is_ready(&cluster) { pace::stagger(self.resources.len()) } else { Duration::ZERO };
                let (sender, receiver) = watch::channel(cluster);
                let span = tracing::info_span!("cluster", namespace = key.0, cluster = key.1);
                self.tasks.spawn(
                    serve(Arc::clone(self.context), key.clone(), receiver, self.cache.subscribe(key.clone()), delay)
                        .instrument(span),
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

async fn supervise(context: &Arc<Context>, cache: &Cache, namespace: Option<&str>) {
    cache.warm().await;
    // Without the guard, one resource that cannot be read would fail the list of all.
    let api = scoped::<DeserializeGuard<CassandraCluster>>(&context.client, namespace);
    let mut events = watcher(api, watch_config()).default_backoff().boxed();
    let mut loops = Loops { context, cache, resources: BTreeMap::new(), tasks: JoinSet::new() };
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
    context: Arc<Context>,
    key: Key,
    mut resource: watch::Receiver<Arc<CassandraCluster>>,
    mut cached: watch::Receiver<Arc<Texts>>,
    delay: Duration,
) {
    tokio::select! {
        _ = resource.changed() => {}
        _ = cached.changed() => {}
        () = tokio::time::sleep(delay) => {}
    }
    let (memory, mut share, mut parsed) = (Memory::new(), Share::of(&context.nodes), Parsed::default());
    while resource.has_changed().is_ok() {
        let (cluster, texts) = (Arc::clone(&resource.borrow_and_update()), Arc::clone(&cached.borrow_and_update()));
        let pass =
            async { reconcile(&context, (*cluster).clone().into(), parsed.update(Arc::clone(&texts))?, &memory).await };
        let (pace, changed) = match pass.await {
            Ok(passed) => (passed.ended.pace, passed.changed),
            Err(error) => {
                tracing::warn!(error = &error as &dyn std::error::Error, "the pass failed");
                (Pace::Blocked, Vec::new())
            }
        };
        share.set(parsed.objects.pods.len());
        if pace == Pace::Idle {
            parsed = Parsed::default();
        }
        if pace == Pace::Wrote {
            // Until the cache shows the writes, the next pass could only try them again and be refused.
            let shown = cached.wait_for(|now| now.shows(&changed, &texts));
            let _ = tokio::time::timeout(Duration::from_millis(500), shown).await;
        }
        // Held during the pause, it would be copied at the next event.
        drop(texts);
        let pause = memory.pause(pace, share.idle_poll());
        if pause.is_zero() {
            continue;
        }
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
            Ok(()) = cached.changed() => memory.note_progress(),
            () = memory.calls.news() => memory.note_progress(),
            () = tokio::time::sleep(pause) => {}
        }
    }
    context.metrics.forget(&key);
}
