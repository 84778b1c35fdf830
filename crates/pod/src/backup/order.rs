//! What the operator asks of the container, and what that answers.

use std::collections::BTreeMap;

use ringwright_vocabulary::{BackupId, BackupName, HostId, Name, Timestamp, Uid};
use serde::{Deserialize, Serialize};

use super::{Baseline, Description, Schema, Selection, Side, StoreSettings};

/// A job, and its store. The operator posts it again and again until the reply has an outcome, so a container that
/// has restarted takes the job up where the store or the volume shows that it stood.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs, reason = "their types explain them")]
pub struct Order {
    pub side: Side,
    pub store: StoreSettings,
    pub job: Job,
}

/// Each is harmless to repeat.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
#[allow(missing_docs, reason = "each variant explains its fields")]
pub enum Job {
    /// Note where the commit log stands before a snapshot, and ship it from there on. `last` is the last backup that
    /// is whole.
    Cut { backup: BackupName, host: HostId, baseline: Baseline, last: Option<BackupId> },
    /// Store the description of a backup.
    Describe { backup: BackupName, description: Box<Description> },
    /// Store this node's snapshot.
    Upload { backup: BackupName, host: HostId },
    /// Make the backup exist, if all `hosts` have stored theirs. The progress then has its bytes.
    Commit { backup: BackupName, hosts: Vec<HostId> },
    /// Remove the backups from before `keep_from`, but never `newest`, and whatever no other one needs.
    Collect { newest: BackupName, keep_from: Timestamp },
    /// Answer with the [`Contents`] of a backup.
    Find(Source),
    /// Download and verify the first number's share of the backup's nodes, out of the second, if `spare` more bytes
    /// then fit on the volume.
    Stage {
        restore: BackupId,
        backup: BackupName,
        selection: Selection,
        moment: Moment,
        share: (usize, usize),
        spare: u64,
    },
    /// Add the files of a snapshot of this node to what is [`Staged`]. With a `schema`, they are all that there is.
    Gather { restore: BackupId, snapshot: Name, tables: Vec<Gathered>, schema: Option<Schema> },
    /// Answer with what is [`Staged`].
    Read { restore: BackupId },
    /// Note that a round of loading begins, and answer likewise.
    Seal { restore: BackupId, round: u64 },
    /// Note that a directory has been loaded.
    Loaded { restore: BackupId, directory: String },
    /// Delete what was downloaded.
    Unstage { restore: BackupId },
}

/// Which backup to restore. It is the latest that fits.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Source {
    /// Only those of this cluster. Without it, only one cluster may have any that fit.
    pub cluster: Option<Uid>,
    /// Only the one with this ID.
    pub id: Option<BackupId>,
    /// Only those that began before this.
    pub before: Option<Timestamp>,
    /// How much of the commit log comes with it.
    pub moment: Moment,
    /// In place of a backup, each node's last snapshot whose name is this or begins so.
    pub snapshot: Option<Name>,
}

/// How far a restore goes beyond its backup.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Moment {
    /// Not at all.
    #[default]
    Backup,
    /// To this time.
    At(Timestamp),
    /// As far as the store has the commit log.
    Latest,
}

/// A table whose snapshot is loaded into another, or into itself.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs, reason = "their names explain them")]
pub struct Gathered {
    pub keyspace: Name,
    pub table: Name,
    pub into: Name,
}

/// How far a job has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Progress {
    /// The bytes that are behind it.
    pub done: u64,
    /// All its bytes.
    pub total: u64,
    /// How long the rest takes at the present rate.
    pub seconds_left: Option<u64>,
}

/// The answer to an [`Order`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reply {
    /// How far the job has come.
    pub progress: Progress,
    /// How it has ended. This is told once, and the same order then starts the job again.
    pub outcome: Option<Result<Answer, String>>,
}

/// What a job has found.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[allow(missing_docs, reason = "their types explain them")]
pub enum Answer {
    Done,
    Contents(Box<Contents>),
    Staged(Staged),
}

/// What is in a backup.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Contents {
    /// Which it is.
    pub backup: BackupName,
    /// Its cluster.
    pub description: Description,
    /// The bytes of each table on all nodes together, by its folder.
    pub sizes: BTreeMap<String, u64>,
    /// If the commit log is to be replayed, the time until which that brings back every write.
    pub until: Option<Timestamp>,
}

/// What a node has downloaded. From here on a restore does not need the store.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Staged {
    /// The backup's schema.
    pub schema: Schema,
    /// Which share of the backup it is.
    pub share: (usize, usize),
    /// The segments of the commit log that have yet to be turned into SSTables.
    pub segments: Vec<String>,
    /// The bytes in each directory of SSTables.
    pub directories: BTreeMap<String, u64>,
    /// The round of loading. Once there is one, no table may be truncated any more.
    pub round: Option<u64>,
    /// The directories that have been loaded in that round.
    pub loaded: Vec<String>,
}
