//! What the user asks of backups and restores.

use std::time::Duration;

use ringwright_pod::backup::{Selection, Source};
use serde::{Deserialize, Serialize};

use crate::{Name, Timestamp};

/// When backups are made, and how long they are kept.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct BackupPolicy {
    /// Changes whenever the store or its key does.
    pub store: Name,
    /// The latest time of the schedule that has come. A backup is due unless one has begun since.
    pub due_at: Timestamp,
    /// The age at which a backup is removed, unless it is the newest.
    pub retention: Duration,
    /// Whether the nodes ship their commit logs.
    pub point_in_time: bool,
}

/// What is to be restored.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RestoreRequest {
    /// From which backup.
    pub source: Source,
    /// Which of its tables.
    pub selection: Selection,
    /// The user's word that tables which exist may be truncated, after a snapshot.
    pub overwrite: bool,
}
