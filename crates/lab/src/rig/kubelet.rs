//! A stand-in kubelet for one namespace. Its pods run the simulator's nodes, each on its own loopback address.

use std::{
    collections::BTreeMap,
    fmt::Debug,
    net::{IpAddr, Ipv4Addr},
    sync::{
        Arc, OnceLock,
        atomic::{AtomicU32, Ordering},
    },
    time::{Duration, Instant, SystemTime},
};

use anyhow::{Context, Result, bail};
use futures::StreamExt;
use k8s_openapi::{
    NamespaceResourceScope,
    api::{
        core::v1::{ConfigMap, Container, PersistentVolumeClaim, Pod, ServiceAccount},
        policy::v1::PodDisruptionBudget,
    },
    jiff,
};
use kube::{
    Api, Client, Resource, ResourceExt,
    api::{DeleteParams, Patch, PatchParams, Preconditions},
    runtime::{WatchStreamExt, reflector, watcher},
};
use ringwright_api::names::{self, Names};
use ringwright_planner::{HostId, RackId, Slot, Uid};
use ringwright_pod::{Home, Roster};
use ringwright_server::Door;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::task::JoinSet;

use super::{
    cassandra::{Cassandra, Node, TICK, VOLUME_BYTES},
    inherited,
    launcher::Mounts,
    trials,
    writes::unless_gone,
};

/// How long a pod takes to stop, at the least.
const DRAIN: Duration = Duration::from_millis(400);
/// The labels that place a pod which is not Ringwright's. They are cass-operator's.
pub const DATACENTER_LABEL: &str = "cassandra.datastax.com/datacenter";
pub const RACK_LABEL: &str = "cassandra.datastax.com/rack";

pub struct Kubelet {
    pub cassandra: Arc<Cassandra>,
    pub pods: reflector::Store<Pod>,
    pub claims: reflector::Store<PersistentVolumeClaim>,
    /// The member that the user asks to have replaced. Only its claims may go while it owns tokens.
    pub given_up: Arc<OnceLock<HostId>>,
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
        let ours = format!("{}={cluster},!ringwright.dev/ledger", names::CLUSTER);
        Self::spawn(client, namespace, Some(Names::new(namespace, cluster)), &ours, Cassandra::new(on_command))
    }

    /// Like [`Self::start`], and also runs the pods that another manager has made.
    pub fn start_for_adoption(
        client: &Client,
        namespace: &str,
        cluster: &str,
        on_command: impl Fn() + Send + Sync + 'static,
    ) -> Self {
        Self::spawn(client, namespace, Some(Names::new(namespace, cluster)), "", Cassandra::new(on_command))
    }

    /// Runs every pod in `namespace` with the management API, and no launcher.
    pub fn start_without_launchers(client: &Client, namespace: &str) -> Self {
        Self::spawn(client, namespace, None, "", Cassandra::new(|| {}))
    }

    fn spawn(client: &Client, namespace: &str, names: Option<Names>, selector: &str, cassandra: Cassandra) -> Self {
        let (cassandra, mut tasks) = (Arc::new(cassandra), JoinSet::new());
        if let Some(names) = &names {
            tasks.spawn(trials::pass(Api::namespaced(client.clone(), namespace), names.resource().to_owned()));
        }
        let worker = Worker {
            pods: follow(Api::namespaced(client.clone(), namespace), selector, &cassandra, &mut tasks),
            claims: follow(Api::namespaced(client.clone(), namespace), selector, &cassandra, &mut tasks),
            config_maps: follow(Api::namespaced(client.clone(), namespace), selector, &cassandra, &mut tasks),
            client: client.clone(),
            namespace: namespace.to_owned(),
            mounts: names.map(|names| Mounts {
                names,
                secrets: follow(Api::namespaced(client.clone(), namespace), selector, &cassandra, &mut tasks),
            }),
            cassandra: Arc::clone(&cassandra),
            running: BTreeMap::new(),
            volumes: BTreeMap::new(),
            given_up: Arc::default(),
        };
        let (pods, claims, given_up) = (worker.pods.clone(), worker.claims.clone(), Arc::clone(&worker.given_up));
        tasks.spawn(confirm_deletions(worker.api(), worker.api(), pods.clone()));
        tasks.spawn(worker.run());
        Self { cassandra, pods, claims, given_up, tasks }
    }

    /// Fails if an invariant has been broken.
    pub fn check(&mut self) -> Result<()> {
        self.tasks.try_join_next().transpose()?.unwrap_or(Ok(()))
    }
}

