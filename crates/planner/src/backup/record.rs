//! The ledger's record of backups and restores.

use ringwright_pod::backup::{Progress, Side};
use serde::{Deserialize, Serialize};

use super::{BackupPolicy, Found, RestoreRequest};
use crate::{BackupId, BackupName, HostId, Name, Timestamp, Uid};

/// What the ledger knows of backups. The store itself has the list of them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct Backups {
    /// The backup that is being made.
    pub running: Option<Backup>,
    /// The last one that was made.
    pub last: Option<Made>,
    /// The last failure since.
    pub failed: Option<Failed>,
    /// The last ID that a backup or a restore was given.
    pub(crate) last_id: Option<BackupId>,
    /// Whether the cluster was founded in order to be restored, and that has yet to end.
    pub is_owed_restore: bool,
    /// The restore that has begun.
    pub restore: Option<Restore>,
}

/// A backup that is being made.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Backup {
    /// What it is called.
    pub name: BackupName,
    /// When it began.
    pub began: Timestamp,
    /// How far it has come.
    pub phase: BackupPhase,
    /// The members when it began. It needs the files of every one.
    pub hosts: Vec<HostId>,
    /// Backups that began before this are removed once it exists.
    pub keep_from: Timestamp,
    /// Whether the nodes ship their commit logs from it on.
    pub ships_log: bool,
    /// The last one that was whole as it began.
    pub after: Option<BackupId>,
    /// When its schema had been stored.
    pub(crate) described: Timestamp,
    pub(crate) store: Name,
    /// The bytes of the nodes that have ended their upload.
    pub(crate) bytes: u64,
}

/// What the nodes do for a backup, in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum BackupPhase {
    /// Each takes a snapshot, while no range moves.
    Snapshot,
    /// One stores the schema. Read after the snapshots, it has every column that they have.
    Describe,
    /// Each stores its snapshot, and clears it.
    Upload,
    /// One makes the backup exist.
    Commit,
    /// One removes what has expired.
    Collect,
    /// It was given up, and each clears its snapshot.
    Clear,
}

/// A backup that exists.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Made {
    /// Its ID.
    pub id: BackupId,
    /// It has every write that was acknowledged by then.
    pub began: Timestamp,
    /// The size of its files.
    pub bytes: u64,
    /// The first time that it can be brought to, if the commit log was shipped.
    pub from: Option<Timestamp>,
    /// The nodes whose commit logs that takes.
    pub(crate) hosts: Vec<HostId>,
    pub(crate) store: Name,
}

impl Made {
    /// One of these sorted `hosts` and of unknown size, as `policy` asks for it.
    pub fn new(id: BackupId, began: Timestamp, hosts: Vec<HostId>, policy: &BackupPolicy) -> Self {
        Self { id, began, bytes: 0, from: policy.point_in_time.then_some(began), hosts, store: policy.store.clone() }
    }
}

/// A backup that failed, or the collection after one.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Failed {
    /// When the backup began.
    pub began: Timestamp,
    /// When it was given up.
    pub at: Timestamp,
    /// Why, for people.
    pub error: String,
    /// An edit may be the cure, so the next try waits only under this generation of the spec.
    pub(crate) generation: i64,
}

/// A restore that has begun.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Restore {
    /// Names its downloads and its snapshot.
    pub id: BackupId,
    /// Its task, unless it is that of a new cluster.
    pub task: Option<Uid>,
    /// What was asked for.
    pub request: RestoreRequest,
    /// How far it has come.
    pub phase: RestorePhase,
    /// The members among which the backup's files are shared out.
    pub hosts: Vec<HostId>,
    /// Those that there were when the download was last whole. A later member has none.
    pub holders: Vec<HostId>,
    /// What its first phase has found.
    pub found: Option<Found>,
    /// Whether tables may have been truncated. From then on it is not given up unless its task is deleted.
    pub discarding: bool,
    /// Changes when any node restarts, and with that forgets to keep its tombstones. There is none until the tables
    /// are ready to be loaded.
    pub round: Option<u64>,
    /// Why it was given up.
    pub error: Option<String>,
}

/// What the nodes do for a restore, in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum RestorePhase {
    /// One finds the backup, and compares it with the cluster.
    Find,
    /// Each downloads and verifies its share.
    Stage,
    /// One makes the keyspaces, types and tables that are missing.
    Create,
    /// Each replays its share of the commit log into staging tables, whose files it adds to its download.
    Replay,
    /// Each takes a snapshot of the tables that existed.
    Preserve,
    /// One truncates those.
    Discard,
    /// Each keeps the tables' tombstones, which could otherwise be purged before the rows that they delete arrive.
    Guard,
    /// Each streams its share to the replicas.
    Load,
    /// Each does so with the roles. They come last, so that no application logs in to tables that are not whole.
    Roles,
    /// One makes the indexes and views.
    Index,
    /// One drops the staging tables.
    Tidy,
    /// Each lets tombstones be purged again, and deletes its download.
    Release,
}

impl Restore {
    /// The store that it reads.
    pub fn side(&self) -> Side {
        if self.task.is_some() { Side::Backup } else { Side::Restore }
    }

    /// Whether it replays the commit log.
    pub fn replays(&self) -> bool {
        self.found.as_ref().is_some_and(|found| found.until.is_some())
    }

    /// What is restored, for people.
    pub(crate) fn source(&self) -> Option<String> {
        let Found { backup, until, .. } = self.found.as_ref()?;
        Some(match (&self.request.source.snapshot, until) {
            (Some(name), _) => format!("snapshot {name}"),
            (None, Some(time)) => format!("backup {} with the commit log until {time}", backup.id),
            (None, None) => format!("backup {}", backup.id),
        })
    }

    /// The name of the snapshot that the call with this serial number takes. No call can thus replace an earlier one's.
    pub fn snapshot(&self, call: u64) -> Name {
        format!("before-restore-{}-{call}", self.id).into()
    }
}

/// What a call for a backup or a restore has to tell, beside its outcome.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CallReport {
    /// How far it has come.
    pub progress: Progress,
    /// The result of [`RestorePhase::Find`].
    pub found: Option<Found>,
}

impl Backups {
    pub(crate) fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub(crate) fn next_id(&mut self, now: Timestamp) -> BackupId {
        *self.last_id.insert(BackupId::next(now, self.last_id))
    }
}

impl RestorePhase {
    /// What is done in it, for people.
    pub(crate) fn doing(self) -> &'static str {
        match self {
            Self::Find => "finding the backup",
            Self::Stage => "downloading and verifying",
            Self::Create => "creating the tables",
            Self::Preserve | Self::Discard => "truncating the tables, after a snapshot",
            Self::Replay => "replaying the commit log",
            Self::Guard | Self::Load | Self::Roles => "loading",
            Self::Index => "creating the indexes and views",
            Self::Tidy | Self::Release => "deleting the downloads",
        }
    }
}

impl BackupPhase {
    /// What is done in it, for people.
    pub(crate) fn doing(self) -> &'static str {
        match self {
            Self::Snapshot => "taking snapshots",
            Self::Describe => "storing the schema",
            Self::Upload => "uploading",
            Self::Commit => "committing",
            Self::Collect => "removing what has expired",
            Self::Clear => "clearing its snapshots, since it was given up",
        }
    }
}
