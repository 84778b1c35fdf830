//! The operator's only memory: one versioned document per cluster, written by compare-and-swap.

mod in_flight;
mod work;

use std::{
    collections::{BTreeMap, BTreeSet},
    net::IpAddr,
};

use serde::{Deserialize, Serialize};

pub use self::{
    in_flight::{Change, Rescue, Restart, Upgrade},
    work::{Attempt, Work},
};
use crate::{
    Encryption, HostId, Name, Replication, Slot, Source, Timestamp, Uid,
    ids::pairs,
    launch::{Identity, Roster},
    task::{Finished, TaskRun},
};

/// How many retired host IDs and discarded claims are remembered. Cassandra itself refuses older departed volumes.
const REMEMBERED: usize = 128;
const SEEDS_PER_DATACENTER: usize = 3;

/// What is known about a cluster, and what has been promised.
///
/// Outside of Ringwright it is a value to store, compare and hand back to [`decide`](crate::decide).
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Ledger {
    /// The format's version.
    #[doc(hidden)]
    pub version: u32,
    /// The newest spec that has been acted on.
    #[doc(hidden)]
    pub source: Source,
    /// The resource before this one. Creation times are whole seconds, so they alone cannot always order two.
    pub(crate) previous_source: Option<Uid>,
    /// The cluster's identity; absent while it is being recovered from the volumes.
    #[doc(hidden)]
    pub cluster: Option<Identity>,
    /// The nodes that own tokens.
    #[serde(with = "pairs")]
    #[doc(hidden)]
    pub members: BTreeMap<Slot, Member>,
    /// The topology change in flight.
    #[doc(hidden)]
    pub change: Option<Change>,
    /// The addresses that the joining node has been allowed to use. It may own tokens at any of them.
    pub(crate) joiner_addresses: Vec<IpAddr>,
    /// Addresses of dead joiners that may have been assassinated. No newcomer starts at one until the change and the
    /// rescue have ended.
    #[serde(default)]
    pub(crate) barred_addresses: Vec<IpAddr>,
    /// The dead member that is being removed or replaced. This goes before `change`, which it may be holding up.
    #[doc(hidden)]
    pub rescue: Option<Rescue>,
    /// Whether evictions are to be refused, until the change and the rescue have ended.
    #[serde(default)]
    pub(crate) guarded: bool,
    /// The restarts in flight. Several are all in one rack.
    #[serde(default)]
    #[doc(hidden)]
    pub restarts: Vec<Restart>,
    /// The members that a rollout with a canary count has restarted, each with the revision that it got.
    #[serde(default, with = "pairs")]
    pub(crate) canaries: BTreeMap<Slot, Name>,
    /// The change of release series that has begun, and has not been finalized or taken back.
    #[doc(hidden)]
    pub upgrade: Option<Upgrade>,
    /// The stage of TLS between nodes that they are to start with.
    #[serde(default)]
    #[doc(hidden)]
    pub encryption: Encryption,
    /// Whether nodes are to offer TLS to clients.
    #[serde(default)]
    #[doc(hidden)]
    pub offers_client_tls: bool,
    /// Whether the nodes have been told to stop.
    #[serde(default)]
    #[doc(hidden)]
    pub stopped: bool,
    /// Nodes of a ring that someone else runs.
    #[serde(default)]
    #[doc(hidden)]
    pub extra_seeds: Vec<String>,
    /// Datacenters of ours that have gone, and that a system keyspace may still name.
    #[serde(default)]
    pub(crate) former_datacenters: BTreeSet<Name>,
    /// The tasks that have begun.
    #[serde(default)]
    #[doc(hidden)]
    pub tasks: Vec<TaskRun>,
    /// The latest tasks that have been run, oldest first.
    #[serde(default, rename = "finishedTasks")]
    pub(crate) finished: Vec<Finished>,
    /// Members that may have missed writes.
    #[serde(default)]
    #[doc(hidden)]
    pub repairs: BTreeSet<HostId>,
    /// Members whose table of peers may still hold a host that has been replaced.
    #[serde(default)]
    #[doc(hidden)]
    pub stale_peers: BTreeSet<HostId>,
    /// For each keyspace, the members that have yet to copy it from another datacenter.
    #[serde(default)]
    pub(crate) rebuilds: BTreeMap<Name, BTreeSet<HostId>>,
    /// Members that may hold files in the format of the last release series.
    #[serde(default)]
    pub(crate) rewrites: BTreeSet<HostId>,
    /// Members that may hold data which they no longer own.
    #[doc(hidden)]
    pub cleanups: BTreeSet<HostId>,
    /// The state of roles and their keyspace.
    #[doc(hidden)]
    pub auth: Auth,
    /// Node calls that were started and have not yet succeeded.
    #[doc(hidden)]
    pub attempts: Vec<Attempt>,
    /// The serial number of the latest node call.
    #[doc(hidden)]
    pub last_call: u64,
    /// When a node last started or was told to.
    #[doc(hidden)]
    pub last_start: Option<Timestamp>,
    /// Hosts that have left, oldest first.
    #[doc(hidden)]
    pub retired: Vec<HostId>,
    /// Claims that are proven to hold nothing that the ring needs, oldest first.
    #[doc(hidden)]
    pub discarded: Vec<Uid>,
}

