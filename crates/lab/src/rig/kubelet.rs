//! A stand-in kubelet for one namespace. Its pods run the simulator's nodes, each on its own loopback address.

use std::{
    collections::BTreeMap,
    net::{IpAddr, Ipv4Addr},
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicU32, Ordering},
    },
    time::{Duration, Instant, SystemTime},
};

use anyhow::{Context, Result, bail};
use futures::StreamExt;
use k8s_openapi::api::core::v1::{ConfigMap, PersistentVolumeClaim, Pod, Secret};
use kube::{
    Api, Client, ResourceExt,
    api::{DeleteParams, Patch, PatchParams, Preconditions},
    runtime::{WatchStreamExt, reflector, watcher},
};
use ringwright_api::names;
use ringwright_planner::{
    RackId, Slot, Uid,
    launch::{self, Roster},
};
use ringwright_sim::model::Nodes;
use serde_json::json;
use tokio::{net::TcpListener, task::JoinSet};

use super::{cql, jolokia};

pub const VOLUME_BYTES: u64 = 1 << 40;
const DRAIN: Duration = Duration::from_millis(400);
const TICK: Duration = Duration::from_millis(25);

/// What the nodes of one cluster share.
pub struct Cassandra {
    nodes: Mutex<Nodes>,
    /// Passwords of the roles that can log in.
    pub logins: Mutex<BTreeMap<String, String>>,
    /// Called after a command has taken effect, and before it is answered.
    pub on_command: Box<dyn Fn() + Send + Sync>,
}

impl Cassandra {
    pub fn nodes(&self) -> MutexGuard<'_, Nodes> {
        self.nodes.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// One simulated node.
#[derive(Clone)]
pub struct Node {
    pub cassandra: Arc<Cassandra>,
    pub slot: Slot,
    /// The management credentials that it was started with, as `user:password`.
    pub management: String,
}

pub struct Kubelet {
    pub cassandra: Arc<Cassandra>,
    tasks: JoinSet<Result<()>>,
}

impl Kubelet {
    /// Runs the pods of `cluster` in `namespace`, until it is dropped.
    pub fn start(
        client: &Client,
        namespace: &str,
        cluster: &str,
        on_command: impl Fn() + Send + Sync + 'static,
    ) -> Self {
        let cassandra = Arc::new(Cassandra {
            nodes: Mutex::new(Nodes::new(SystemTime::now().into(), TICK, fastrand::u64(..))),
            logins: Mutex::new(BTreeMap::from([("cassandra".to_owned(), "cassandra".to_owned())])),
            on_command: Box::new(on_command),
        });
        let mut tasks = JoinSet::new();
        let worker = Worker {
            pods: follow(client, namespace, cluster, &mut tasks),
            claims: follow(client, namespace, cluster, &mut tasks),
            config_maps: follow(client, namespace, cluster, &mut tasks),
            client: client.clone(),
            names: names::Names::new(namespace, cluster),
            cassandra: Arc::clone(&cassandra),
            running: BTreeMap::new(),
            volumes: BTreeMap::new(),
        };
        tasks.spawn(confirm_deletions(Api::namespaced(client.clone(), namespace), worker.pods.clone()));
        tasks.spawn(worker.run());
        Self { cassandra, tasks }
    }

