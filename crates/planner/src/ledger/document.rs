//! The ledger itself.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::IpAddr,
    sync::Arc,
};

use ringwright_pod::{Founder, Identity};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};
use serde_json::Value;

use super::{
    member::Member,
    phases::{
        Change, DeadMember, Decommission, DecommissionPhase, Founding, FoundingPhase, Join, JoinPhase, Replacement,
        Restart, Takeover, TakeoverPhase, Upgrade,
    },
    queue::Queue,
    version_1,
};
use crate::{
    Encryption, HostId, Name, RackSizes, Replication, Slot, Source, Timestamp, Uid,
    backup::Backups,
    declared::{ManagedRole, ReplicationChange},
    pairs,
    repair::Repairs,
    task::{Finished, TaskRun},
};

/// What is known about a cluster, and what has been promised.
///
/// Store it as JSON and hand it back to [`decide`](crate::decide). One of an earlier format is migrated as it is read.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(remote = "Self", rename_all = "camelCase")]
#[non_exhaustive]
pub struct Ledger {
    version: u32,
    /// The newest spec that has been acted on.
    pub source: Source,
    /// The resource before this one. Creation times are whole seconds, so they alone cannot always order two.
    pub(crate) previous_source: Option<Uid>,
    /// The cluster's identity; absent while it is being recovered from the volumes.
    pub cluster: Option<Identity>,
    /// The nodes that own tokens.
    #[serde(with = "pairs")]
    pub members: BTreeMap<Slot, Member>,
    /// The founding of the ring, until its nodes serve.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub founding: Option<Founding>,
    /// The adoption of a running cluster.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub adoption: Option<Takeover>,
    /// What is being tried, for as long as its pod may exist.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub trial: Option<Name>,
    /// What has been tried of the spec, and may be rolled out.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) tried: Vec<Name>,
    /// The join or decommission in flight.
    pub change: Option<Change>,
    /// The member that is being removed or replaced. It may be holding up `change`.
    pub dead_member: Option<DeadMember>,
    /// Replacements that were Blocked, and have let that of `dead_member` go first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub set_aside: Vec<Replacement>,
    /// Addresses of dead joiners that may have been assassinated. No new node starts at one until those two have ended.
    #[serde(default)]
    pub(crate) barred_addresses: Vec<IpAddr>,
    /// Whether evictions are to be refused, since ranges may be moving.
    pub(crate) budget_closed: bool,
    /// The restarts in flight. Several are all in one rack.
    #[serde(default)]
    pub restarts: Vec<Restart>,
    /// The members that a rollout with a canary count has restarted, each with the revision that it got.
    #[serde(default, with = "pairs")]
    pub(crate) canaries: BTreeMap<Slot, Name>,
    /// The change of release series that has begun, and has not been finalized or taken back.
    pub upgrade: Option<Upgrade>,
    /// The stage of TLS between nodes that they are to start with.
    #[serde(default)]
    pub encryption: Encryption,
    /// Whether nodes are to offer TLS to clients.
    #[serde(default)]
    pub offers_client_tls: bool,
    /// Whether the nodes have been told to stop.
    #[serde(default)]
    pub stopped: bool,
    /// Nodes of a ring that someone else runs.
    #[serde(default)]
    pub extra_seeds: Vec<String>,
    /// Datacenters of ours that have gone, and that a system keyspace may still name.
    #[serde(default)]
    pub(crate) former_datacenters: BTreeSet<Name>,
    /// The tasks that have begun.
    #[serde(default)]
    pub tasks: Vec<TaskRun>,
    /// The latest tasks that have been run, oldest first.
    #[serde(default)]
    pub(crate) finished_tasks: Vec<Finished>,
    /// The work that is owed or under way.
    pub pending: Queue,
    /// How fresh each range is, and the segments of repair that run.
    #[serde(default, skip_serializing_if = "Repairs::is_empty", rename = "repair")]
    pub repairs: Repairs,
    /// The backups, and a restore.
    #[serde(default, skip_serializing_if = "Backups::is_empty")]
    pub backups: Backups,
    /// The state of roles and their keyspace.
    pub logins: Logins,
    /// The step that the replication of a declared keyspace is taking.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replication: Option<ReplicationChange>,
    /// For each keyspace whose replication we have changed, the newest resource that has been acted on.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) altered: BTreeMap<Name, Source>,
    /// The roles that resources manage, by their names in Cassandra.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub roles: BTreeMap<Name, ManagedRole>,
    /// The address of each node's load balancer.
    #[serde(default, with = "pairs", skip_serializing_if = "BTreeMap::is_empty")]
    pub balancers: BTreeMap<Slot, Name>,
    /// The serial number of the latest node call.
    pub last_call: u64,
    /// When a node last started or was told to.
    pub last_start: Option<Timestamp>,
    /// Hosts that have left, oldest first.
    pub retired: Vec<HostId>,
    /// Claims that are proven to hold nothing that the ring needs, oldest first.
    pub discarded: Vec<Uid>,
}

