//! How a node's commit log reaches the store.
//!
//! Cassandra has the launcher link each segment into the spool before it deletes one. The `backup` container reads
//! them from both places, and keeps its record in the spool. So whoever removes the spool also makes the gap known.

use std::{
    collections::BTreeMap,
    fmt,
    path::{Path, PathBuf},
};

use ringwright_vocabulary::{BackupId, HostId, Name, Timestamp};
use serde::{Deserialize, Serialize};

use crate::mounts;

/// The file in the spool that has what is [`Shipped`].
pub const SHIPPED: &str = "shipped.json";
/// The file of Cassandra's configuration that has it call the launcher.
pub const ARCHIVING: &str = "commitlog_archiving.properties";

/// The commit log's directory, and the spool. A link cannot leave its filesystem.
pub fn log_folders(has_own_volume: bool) -> [PathBuf; 2] {
    let volume = Path::new(if has_own_volume { mounts::COMMIT_LOG } else { mounts::DATA });
    ["commitlog", "ringwright-log"].map(|name| volume.join(name))
}

/// The ID in the name of a segment. A node's segments have ever higher ones.
pub fn segment_id(name: &str) -> Option<u64> {
    name.strip_prefix("CommitLog-")?.strip_suffix(".log")?.split_once('-')?.1.parse().ok()
}

/// A place in a node's commit log.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Position {
    /// The segment's ID.
    pub segment: u64,
    /// The bytes of it that come before.
    pub offset: u64,
}

/// What a node knew before the snapshot of a backup. Its log is of use with that backup until this changes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Baseline {
    /// The owners of the tokens.
    pub ring: Vec<HostId>,
    /// The write timestamp of the last change to each keyspace's schema.
    pub keyspaces: BTreeMap<Name, i64>,
    /// When the reading of those began. With neither, any write to the schema counts as a change.
    pub read_at: Timestamp,
}

/// How far a node's commit log is in the store.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shipped {
    /// The backup since which no segment has been lost.
    pub since: BackupId,
    /// The latest backup that the node has begun.
    pub latest: BackupId,
    /// What comes before this has been dealt with.
    pub cursor: Position,
    /// That has every write which the node had acknowledged by this time.
    pub until: Timestamp,
    /// Each is under the backup that was then the latest, and also ends the log of all earlier ones.
    pub ends: BTreeMap<BackupId, (Timestamp, End)>,
    /// Why the last try has failed.
    pub error: Option<String>,
}

/// Something that a replay of the commit log would not repeat.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[allow(missing_docs, reason = "each is displayed as what it means")]
pub enum End {
    Schema,
    Truncation,
    Ring,
    Format,
    Key,
    Damage,
}

impl Shipped {
    /// A log that is kept from `backup` on.
    pub fn new(backup: BackupId, cursor: Position, until: Timestamp) -> Self {
        Self { since: backup, latest: backup, cursor, until, ends: BTreeMap::new(), error: None }
    }

    /// When and why the log stops being of use with `backup`.
    pub fn end_of(&self, backup: BackupId) -> Option<(Timestamp, End)> {
        self.ends.range(backup..).next().map(|(_, end)| *end)
    }
}

impl fmt::Display for End {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Schema => "the schema has changed",
            Self::Truncation => "a table was truncated",
            Self::Ring => "a node has joined",
            Self::Format => "the format of the commit log has changed",
            Self::Key => "the encryption key has changed",
            Self::Damage => "a segment of the commit log is damaged",
        })
    }
}