    /// Fails if an invariant has been broken.
    pub fn check(&mut self) -> Result<()> {
        self.tasks.try_join_next().transpose()?.unwrap_or(Ok(()))
    }
}

fn follow<K>(client: &Client, namespace: &str, cluster: &str, tasks: &mut JoinSet<Result<()>>) -> reflector::Store<K>
where
    K: kube::Resource<DynamicType = (), Scope = k8s_openapi::NamespaceResourceScope>,
    K: Clone + std::fmt::Debug + serde::de::DeserializeOwned + Send + Sync + 'static,
{
    let (store, writer) = reflector::store();
    let ours = watcher::Config::default().labels(&format!("{}={cluster},!ringwright.dev/ledger", names::CLUSTER));
    let events = watcher(Api::namespaced(client.clone(), namespace), ours).default_backoff().reflect(writer);
    tasks.spawn(async {
        events.for_each(|_| async {}).await;
        Ok(())
    });
    store
}

/// An address that no other pod has, and that another run on this machine is unlikely to use.
fn next_address() -> IpAddr {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    let number = NEXT.fetch_add(1, Ordering::Relaxed);
    Ipv4Addr::new(127, (std::process::id() % 200 + 20) as u8, (number / 250) as u8, (number % 250 + 1) as u8).into()
}

fn slot_of(object: &impl ResourceExt) -> Option<Slot> {
    let annotations = object.annotations();
    let rack = RackId::new(annotations.get(names::DATACENTER)?.as_str(), annotations.get(names::RACK)?.as_str());
    Some(rack.slot(object.name_any().rsplit('-').next()?.parse().ok()?))
}

/// A pod that went at once could be back before the budget's controller had seen it go, and would count as evicted.
async fn confirm_deletions(api: Api<Pod>, pods: reflector::Store<Pod>) -> Result<()> {
    let mut first_seen = BTreeMap::new();
    loop {
        tokio::time::sleep(TICK * 2).await;
        for pod in pods.state().iter().filter(|pod| pod.metadata.deletion_timestamp.is_some()) {
            if first_seen.entry(pod.uid()).or_insert_with(Instant::now).elapsed() > DRAIN {
                let same = Preconditions { uid: pod.uid(), resource_version: None };
                unless_gone(
                    api.delete(&pod.name_any(), &DeleteParams::default().grace_period(0).preconditions(same)).await,
                )?;
            }
        }
    }
}

fn unless_gone<T>(outcome: kube::Result<T>) -> Result<()> {
    match outcome {
        Err(kube::Error::Api(error)) if matches!(error.code, 404 | 409 | 422) => Ok(()),
        outcome => Ok(outcome.map(drop)?),
    }
}

struct Worker {
    client: Client,
    names: names::Names,
    cassandra: Arc<Cassandra>,
    pods: reflector::Store<Pod>,
    claims: reflector::Store<PersistentVolumeClaim>,
    config_maps: reflector::Store<ConfigMap>,
    /// Each running pod's UID and servers.
    running: BTreeMap<Slot, (Option<String>, JoinSet<()>)>,
    /// The UID of the data claim that each volume belongs to.
    volumes: BTreeMap<Slot, Option<String>>,
}

impl Worker {
    async fn run(mut self) -> Result<()> {
        loop {
            tokio::time::sleep(TICK).await;
            let is_set_member = |pod: &Arc<Pod>| pod.owner_references().iter().any(|owner| owner.kind == "StatefulSet");
            let pods: BTreeMap<_, _> = self
                .pods
                .state()
                .into_iter()
                .filter(is_set_member)
                .filter(|pod| pod.metadata.deletion_timestamp.is_none())
                .filter_map(|pod| Some((slot_of(&*pod)?, pod)))
                .collect();
            let data =
                self.claims.state().into_iter().filter(|claim| {
                    claim.name_any().starts_with("data-") && claim.metadata.deletion_timestamp.is_none()
                });
            let claims: BTreeMap<_, _> = data.filter_map(|claim| Some((slot_of(&*claim)?, claim.uid()))).collect();
            self.stop_what_is_gone(&pods, &claims)?;
            for (slot, pod) in &pods {
                if let Some(claim) = claims.get(slot).filter(|_| !self.running.contains_key(slot)) {
                    self.volumes.insert(slot.clone(), claim.clone());
                    self.start(slot, pod).await?;
                }
            }
            self.report_readiness(&pods).await?;
            self.bind_claims().await?;
            let roster = self.config_maps.find(|map| map.name_any() == self.names.roster());
            let roster: Option<Roster> =
                roster.and_then(|map| serde_json::from_str(map.data.as_ref()?.get("roster.json")?).ok());
            let mut nodes = self.cassandra.nodes();
            for (slot, pod) in &pods {
                nodes.hand_ticket(
                    slot,
                    pod.annotations().get(names::TICKET).and_then(|ticket| serde_json::from_str(ticket).ok()),
                );
            }
            nodes.advance(SystemTime::now().into(), roster.as_ref());
            if let Err((invariant, detail)) = nodes.check() {
                bail!("violated \"{invariant}\": {detail}");
            }
        }
    }

