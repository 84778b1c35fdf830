//! What one pass saw. Any part may be stale or missing, and missing never means gone.

use std::{collections::BTreeMap, net::IpAddr, sync::Arc};

use serde::{Deserialize, Serialize};

use ringwright_pod::{DATA_VOLUME, LauncherState, Marker, Roster, Ticket, Volume};

use crate::{
    Block, Encryption, HostId, Keyspaces, Name, RackId, Series, Slot, Timestamp, Uid, backup::CallReport,
    declared::Roles, pairs, repair::Layout,
};

/// How long Cassandra, by default, allows for gossip to reach every node.
pub(crate) const RING_DELAY: std::time::Duration = std::time::Duration::from_secs(30);

/// The revision of a pod that is as the cluster's former manager made it. It has no launcher, and is asked over CQL.
pub const INHERITED: &str = "inherited";

/// One look at a cluster.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Observation {
    /// The time.
    pub now: Timestamp,
    /// The StatefulSets.
    #[serde(with = "pairs")]
    pub racks: BTreeMap<RackId, RackView>,
    /// The pods, with what their launchers and nodes said.
    #[serde(with = "pairs")]
    pub pods: BTreeMap<Slot, PodView>,
    /// The claims that were made for each slot.
    #[serde(with = "pairs")]
    pub claims: BTreeMap<Slot, Arc<[ClaimView]>>,
    /// The published roster.
    pub roster: Option<Arc<Roster>>,
    /// The disruption budget.
    pub budget: Option<BudgetView>,
    /// The trial's pod. It is looked for only while the ledger has a trial.
    #[serde(skip)]
    pub trial: Option<TrialView>,
    /// The replicated keyspaces, if some member told.
    pub keyspaces: Option<Arc<Keyspaces>>,
    /// The tables and tokens, or why they cannot be read. See [`look::wants_layout`](crate::look::wants_layout).
    #[serde(skip)]
    pub layout: Option<Result<Arc<Layout>, String>>,
    /// The roles, or why they cannot be read. See [`look::role_source`](crate::look::role_source).
    #[serde(skip)]
    pub roles: Option<Result<Arc<Roles>, String>>,
    /// The address of each load balancer that has one.
    #[serde(default, with = "pairs", skip_serializing_if = "BTreeMap::is_empty")]
    pub balancers: BTreeMap<Slot, Name>,
    /// Whether every node was asked for its view of the ring, and not just a few.
    pub surveyed: bool,
    /// The node calls that this process started, by serial number. A restart forgets them.
    pub calls: BTreeMap<u64, CallState>,
    /// What those of a backup or a restore have to tell besides.
    #[serde(skip)]
    pub reports: BTreeMap<u64, CallReport>,
    /// The writes that Kubernetes has refused since this look was taken. Other work goes on without them.
    #[serde(skip)]
    pub refused: Vec<(Write, Block)>,
}

impl Observation {
    /// Whether deleting the slot's pod would let a volume go with it.
    pub(crate) fn deletion_loses_data(&self, slot: &Slot) -> bool {
        self.claims.get(slot).is_some_and(|claims| claims.iter().any(|claim| claim.terminating))
            || self.pods.get(slot).is_some_and(|pod| pod.misplaced_data().is_some())
    }
}

/// A kind of write to one object.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Write {
    /// Of the roster.
    Roster,
    /// Of the disruption budget.
    Budget,
    /// Of a StatefulSet's pod template, which includes its creation.
    Template(RackId),
    /// Of its replica count alone.
    Replicas(RackId),
    /// Its deletion.
    Rack(RackId),
    /// Of a pod's ticket.
    Ticket(Slot),
    /// A pod's deletion or eviction.
    Pod(Slot),
    /// Of a claim's size, or its deletion.
    Claim(Uid),
    /// The creation of the trial's pod.
    Trial,
    /// That of the Secret of the role with this resource.
    Login(Name),
}

/// The short-lived pod that tries an image and a configuration.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TrialView {
    /// What it tries, as in [`RackGoal::trial`](crate::RackGoal::trial).
    pub subject: Name,
    /// How far it has come.
    pub outcome: TrialOutcome,
}

/// What has come of a trial.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum TrialOutcome {
    /// Nothing yet.
    Running,
    /// Cassandra has started.
    #[default]
    Passed,
    /// There was no room for it, so it proves nothing.
    NoRoom,
    /// The image cannot be pulled, or Cassandra does not start; this says why.
    Failed(String),
}

/// A rack's StatefulSet.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RackView {
    /// How many pods it asks for.
    pub replicas: u32,
    /// The revision of its pod template.
    pub revision: Name,
    /// The revision of its claim templates.
    pub storage: Name,
    /// Whether its controller has seen this version, so that a new pod gets this template.
    pub synced: bool,
    /// The bytes that each of its claim templates asks for, by the volume's name.
    #[serde(default)]
    pub volumes: BTreeMap<Name, u64>,
    /// Whether it is being deleted.
    #[serde(default)]
    pub terminating: bool,
    /// Whether it is still the one that the cluster's former manager made.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub foreign: bool,
    /// The zone that its pod template names.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub zone: Option<Name>,
    /// The release series of its pod template.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub series: Option<Series>,
    /// That of the template which it had before an upgrade, if it can go back to that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub previous_series: Option<Series>,
    /// Why Kubernetes refuses to make a pod that is missing, in its own words.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub problem: Option<String>,
}

