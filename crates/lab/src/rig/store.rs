//! What stands in for the store, and for what the nodes have downloaded from it.

use std::collections::{BTreeMap, BTreeSet};

use ringwright_planner::{BackupName, HostId, Slot};
use ringwright_pod::backup::{Description, Staged};
use serde_json::{Value, json};

#[derive(Default)]
pub struct Store {
    pub(super) description: Description,
    pub(super) uploads: BTreeSet<(String, HostId)>,
    pub(super) whole: BTreeSet<BackupName>,
    pub(super) staged: BTreeMap<Slot, Staged>,
    /// The tables that restores have made.
    pub(super) tables: BTreeSet<String>,
    pub(super) replayed: BTreeSet<String>,
    /// The nodes that keep the tombstones of the table that is restored.
    pub(super) guarded: BTreeSet<Slot>,
    /// The directories that have been loaded since the last truncation.
    pub(super) loaded: BTreeSet<String>,
}

impl Store {
    /// What has to be the same after any run.
    pub fn summary(&self) -> Value {
        let leftovers = self.staged.len() + self.tables.len() + self.guarded.len();
        json!({"backups": self.whole.len(), "loaded": self.loaded, "leftovers": leftovers})
    }
}