impl Serialize for Ledger {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        Self::serialize(self, to)
    }
}

impl<'de> Deserialize<'de> for Ledger {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let stored = Value::deserialize(from)?;
        // A newer ledger may well parse, and would lose fields when written back.
        let current = match stored["version"].as_u64() {
            Some(1) => version_1::migrate(stored),
            Some(version) if version == u64::from(Self::VERSION) => stored,
            _ => return Err(D::Error::custom(format!("format {} is unknown to this release", stored["version"]))),
        };
        Self::deserialize(current).map_err(D::Error::custom)
    }
}

/// The state of roles and their keyspace.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Logins {
    /// Whether the superuser exists and the `cassandra` role is disabled.
    pub secured: bool,
    /// Whether that role was left as it was, after all.
    #[serde(default, skip_serializing_if = "std::ops::Not::not", rename = "keepsDefaultRole")]
    pub keeps_default_role: bool,
    /// The replication of `system_auth` that its pending repairs were worked out for.
    pub replication: Option<Replication>,
}

impl Ledger {
    /// Whether the nodes ask for passwords.
    pub fn has_passwords(&self) -> bool {
        self.cluster.as_ref().is_some_and(|cluster| cluster.pins.authentication)
    }

    /// The format that this release writes. It also reads every earlier one.
    pub const VERSION: u32 = 2;

    /// A ledger with no members.
    pub fn new(source: Source, cluster: Option<Identity>) -> Self {
        Self {
            version: Self::VERSION,
            source,
            previous_source: None,
            cluster,
            members: BTreeMap::new(),
            founding: None,
            adoption: None,
            trial: None,
            tried: Vec::new(),
            change: None,
            dead_member: None,
            set_aside: Vec::new(),
            barred_addresses: Vec::new(),
            budget_closed: false,
            restarts: Vec::new(),
            canaries: BTreeMap::new(),
            upgrade: None,
            encryption: Encryption::Off,
            offers_client_tls: false,
            stopped: false,
            extra_seeds: Vec::new(),
            former_datacenters: BTreeSet::new(),
            tasks: Vec::new(),
            finished_tasks: Vec::new(),
            pending: Queue::default(),
            repairs: Repairs::default(),
            backups: Backups::default(),
            logins: Logins::default(),
            replication: None,
            altered: BTreeMap::new(),
            roles: BTreeMap::new(),
            balancers: BTreeMap::new(),
            last_call: 0,
            last_start: None,
            retired: Vec::new(),
            discarded: Vec::new(),
        }
    }

    /// Whether something newer than `source` has already been acted on, so that `source` is a stale read.
    pub(crate) fn is_past(&self, source: &Source) -> bool {
        if source.uid == self.source.uid {
            source.generation < self.source.generation
        } else {
            source.created < self.source.created || self.previous_source.as_ref() == Some(&source.uid)
        }
    }

    /// Whether Cassandra may ever have run in this cluster.
    pub fn may_hold_data(&self) -> bool {
        !self.members.is_empty()
            || self.dead_member.is_some()
            || self.founders().is_some()
            || self.join().is_some_and(|join| join.phase == JoinPhase::Ticketed)
    }

    /// Whether a member is joining, leaving, being given up or being restarted.
    pub fn is_changing(&self) -> bool {
        self.founding.is_some() || self.change.is_some() || self.dead_member.is_some() || !self.restarts.is_empty()
    }