/// The cluster's PodDisruptionBudget.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct BudgetView {
    /// How many pods have to stay ready.
    pub min_available: u32,
    /// Whether Kubernetes would let one more pod be evicted.
    pub allows: bool,
}

/// A pod and what runs in it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PodView {
    /// The pod's UID.
    pub uid: Uid,
    /// Its address, once it has one.
    pub address: Option<IpAddr>,
    /// The revision that it was made from.
    pub revision: Name,
    /// The release series of that revision.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub series: Option<Series>,
    /// Whether it is being deleted.
    pub terminating: bool,
    /// Whether its deletion was asked for a while ago.
    #[serde(default)]
    pub lingering: bool,
    /// Why its Cassandra container cannot run or keeps exiting, in Kubernetes' words.
    pub problem: Option<String>,
    /// The same for any other container. Cassandra runs all the same, but no Service sends it clients.
    #[serde(default)]
    pub side_problem: Option<String>,
    /// Whether Kubernetes says that it is not ready.
    #[serde(default)]
    pub unready: bool,
    /// The ticket that it carries.
    pub ticket: Option<Arc<Ticket>>,
    /// Its launcher's answer.
    pub launcher: Option<LauncherState>,
    /// Cassandra's answer about itself.
    pub node: Option<NodeStatus>,
    /// Cassandra's answer about the ring.
    pub ring: Option<Arc<Ring>>,
    /// How many compactions it has yet to run. That is asked only while a repair is due.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pending_compactions: Option<u64>,
    /// Why a question to the launcher or to Cassandra got no answer.
    pub silence: Option<String>,
    /// How its Cassandra container last ended, if that was a failure and the pod has not been ready since.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_exit: Option<String>,
    /// How its spec puts the data somewhere other than the root of its claim.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub misplaced: Option<Misplaced>,
    /// Whether it runs the first release's launcher, which has no door.
    #[serde(default)]
    pub doorless: bool,
    /// Whether the spec names a store, and the pod has yet to get the container that reaches it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub lacks_store: bool,
    /// Whether it shares its worker's network.
    #[serde(default)]
    pub host_network: bool,
    /// Whether it was made for clients outside Kubernetes.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub exposed: bool,
}

impl PodView {
    /// Whether it is as the cluster's former manager made it.
    pub fn is_inherited(&self) -> bool {
        &*self.revision == INHERITED
    }

    /// Whether its node accepts clients.
    pub(crate) fn serves(&self) -> bool {
        self.node.as_ref().is_some_and(|node| node.serving)
    }

    /// Whether its launcher answers, and has yet to start Cassandra.
    pub(crate) fn is_gated(&self) -> bool {
        self.launcher.as_ref().is_some_and(|launcher| launcher.started.is_none())
    }

    /// Whether it is gated, or cannot get that far.
    pub(crate) fn is_unstarted(&self) -> bool {
        self.is_gated() || (self.problem.is_some() && self.launcher.is_none())
    }

    /// Why what it has in place of its data volume is not the claim.
    pub(crate) fn off_claim(&self) -> Option<&String> {
        self.misplaced.as_ref().map(|misplaced| &misplaced.cause).or(self.launcher.as_ref()?.mount_fault.as_ref())
    }

    /// The stage of TLS that its Cassandra was started with.
    pub(crate) fn encryption(&self) -> Option<Encryption> {
        self.launcher.as_ref().filter(|launcher| launcher.started.is_some()).map(|launcher| launcher.encryption)
    }

    /// The marker on its volume.
    pub(crate) fn marker(&self) -> Option<&Marker> {
        let Volume::Marked(marker) = &self.launcher.as_ref()?.volume else { return None };
        Some(marker)
    }

    /// How its data is misplaced, unless it is known to hold none.
    pub(crate) fn misplaced_data(&self) -> Option<&Misplaced> {
        let is_empty = |launcher: &LauncherState| matches!(launcher.volume, Volume::Empty | Volume::OnlyCommitLog);
        self.misplaced.as_ref().filter(|_| self.address.is_some() && !self.launcher.as_ref().is_some_and(is_empty))
    }
}

/// Why a pod is of no use at present.
pub(crate) fn trouble(pod: Option<&PodView>) -> String {
    let Some(pod) = pod else {
        return "its pod does not exist".into();
    };
    let waiting = pod.launcher.as_ref().and_then(|launcher| launcher.waiting.clone());
    match &pod.node {
        _ if pod.terminating => "its pod is stopping".into(),
        // A container that keeps exiting goes through all the states below, again and again.
        _ if !pod.serves()
            && let Some(problem) = &pod.problem =>
        {
            problem.clone()
        }
        Some(node) if node.mode == Mode::Normal && !node.serving => "it does not accept clients".into(),
        Some(node) if node.mode == Mode::Normal && pod.unready => "its pod is not ready".into(),
        Some(node) => format!("its mode is {:?}", node.mode),
        None => waiting.or(pod.last_exit.clone()).or(pod.silence.clone()).unwrap_or_else(|| "it is starting".into()),
    }
}

