//! The objects of a backup, and their names. The manual's page on backups describes this format.

use std::collections::BTreeMap;

use ringwright_pod::backup::Position;
use ringwright_vocabulary::{BackupId, BackupName, HostId, Timestamp};
use serde::{Deserialize, Serialize};

pub(crate) const VERSION: u32 = 1;
/// Every chunk of a file but its last has this many bytes.
pub(crate) const CHUNK_BYTES: u64 = 8 << 20;

pub(crate) const COMMITS: &str = "commits";
pub(crate) const DOCUMENTS: &str = "backups";
pub(crate) const CHUNKS: &str = "data";
pub(crate) const LOG: &str = "log";
pub(crate) const DESCRIPTION: &str = "description";
pub(crate) const SIZES: &str = "sizes";

/// The object that makes a backup exist. It is never encrypted, so that backups can be listed without their key.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Commit {
    pub(crate) version: u32,
    /// The cluster's resource, as `namespace/name`.
    pub resource: String,
    /// The release series of Cassandra.
    pub series: String,
    /// When it was whole.
    pub ended: Timestamp,
    /// Its nodes.
    pub hosts: Vec<HostId>,
    /// The size of all their files.
    pub bytes: u64,
    /// How much of that no earlier backup had.
    pub added: u64,
    /// The ID of its key, if it is encrypted.
    pub key: Option<String>,
    /// The hash of each of its documents.
    pub(crate) documents: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) log: Option<Cuts>,
}

/// Where the commit log takes over from a backup.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Cuts {
    /// No snapshot has a write from after this.
    pub from: Timestamp,
    /// Each has all that came before this.
    pub positions: BTreeMap<HostId, Position>,
}

/// One node's files, by the folder of their table.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Manifest {
    pub tables: BTreeMap<String, Vec<File>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cut: Option<Position>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct File {
    /// A legacy index's files are in a folder below the table's.
    pub name: String,
    pub size: u64,
    /// Its inode and the time of its last write. Names recur, and prove nothing.
    pub stamp: String,
    pub chunks: Vec<Chunk>,
}

/// The backup that stored a chunk, and the hash of its content.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Chunk(pub BackupId, pub String);

impl Chunk {
    /// From the name of its object, below its node's folder.
    pub fn named(name: Vec<String>) -> Option<Self> {
        let [id, hash] = <[String; 2]>::try_from(name).ok()?;
        Some(Self(id.parse().ok()?, hash))
    }
}

impl Manifest {
    pub fn files(&self) -> impl Iterator<Item = (&String, &File)> {
        self.tables.iter().flat_map(|(table, files)| files.iter().map(move |file| (table, file)))
    }
}

impl File {
    /// Each chunk, with its length.
    pub fn parts(&self) -> impl Iterator<Item = (&Chunk, u64)> {
        self.chunks.iter().zip(spans(self.size)).map(|(chunk, (_, length))| (chunk, length))
    }
}

/// The offset and length of each chunk of a file. An empty file has one, like any other short one.
pub(crate) fn spans(size: u64) -> impl Iterator<Item = (u64, u64)> + Clone {
    (0..size.max(1)).step_by(CHUNK_BYTES as usize).map(move |offset| (offset, CHUNK_BYTES.min(size - offset)))
}

/// An object's name below the store's prefix, by its parts.
pub(crate) struct Key(pub Vec<String>);

impl Key {
    pub fn folder(backup: &BackupName, folder: &str) -> Self {
        Self(vec![backup.cluster.to_string(), folder.to_owned()])
    }

    pub fn join(mut self, part: impl ToString) -> Self {
        self.0.push(part.to_string());
        self
    }

    pub fn commit(backup: &BackupName) -> Self {
        Self::folder(backup, COMMITS).join(backup.id)
    }

    pub fn document(backup: &BackupName, name: &str) -> Self {
        Self::folder(backup, DOCUMENTS).join(backup.id).join(name)
    }

    pub fn chunk(backup: &BackupName, host: HostId, Chunk(id, hash): &Chunk) -> Self {
        Self::folder(backup, CHUNKS).join(host).join(id).join(hash)
    }

    pub fn text(&self) -> String {
        self.0.join("/")
    }
}
