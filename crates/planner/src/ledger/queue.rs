//! The one queue of pending work, with the latest try at each piece.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{HostId, Name, Timestamp, Uid};

/// A kind of work.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum WorkKind {
    /// The member drops what it no longer owns.
    Cleanup,
    /// Its ranges of the keyspace in the scope, or of every one, are repaired.
    Repair,
    /// It coordinates a segment of a repair.
    Segment,
    /// It ends its part in a segment that has run out of time.
    AbortRepairs,
    /// It repairs `system_auth`.
    RepairRoles,
    /// It copies the keyspace in the scope from another datacenter.
    Rebuild,
    /// It takes the snapshot that comes before an upgrade.
    Snapshot,
    /// It rewrites its files in the current format.
    UpgradeSstables,
    /// It takes the retired hosts out of its table of peers.
    ForgetPeers,
    /// It restarts once it has room, since a full volume has stopped the launcher run in the scope from serving.
    RestartWithRoom,
    /// It leaves the ring.
    Decommission,
    /// The dead host is dropped from the ring.
    RemoveNode,
    /// Its removal is ended, since that waits for word which cannot come.
    ForceRemoveNode,
    /// The replication of the keyspace in the scope changes.
    AlterKeyspace,
    /// The superuser gets its password, and the `cassandra` role is disabled.
    SecureLogins,
    /// A joining node starts again after its streaming failed.
    RetryJoin,
    /// A replacement does.
    RetryReplacement,
    /// A member ends the gossip about a node that died at the address in the scope while it was joining.
    Assassinate,
    /// A joiner waits until the members listen again to the addresses of its earlier tries.
    Quarantine,
    /// The member does its next part of the task whose ID is the scope.
    Task,
    /// It does its part in the present phase of a backup.
    Backup,
    /// The same for a restore.
    Restore,
    /// The declared keyspace in the scope is created.
    CreateKeyspace,
    /// The role in the scope is made as it is declared.
    Role,
}

/// One piece of work.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Work {
    /// What is to be done.
    pub kind: WorkKind,
    /// What it is limited to, as its kind says.
    pub scope: Option<Name>,
    /// The host that it is about.
    pub host: Option<HostId>,
}

impl From<WorkKind> for Work {
    fn from(kind: WorkKind) -> Self {
        Self { kind, scope: None, host: None }
    }
}

impl WorkKind {
    /// Whether it is a call about a segment, whose result goes into the record of repairs.
    pub fn is_segments(self) -> bool {
        matches!(self, Self::Segment | Self::AbortRepairs)
    }

    /// Whether it has its own count of tries and its own locks, and is none of the cluster's own work.
    pub(crate) fn is_aside(self) -> bool {
        self.is_segments() || matches!(self, Self::Task | Self::Backup | Self::CreateKeyspace | Self::Role)
    }

    pub(crate) fn on(self, host: HostId) -> Work {
        Work::from(self).on(host)
    }

    pub(crate) fn within(self, scope: impl Into<Name>) -> Work {
        Work { scope: Some(scope.into()), ..self.into() }
    }
}

impl Work {
    pub(crate) fn on(&self, host: HostId) -> Self {
        Self { host: Some(host), ..self.clone() }
    }
}

/// The latest try at a piece of work.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Attempt {
    /// The call's serial number, under which its result is reported.
    pub call: u64,
    /// How many tries there have been.
    pub count: u32,
    /// When the try began or, once `ended`, when it failed.
    pub at: Timestamp,
    /// Whether this try's failure has been recorded.
    pub ended: bool,
    /// The latest error.
    pub error: Option<String>,
    /// The node's name for the work, and the launcher run in which that name holds.
    pub job: Option<(String, Uid)>,
}

/// The work that is owed, or was tried and has not yet succeeded.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Vec<Stored>", into = "Vec<Stored>")]
pub struct Queue(BTreeMap<Work, Option<Box<Attempt>>>);

impl Queue {
    /// All work of one kind.
    pub fn of(&self, kind: WorkKind) -> impl Iterator<Item = &Work> + Clone {
        self.0.range(Work::from(kind)..).map(|(work, _)| work).take_while(move |work| work.kind == kind)
    }

    /// The work that has been tried.
    pub fn attempts(&self) -> impl Iterator<Item = (&Work, &Attempt)> {
        self.0.iter().filter_map(|(work, attempt)| Some((work, attempt.as_deref()?)))
    }

    /// Drops the work for which `keep` is false.
    pub fn retain(&mut self, keep: impl Fn(&Work) -> bool) {
        self.0.retain(|work, _| keep(work));
    }

    pub(crate) fn has(&self, kind: WorkKind) -> bool {
        self.of(kind).next().is_some()
    }

    pub(crate) fn contains(&self, work: &Work) -> bool {
        self.0.contains_key(work)
    }

    pub(crate) fn attempt(&self, work: &Work) -> Option<&Attempt> {
        self.0.get(work)?.as_deref()
    }

    pub(crate) fn attempt_mut(&mut self, work: &Work) -> Option<&mut Attempt> {
        self.0.get_mut(work)?.as_deref_mut()
    }

    pub(crate) fn set_attempt(&mut self, work: Work, attempt: Attempt) -> &mut Attempt {
        self.0.entry(work).or_default().insert(Box::new(attempt))
    }

    /// Has each of `hosts` owe `work`.
    pub(crate) fn owe(&mut self, work: impl Into<Work>, hosts: impl IntoIterator<Item = HostId>) {
        let work = work.into();
        hosts.into_iter().for_each(|host| _ = self.0.entry(work.on(host)).or_default());
    }

    /// Makes sure that no call which is already under way counts for work of this kind.
    pub(crate) fn start_afresh(&mut self, kind: WorkKind) {
        self.0.iter_mut().filter(|(work, _)| work.kind == kind).for_each(|(_, attempt)| *attempt = None);
    }

    pub(crate) fn remove(&mut self, work: &Work) {
        self.0.remove(work);
    }

    pub(crate) fn clear(&mut self, kind: WorkKind) {
        self.retain(|work| work.kind != kind);
    }
}

/// Hosts that owe the same untried work share an entry, since the ledger has to fit into a ConfigMap.
#[derive(Serialize, Deserialize)]
struct Stored {
    kind: WorkKind,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    scope: Option<Name>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    hosts: Vec<HostId>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    attempt: Option<Box<Attempt>>,
}

impl From<Queue> for Vec<Stored> {
    fn from(queue: Queue) -> Self {
        let mut stored = Self::new();
        for (Work { kind, scope, host }, attempt) in queue.0 {
            let is_alike = |last: &&mut Stored| {
                (last.kind, &last.scope, &last.attempt, &attempt) == (kind, &scope, &None, &None)
                    && !last.hosts.is_empty()
            };
            match stored.last_mut().filter(is_alike) {
                Some(last) => last.hosts.extend(host),
                None => stored.push(Stored { kind, scope, hosts: host.into_iter().collect(), attempt }),
            }
        }
        stored
    }
}

impl From<Vec<Stored>> for Queue {
    fn from(stored: Vec<Stored>) -> Self {
        let entries = stored.into_iter().flat_map(|Stored { kind, scope, hosts, attempt }| {
            let nobody = hosts.is_empty().then_some(None);
            let hosts = hosts.into_iter().map(Some).chain(nobody);
            hosts.map(move |host| (Work { kind, scope: scope.clone(), host }, attempt.clone()))
        });
        Self(entries.collect())
    }
}