/// A pod's spec that keeps the data from the root of its claim.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Misplaced {
    /// The mount or variable that does it.
    pub cause: String,
    /// Whether the data is on no claim at all, and is gone once the pod is.
    pub goes_with_pod: bool,
}

/// A PersistentVolumeClaim.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ClaimView {
    /// Its name.
    pub name: Name,
    /// Its UID.
    pub uid: Uid,
    /// Whether it is being deleted.
    pub terminating: bool,
    /// The name of its volume in the pod.
    #[serde(default)]
    pub volume: Name,
    /// The bytes that it asks for.
    #[serde(default)]
    pub requested: u64,
    /// The bytes that it has, once it is bound.
    pub capacity: Option<u64>,
}

impl ClaimView {
    /// Describes a data claim of unknown size.
    pub fn new(name: Name, uid: Uid, terminating: bool) -> Self {
        Self { name, uid, terminating, volume: DATA_VOLUME.into(), requested: 0, capacity: None }
    }
}

/// What a node says about itself.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct NodeStatus {
    /// Its identity; absent early in its first start.
    pub host: Option<HostId>,
    /// Its operation mode.
    pub mode: Mode,
    /// Whether it accepts CQL connections.
    pub serving: bool,
    /// Its schema version.
    pub schema: Option<Name>,
    /// The bytes of data on its disk.
    pub load: Option<u64>,
    /// Whether a decommission is known to be running. False proves nothing.
    pub decommissioning: bool,
    /// Whether a cleanup is known to be running. False proves nothing.
    pub cleaning: bool,
    /// Whether other maintenance is known to be running: a scrub, a rewrite of old files, a garbage collection, a
    /// major compaction or a rebuild. False proves nothing.
    #[serde(default)]
    pub maintaining: bool,
    /// Whether it is known to be streaming ranges of a member that is being removed. False proves nothing.
    #[serde(default)]
    pub restoring_replicas: bool,
    /// If it leads a removal, the addresses from which it awaits word that their streams have ended.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub removal_awaits: Vec<IpAddr>,
}

/// Cassandra's operation mode.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
#[allow(missing_docs, reason = "these are Cassandra's own names")]
pub enum Mode {
    Starting,
    Joining,
    JoiningFailed,
    Normal,
    Leaving,
    DecommissionFailed,
    Decommissioned,
    Moving,
    Draining,
    /// Empty, or a mode that this build does not know.
    #[default]
    Unknown,
}

/// One node's view of the ring, itself included.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Ring {
    /// Every node that it knows of. A host that has changed its address may appear twice.
    pub peers: Vec<Peer>,
}

impl FromIterator<Peer> for Ring {
    fn from_iter<I: IntoIterator<Item = Peer>>(peers: I) -> Self {
        Self { peers: peers.into_iter().collect() }
    }
}

impl Ring {
    pub(crate) fn has_owner(&self, host: HostId) -> bool {
        self.peers.iter().any(|peer| peer.host == host && peer.owner)
    }

    /// A host whose first try at joining was assassinated has left only that address.
    pub(crate) fn has_left(&self, host: HostId) -> bool {
        let entries = || self.peers.iter().filter(|peer| peer.host == host);
        entries().any(|peer| peer.state == PeerState::Left)
            && entries().all(|peer| peer.state == PeerState::Left || !peer.owner)
    }

    pub(crate) fn shows(&self, host: HostId, state: PeerState) -> bool {
        self.peers.iter().any(|peer| peer.host == host && peer.state == state)
    }
}

/// One entry of a ring view.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Peer {
    /// Its identity.
    pub host: HostId,
    /// Its address.
    pub address: IpAddr,
    /// What it last announced.
    pub state: PeerState,
    /// Whether it owns tokens.
    pub owner: bool,
    /// Whether the viewer hears from it.
    pub alive: bool,
    /// Its datacenter, if the viewer told.
    pub datacenter: Option<Name>,
}

impl Peer {
    /// Describes a peer.
    pub fn new(host: HostId, address: IpAddr, state: PeerState, owner: bool, alive: bool) -> Self {
        Self { host, address, state, owner, alive, datacenter: None }
    }

    /// Adds its datacenter.
    #[must_use]
    pub fn in_datacenter(mut self, datacenter: Option<Name>) -> Self {
        self.datacenter = datacenter;
        self
    }
}

/// A peer's gossip status.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum PeerState {
    /// Bootstrapping.
    Joining,
    /// A full member, running or shut down.
    Normal,
    /// Decommissioning.
    Leaving,
    /// Decommissioned.
    Left,
    /// Dropped by `removenode` or `assassinate`.
    Removed,
    /// Anything else, such as moving or still starting.
    Other,
}

/// How far a node call has come.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum CallState {
    /// No answer yet.
    Running,
    /// No result yet, but the node has named the job, so that another process could wait for it.
    Following(String),
    /// The node reported success.
    Succeeded,
    /// It was refused, it failed, or its answer was lost.
    Failed(String),
}