    /// The disruption budget counts the pods that are ready.
    async fn report_readiness(&self, pods: &BTreeMap<Slot, Arc<Pod>>) -> Result<()> {
        for (slot, pod) in pods.iter().filter(|(slot, _)| self.running.contains_key(slot)) {
            let serves = self.cassandra.nodes().process(slot).is_some_and(|process| process.serves());
            let mut conditions = pod.status.iter().flat_map(|status| status.conditions.iter().flatten());
            if conditions.any(|condition| condition.type_ == "Ready" && condition.status == "True") != serves {
                let ready = json!({"type": "Ready", "status": if serves { "True" } else { "False" }});
                self.set_status(&**pod, json!({"conditions": [ready]})).await?;
            }
        }
        Ok(())
    }

    /// Every claim gets what it asks for, at once.
    async fn bind_claims(&self) -> Result<()> {
        for claim in self.claims.state() {
            let asked = claim.spec.as_ref().and_then(|spec| spec.resources.as_ref()?.requests.as_ref());
            if claim.status.as_ref().and_then(|status| status.capacity.as_ref()) != asked {
                self.set_status(&*claim, json!({"phase": "Bound", "capacity": asked})).await?;
            }
        }
        Ok(())
    }

    /// Does nothing if the object has gone, or has been made again.
    async fn set_status<K>(&self, object: &K, status: serde_json::Value) -> Result<()>
    where
        K: kube::Resource<DynamicType = (), Scope = k8s_openapi::NamespaceResourceScope>,
        K: Clone + std::fmt::Debug + serde::de::DeserializeOwned,
    {
        let patch = Patch::Merge(json!({"metadata": {"uid": object.uid()}, "status": status}));
        let api = Api::<K>::namespaced(self.client.clone(), self.names.namespace());
        unless_gone(api.patch_status(&object.name_any(), &PatchParams::default(), &patch).await)
    }

    fn stop_what_is_gone(
        &mut self,
        pods: &BTreeMap<Slot, Arc<Pod>>,
        claims: &BTreeMap<Slot, Option<String>>,
    ) -> Result<()> {
        let mut nodes = self.cassandra.nodes();
        for (slot, _) in
            self.running.extract_if(.., |slot, (uid, _)| pods.get(slot).is_none_or(|pod| pod.uid() != *uid))
        {
            nodes.detach(&slot);
        }
        for (slot, _) in self.volumes.extract_if(.., |slot, uid| claims.get(slot) != Some(uid)) {
            if nodes.sites.get(&slot).is_some_and(|site| site.disk.bootstrapped) {
                bail!("the claim of {slot} was deleted while it owned tokens");
            }
            self.running.remove(&slot);
            nodes.destroy_volume(&slot);
        }
        Ok(())
    }

    async fn start(&mut self, slot: &Slot, pod: &Pod) -> Result<()> {
        let (namespace, address) = (self.names.namespace(), next_address());
        let secret =
            Api::<Secret>::namespaced(self.client.clone(), namespace).get(&self.names.management_secret()).await?;
        let entry = |key| {
            secret
                .data
                .as_ref()
                .and_then(|data| data.get(key))
                .map(|value| String::from_utf8_lossy(&value.0))
                .context("incomplete Secret")
        };
        let node = Node {
            cassandra: Arc::clone(&self.cassandra),
            slot: slot.clone(),
            management: format!("{}:{}", entry("username")?, entry("password")?),
        };

        let mut servers = JoinSet::new();
        for port in [launch::PORT, launch::JOLOKIA_PORT] {
            let server = axum::serve(TcpListener::bind((address, port)).await?, jolokia::routes(node.clone()));
            servers.spawn(async move { drop(server.await) });
        }
        servers.spawn(cql::serve(TcpListener::bind((address, launch::CQL_PORT)).await?, node));
        self.cassandra.nodes().attach(slot, Uid::new(pod.uid().unwrap_or_default()), address, VOLUME_BYTES);
        self.running.insert(slot.clone(), (pod.uid(), servers));

        let binding = json!({"metadata": {"name": pod.name_any(), "uid": pod.uid()}, "target": {"name": "rig"}});
        let pods = Api::<Pod>::namespaced(self.client.clone(), self.names.namespace());
        unless_gone(
            pods.create_subresource::<_, serde_json::Value>("binding", &pod.name_any(), &Default::default(), &binding)
                .await,
        )?;
        self.set_status(pod, json!({"phase": "Running", "podIP": address, "podIPs": [{"ip": address}]})).await
    }
}