fn follow<K>(
    api: Api<K>,
    selector: &str,
    cassandra: &Arc<Cassandra>,
    tasks: &mut JoinSet<Result<()>>,
) -> reflector::Store<K>
where
    K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + Sync + 'static,
{
    let ((store, writer), cassandra) = (reflector::store(), Arc::clone(cassandra));
    let events = watcher(api, watcher::Config::default().labels(selector)).default_backoff().reflect(writer);
    tasks.spawn(async move {
        events.for_each(|_| async { cassandra.stirred.notify_one() }).await;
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

pub fn slot_of(object: &impl ResourceExt) -> Option<Slot> {
    let read = |annotation, label| object.annotations().get(annotation).or(object.labels().get(label));
    let rack =
        RackId::new(read(names::DATACENTER, DATACENTER_LABEL)?.as_str(), read(names::RACK, RACK_LABEL)?.as_str());
    Some(rack.slot(object.name_any().rsplit('-').next()?.parse().ok()?))
}

pub fn is_ready(pod: &Pod) -> bool {
    let mut conditions = pod.status.iter().flat_map(|status| status.conditions.iter().flatten());
    conditions.any(|condition| condition.type_ == "Ready" && condition.status == "True")
}

pub fn holds_data(claim: &PersistentVolumeClaim) -> bool {
    ["data-", "server-data-"].iter().any(|volume| claim.name_any().starts_with(volume))
}

/// What a kubelet says of a pod whose containers have been running `since` then.
fn pod_status(pod: &Pod, since: jiff::Timestamp, ready: bool) -> Value {
    let since = since.strftime("%FT%TZ").to_string();
    let statuses = |containers: Option<&Vec<Container>>, state: Value| {
        let status = |container: &Container| {
            json!({"name": container.name, "image": container.image, "imageID": container.image, "restartCount": 0,
                "containerID": format!("rig://{}", pod.uid().unwrap_or_default()), "ready": ready, "state": state})
        };
        containers.into_iter().flatten().map(status).collect::<Value>()
    };
    let condition = |(kind, holds): (&str, bool)| json!({"type": kind, "status": if holds { "True" } else { "False" }, "lastTransitionTime": since});
    let spec = pod.spec.as_ref();
    let conditions = [("PodScheduled", true), ("Initialized", true), ("ContainersReady", ready), ("Ready", ready)];
    json!({
        "phase": "Running", "startTime": since, "conditions": conditions.map(condition),
        "initContainerStatuses": statuses(spec.and_then(|spec| spec.init_containers.as_ref()), json!({"terminated": {"exitCode": 0}})),
        "containerStatuses": statuses(spec.map(|spec| &spec.containers), json!({"running": {"startedAt": since}})),
    })
}

/// Apart from the worker, which ends at the first broken invariant: a deletion that the user asks for breaks one.
async fn confirm_deletions(
    api: Api<Pod>,
    budgets: Api<PodDisruptionBudget>,
    pods: reflector::Store<Pod>,
) -> Result<()> {
    let mut first_seen = BTreeMap::new();
    loop {
        tokio::time::sleep(TICK * 2).await;
        for pod in pods.state().iter().filter(|pod| pod.metadata.deletion_timestamp.is_some()) {
            let has_stopped = first_seen.entry(pod.uid()).or_insert_with(Instant::now).elapsed() > DRAIN;
            if has_stopped && !is_eviction_unseen(&budgets, pod).await? {
                let same = Preconditions { uid: pod.uid(), resource_version: None };
                let at_once = DeleteParams::default().grace_period(0).preconditions(same);
                unless_gone(api.delete(&pod.name_any(), &at_once).await)?;
            }
        }
    }
}

/// Budgets list evicted pods by name until their controller sees them go. Our pods are back within a second, and one
/// that a busy controller had missed would count as evicted for two minutes.
async fn is_eviction_unseen(budgets: &Api<PodDisruptionBudget>, pod: &Pod) -> Result<bool> {
    let budgets = budgets.list(&Default::default()).await?;
    let mut evicted = budgets.iter().filter_map(|budget| budget.status.as_ref()?.disrupted_pods.as_ref());
    Ok(evicted.any(|pods| pods.contains_key(&pod.name_any())))
}

struct Running {
    pod: Option<String>,
    since: jiff::Timestamp,
    door: Option<Door>,
    _servers: JoinSet<()>,
}

struct Worker {
    client: Client,
    namespace: String,
    /// Absent if the pods have no launcher.
    mounts: Option<Mounts>,
    cassandra: Arc<Cassandra>,
    pods: reflector::Store<Pod>,
    claims: reflector::Store<PersistentVolumeClaim>,
    config_maps: reflector::Store<ConfigMap>,
    running: BTreeMap<Slot, Running>,
    /// The UID of the data claim that each volume belongs to.
    volumes: BTreeMap<Slot, Option<String>>,
    given_up: Arc<OnceLock<HostId>>,
}

impl Worker {
    /// Sleeps while nothing moves, so that a hundred settled clusters leave the machine to the operator.
    async fn run(mut self) -> Result<()> {
        loop {
            let is_moving = self.step().await?;
            tokio::select! {
                () = self.cassandra.stirred.notified() => {}
                () = tokio::time::sleep(TICK), if is_moving => {}
            }
        }
    }

    /// Returns whether more will happen by itself.
    async fn step(&mut self) -> Result<bool> {
        let is_set_member = |pod: &Arc<Pod>| pod.owner_references().iter().any(|owner| owner.kind == "StatefulSet");
        // A pod runs on while its StatefulSet is made again.
        let runs = |pod: &Arc<Pod>| {
            slot_of(&**pod).and_then(|slot| self.running.get(&slot)).is_some_and(|one| one.pod == pod.uid())
        };
        let pods = self.pods.state().into_iter().filter(|pod| is_set_member(pod) || runs(pod));
        let pods = pods.filter(|pod| pod.metadata.deletion_timestamp.is_none());
        let pods: BTreeMap<_, _> = pods.filter_map(|pod| Some((slot_of(&*pod)?, pod))).collect();
        let data = self.claims.state().into_iter();
        let data = data.filter(|claim| holds_data(claim) && claim.metadata.deletion_timestamp.is_none());
        let claims: BTreeMap<_, _> = data.filter_map(|claim| Some((slot_of(&*claim)?, claim.uid()))).collect();

        self.stop_what_is_gone(&pods, &claims)?;
        let doors = || self.running.values().filter_map(|running| running.door.as_ref());
        self.mounts.iter().try_for_each(|mounts| mounts.refresh(&self.cassandra, doors()))?;
        let have_arrived = self.mounts.as_ref().is_none_or(Mounts::have_arrived);
        for (slot, pod) in pods.iter().filter(|(_, pod)| have_arrived || inherited::lacks_launcher(pod)) {
            if let Some(claim) = claims.get(slot).filter(|_| !self.running.contains_key(slot)) {
                self.volumes.insert(slot.clone(), claim.clone());
                self.start(slot, pod).await?;
            }
        }
        let is_moving = self.advance(&pods)?;
        self.report_readiness(&pods).await?;
        self.bind_claims().await?;
        Ok(is_moving)
    }

    fn advance(&self, pods: &BTreeMap<Slot, Arc<Pod>>) -> Result<bool> {
        let roster = self
            .mounts
            .as_ref()
            .and_then(|Mounts { names, .. }| self.config_maps.find(|map| map.name_any() == names.roster()));
        let roster: Option<Roster> =
            roster.and_then(|map| serde_json::from_str(map.data.as_ref()?.get("roster.json")?).ok());
        let mut nodes = self.cassandra.nodes();
        for (slot, pod) in pods {
            let ticket = pod.annotations().get(names::TICKET);
            nodes.hand_ticket(slot, ticket.and_then(|ticket| serde_json::from_str(ticket).ok()));
        }
        let is_moving = nodes.advance(SystemTime::now().into(), roster.as_ref());
        if let Err((invariant, detail)) = nodes.check() {
            bail!("violated \"{invariant}\": {detail}");
        }
        Ok(is_moving)
    }

    fn api<K: Resource<DynamicType = (), Scope = NamespaceResourceScope>>(&self) -> Api<K> {
        Api::namespaced(self.client.clone(), &self.namespace)
    }

    /// The disruption budget counts the pods that are ready.
    async fn report_readiness(&self, pods: &BTreeMap<Slot, Arc<Pod>>) -> Result<()> {
        for (slot, pod) in pods {
            let Some(running) = self.running.get(slot) else { continue };
            let serves = self.cassandra.nodes().process(slot).is_some_and(|process| process.serves());
            if is_ready(pod) != serves {
                self.set_status(&**pod, pod_status(pod, running.since, serves)).await?;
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
    async fn set_status<K>(&self, object: &K, status: Value) -> Result<()>
    where
        K: Resource<DynamicType = (), Scope = NamespaceResourceScope> + Clone + Debug + DeserializeOwned,
    {
        let patch = Patch::Merge(json!({"metadata": {"uid": object.uid()}, "status": status}));
        unless_gone(self.api::<K>().patch_status(&object.name_any(), &PatchParams::default(), &patch).await)
    }

    fn stop_what_is_gone(
        &mut self,
        pods: &BTreeMap<Slot, Arc<Pod>>,
        claims: &BTreeMap<Slot, Option<String>>,
    ) -> Result<()> {
        let mut nodes = self.cassandra.nodes();
        for (slot, _) in
            self.running.extract_if(.., |slot, running| pods.get(slot).is_none_or(|pod| pod.uid() != running.pod))
        {
            nodes.detach(&slot);
        }
        for (slot, _) in self.volumes.extract_if(.., |slot, uid| claims.get(slot) != Some(uid)) {
            let is_needed = |host| Some(host) != self.given_up.get().copied();
            if nodes.sites.get(&slot).is_some_and(|site| site.disk.bootstrapped && site.disk.host.is_none_or(is_needed))
            {
                bail!("the claim of {slot} was deleted while it owned tokens");
            }
            self.running.remove(&slot);
            nodes.destroy_volume(&slot);
        }
        Ok(())
    }

    async fn start(&mut self, slot: &Slot, pod: &Pod) -> Result<()> {
        let (address, since) = (next_address(), jiff::Timestamp::now());
        let (node, mut servers) = (Node { cassandra: Arc::clone(&self.cassandra), slot: slot.clone() }, JoinSet::new());
        let door = if let Some(mounts) = self.mounts.as_ref().filter(|_| !inherited::lacks_launcher(pod)) {
            let home = self.home(&mounts.names, pod).await?;
            self.cassandra.nodes().home = home;
            Some(mounts.open(node, address, &mut servers).await?)
        } else {
            inherited::open(node, address, &mut servers).await?;
            None
        };
        let running = Running { pod: pod.uid(), since, door, _servers: servers };
        self.cassandra.nodes().attach(slot, Uid::new(pod.uid().unwrap_or_default()), address, VOLUME_BYTES);
        if self.mounts.is_some() && running.door.is_none() {
            inherited::start(&self.cassandra, slot, pod);
        }
        self.running.insert(slot.clone(), running);

        let name = pod.name_any();
        let binding = json!({"metadata": {"name": name, "uid": pod.uid()}, "target": {"name": "rig"}});
        unless_gone(
            self.api::<Pod>().create_subresource::<_, Value>("binding", &name, &Default::default(), &binding).await,
        )?;
        let mut status = pod_status(pod, since, false);
        (status["podIP"], status["podIPs"]) = (json!(address), json!([{"ip": address}]));
        self.set_status(pod, status).await
    }

    async fn home(&self, names: &Names, pod: &Pod) -> Result<Home> {
        let account = pod.spec.as_ref().and_then(|spec| spec.service_account_name.as_ref());
        let account = self.api::<ServiceAccount>().get(account.context("the pod has no service account")?).await?;
        let account = Uid::new(account.uid().unwrap_or_default());
        Ok(Home { namespace: names.namespace().into(), cluster: names.resource().into(), account })
    }
}