/// A node that owns tokens.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Member {
    /// Its identity.
    pub host: HostId,
    /// Where its peers last knew it.
    pub address: Option<IpAddr>,
    /// The UID of each of its claims, by claim name.
    pub claims: std::sync::Arc<BTreeMap<Name, Uid>>,
    /// When Cassandra last started on it.
    pub started: Option<Timestamp>,
    /// The addresses that it has been allowed to start at since it last served.
    #[serde(default, skip_serializing_if = "Vec::is_empty", rename = "startingAt")]
    pub starting_at: Vec<IpAddr>,
    /// The filesystem that its data was last seen on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub filesystem: Option<Name>,
}

impl Member {
    /// A member of which only the identity is known yet.
    pub fn new(host: HostId) -> Self {
        Self {
            host,
            address: None,
            claims: Default::default(),
            started: None,
            starting_at: Vec::new(),
            filesystem: None,
        }
    }

    /// Every address that its peers may know it by.
    pub(crate) fn addresses(&self) -> impl Iterator<Item = IpAddr> {
        self.address.into_iter().chain(self.starting_at.iter().copied())
    }
}

/// The state of roles and their keyspace.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Auth {
    /// Whether the superuser exists and the `cassandra` role is disabled.
    pub secured: bool,
    /// The replication of `system_auth` that `repairs` was worked out for.
    pub replication: Option<Replication>,
    /// Members that have yet to repair `system_auth`.
    pub repairs: BTreeSet<HostId>,
}

impl Ledger {
    /// The format version that this build reads and writes.
    #[doc(hidden)]
    pub const VERSION: u32 = 1;