    /// Whether an adoption can still be rolled back, so that nothing else is done to the cluster.
    pub fn is_adopting(&self) -> bool {
        self.adoption.as_ref().is_some_and(|one| one.phase != TakeoverPhase::Finalized)
    }

    pub(crate) fn is_rolling_back(&self) -> bool {
        self.adoption.as_ref().is_some_and(|one| one.phase == TakeoverPhase::RollingBack)
    }

    /// Whether routine repair has work: a range is due, or a member has missed writes.
    pub(crate) fn wants_repair(&self, now: Timestamp) -> bool {
        self.members.values().any(|member| member.missed_until.is_some())
            || self.repairs.sets.iter().any(|set| set.routine && set.is_due(self.repairs.partitioner.ring(), now))
    }

    /// How many members each rack has. One that is being replaced still counts.
    pub fn rack_sizes(&self) -> RackSizes {
        self.members.keys().chain(self.replacement_slots()).collect()
    }

    /// The slots that have a node, or are about to get one.
    pub fn slots(&self) -> impl Iterator<Item = &Slot> {
        self.members.keys().chain(self.new_nodes())
    }

    pub(crate) fn new_nodes(&self) -> impl Iterator<Item = &Slot> {
        self.founding_slots().iter().chain(self.joiner()).chain(self.replacement_slots())
    }

    /// The founders, while they are being made ready.
    pub fn founders(&self) -> Option<&Arc<[Founder]>> {
        let Some(Founding { phase: FoundingPhase::Planned(founders), .. }) = &self.founding else { return None };
        Some(founders)
    }

    /// The slots of founders that are no members yet.
    pub(crate) fn founding_slots(&self) -> &[Slot] {
        let is_open = |one: &&Founding| matches!(one.phase, FoundingPhase::Recorded | FoundingPhase::Planned(_));
        self.founding.as_ref().filter(is_open).map_or(&[], |founding| &founding.slots)
    }

    /// The join in flight.
    pub fn join(&self) -> Option<&Join> {
        let Some(Change::Join(join)) = &self.change else { return None };
        Some(join)
    }

    /// The decommission in flight.
    pub fn decommission(&self) -> Option<&Decommission> {
        let Some(Change::Decommission(decommission)) = &self.change else { return None };
        Some(decommission)
    }

    /// The replacement in flight.
    pub fn replacement(&self) -> Option<&Replacement> {
        let Some(DeadMember::Replacement(replacement)) = &self.dead_member else { return None };
        Some(replacement)
    }

    /// That one, and those that are set aside.
    pub fn replacements(&self) -> impl Iterator<Item = &Replacement> {
        self.replacement().into_iter().chain(&self.set_aside)
    }

    pub(crate) fn replacement_slots(&self) -> impl Iterator<Item = &Slot> {
        self.replacements().map(|replacement| &replacement.slot)
    }

    pub(crate) fn replacement_in(&self, slot: &Slot) -> Option<&Replacement> {
        self.replacements().find(|replacement| replacement.slot == *slot)
    }

    pub(crate) fn replacement_of(&self, host: HostId) -> Option<&Replacement> {
        self.replacements().find(|replacement| replacement.host == host)
    }

    pub(crate) fn joiner(&self) -> Option<&Slot> {
        self.join().filter(|join| join.phase != JoinPhase::Abandoned).map(|join| &join.slot)
    }

    pub(crate) fn joiner_addresses(&self) -> &[IpAddr] {
        self.join().map_or(&[], |join| &join.addresses)
    }

    pub(crate) fn leaver(&self) -> Option<&Slot> {
        self.decommission().filter(|one| one.phase != DecommissionPhase::Retired).map(|one| &one.slot)
    }

    /// Whether the member in `slot` has announced that it has left.
    pub(crate) fn has_left(&self, slot: &Slot) -> bool {
        self.decommission().is_some_and(|one| one.phase == DecommissionPhase::Left && one.slot == *slot)
    }

    pub(crate) fn is_giving_up(&self, host: HostId) -> bool {
        self.dead_member.as_ref().is_some_and(|dead| dead.host() == host) || self.replacement_of(host).is_some()
    }

    pub(crate) fn is_restarting(&self, slot: &Slot) -> bool {
        self.restarts.iter().any(|restart| restart.slot == *slot)
    }
}