    /// A ledger with no members.
    #[doc(hidden)]
    pub fn new(source: Source, cluster: Option<Identity>) -> Self {
        Self {
            version: Self::VERSION,
            source,
            previous_source: None,
            cluster,
            members: BTreeMap::new(),
            change: None,
            joiner_addresses: Vec::new(),
            barred_addresses: Vec::new(),
            rescue: None,
            guarded: false,
            restarts: Vec::new(),
            canaries: BTreeMap::new(),
            upgrade: None,
            encryption: Encryption::Off,
            offers_client_tls: false,
            stopped: false,
            extra_seeds: Vec::new(),
            former_datacenters: BTreeSet::new(),
            tasks: Vec::new(),
            finished: Vec::new(),
            repairs: BTreeSet::new(),
            stale_peers: BTreeSet::new(),
            rebuilds: BTreeMap::new(),
            rewrites: BTreeSet::new(),
            cleanups: BTreeSet::new(),
            auth: Auth::default(),
            attempts: Vec::new(),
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
    #[doc(hidden)]
    pub fn may_hold_data(&self) -> bool {
        !self.members.is_empty()
            || self.rescue.is_some()
            || matches!(self.change, Some(Change::Join { ticketed: true, .. }))
    }

    /// What launchers are told about the cluster.
    #[doc(hidden)]
    pub fn roster(&self) -> Roster {
        let mut staying: Vec<&Slot> = self.members.keys().filter(|slot| Some(*slot) != self.leaver()).collect();
        // Low ordinals leave last, and taking them in this order spreads the seeds over the racks.
        staying.retain(|slot| (slot.ordinal as usize) < SEEDS_PER_DATACENTER);
        staying.sort_by_key(|slot| (&slot.rack.datacenter, slot.ordinal));
        let seeds = staying.chunk_by(|a, b| a.rack.datacenter == b.rack.datacenter);
        let mut roster = Roster {
            version: crate::launch::VERSION,
            cluster: self.cluster.as_ref().map(|identity| identity.id.clone()),
            seeds: seeds.flat_map(|slots| slots.iter().take(SEEDS_PER_DATACENTER)).map(|&slot| slot.clone()).collect(),
            members: self.members.iter().map(|(slot, member)| (member.host, slot.clone())).collect(),
            addresses: self.members.values().flat_map(|one| one.addresses().map(|at| (one.host, at))).collect(),
            reserved: self.joiner_addresses.clone(),
            retired: self.retired.clone(),
            extra_seeds: self.extra_seeds.clone(),
            encryption: self.encryption,
            offers_client_tls: self.offers_client_tls,
            storage_mode: self.cluster.as_ref().and_then(|cluster| cluster.pins.storage_mode()).map(str::to_owned),
        };
        match &self.rescue {
            Some(Rescue::Removal { host }) => roster.retired.push(*host),
            Some(Rescue::Replacement { host, address, reserved, .. }) => {
                roster.addresses.extend(address.map(|address| (*host, address)));
                roster.reserved.extend(reserved);
            }
            None => {}
        }
        roster
    }

    /// Where a replacement is under way.
    #[doc(hidden)]
    pub fn replacement(&self) -> Option<&Slot> {
        match &self.rescue {
            Some(Rescue::Replacement { slot, .. }) => Some(slot),
            _ => None,
        }
    }

    pub(crate) fn is_restarting(&self, slot: &Slot) -> bool {
        self.restarts.iter().any(|restart| restart.slot == *slot)
    }

    /// The task whose turn it is.
    pub(crate) fn open_task(&self) -> Option<&TaskRun> {
        self.tasks.iter().find(|run| run.queued && run.end.is_none())
    }

    pub(crate) fn open_task_mut(&mut self) -> Option<&mut TaskRun> {
        self.tasks.iter_mut().find(|run| run.queued && run.end.is_none())
    }

    /// Takes in a new member. It got its data from nodes that may themselves lack some, so it shares their debts.
    pub(crate) fn welcome(&mut self, slot: &Slot, member: Member) {
        let local = self.members.iter().filter(|(other, _)| other.rack.datacenter == slot.rack.datacenter);
        for owing in [&mut self.repairs, &mut self.stale_peers].into_iter().filter(|owing| !owing.is_empty()) {
            owing.insert(member.host);
        }
        for owing in self.rebuilds.values_mut() {
            if local.clone().any(|(_, other)| owing.contains(&other.host)) {
                owing.insert(member.host);
            }
        }
        self.former_datacenters.remove(&slot.rack.datacenter);
        self.members.insert(slot.clone(), member);
    }

    pub(crate) fn leaver(&self) -> Option<&Slot> {
        self.change.as_ref().filter(|change| matches!(change, Change::Departure { .. })).map(Change::slot)
    }

    pub(crate) fn joiner(&self) -> Option<&Slot> {
        self.change.as_ref().filter(|change| matches!(change, Change::Join { .. })).map(Change::slot)
    }

    pub(crate) fn attempt(&self, work: &Work) -> Option<&Attempt> {
        self.attempts.iter().find(|attempt| attempt.work == *work)
    }

    pub(crate) fn forget(&mut self, work: &Work) {
        self.attempts.retain(|attempt| attempt.work != *work);
    }

    /// Drops the member in `slot`, with all that it owed.
    pub(crate) fn retire(&mut self, slot: &Slot) -> Option<Member> {
        let member = self.members.remove(slot)?;
        remember(&mut self.retired, member.host);
        // Its repair was also for others, so the debts are worked out again.
        self.auth.replication.take_if(|_| self.auth.repairs.contains(&member.host));
        let snapshots = self.upgrade.as_mut().map(|upgrade| &mut upgrade.snapshots);
        let debts =
            [&mut self.cleanups, &mut self.auth.repairs, &mut self.repairs, &mut self.stale_peers, &mut self.rewrites];
        for owing in debts.into_iter().chain(snapshots).chain(self.rebuilds.values_mut()) {
            owing.remove(&member.host);
        }
        self.rebuilds.retain(|_, owing| !owing.is_empty());
        self.attempts.retain(|attempt| attempt.work.host() != Some(member.host));
        self.restarts.retain(|restart| restart.slot != *slot);
        if self.members.keys().all(|other| other.rack.datacenter != slot.rack.datacenter) {
            self.former_datacenters.insert(slot.rack.datacenter.clone());
        }
        Some(member)
    }

    pub(crate) fn reserve(&mut self, address: IpAddr) {
        remember(&mut self.joiner_addresses, address);
    }

    /// Ends the change in flight.
    pub(crate) fn end_change(&mut self) {
        self.change = None;
        self.joiner_addresses.clear();
        self.forget(&Work::RetryJoin);
        self.forget(&Work::Quarantine);
        self.relax();
    }

    pub(crate) fn end_rescue(&mut self) {
        self.rescue = None;
        self.attempts.retain(|attempt| !matches!(attempt.work, Work::Remove(_) | Work::RetryReplacement));
        self.relax();
    }

    /// Drops what holds only while a change or a rescue is in flight.
    fn relax(&mut self) {
        if self.change.is_none() && self.rescue.is_none() {
            self.guarded = false;
            self.barred_addresses.clear();
            self.attempts.retain(|attempt| !matches!(attempt.work, Work::Banish(_)));
        }
    }

    pub(crate) fn discard(&mut self, claim: Uid) {
        remember(&mut self.discarded, claim);
    }
}

pub(crate) fn remember<T: PartialEq>(list: &mut Vec<T>, item: T) {
    if !list.contains(&item) {
        list.push(item);
        list.drain(..list.len().saturating_sub(REMEMBERED));
    }
}
