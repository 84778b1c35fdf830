//! Cassandra logs no truncation and no change of the schema or the ring as such, but it does write down each.

use std::{collections::BTreeMap, path::PathBuf};

use ringwright_pod::backup::{Baseline, End};
use ringwright_vocabulary::SYSTEM_KEYSPACES;

use super::mutation::{OnlyRow, Update, contains};
use crate::{Error, snapshot::entries};

const LOCAL_KEYSPACES: [&str; 2] = ["system", "system_schema"];

/// Cassandra's own tables by their IDs, each with its keyspace and its name.
pub(super) struct SystemTables(BTreeMap<u128, (&'static str, String)>);

impl SystemTables {
    pub fn below(directories: &[PathBuf]) -> Result<Self, Error> {
        let mut all = BTreeMap::new();
        for keyspace in LOCAL_KEYSPACES.into_iter().chain(SYSTEM_KEYSPACES) {
            for directory in directories {
                all.extend(entries(&directory.join(keyspace))?.iter().filter_map(|(folder, _)| {
                    let (table, id) = folder.split_once('-')?;
                    Some((u128::from_str_radix(id, 16).ok()?, (keyspace, table.to_owned())))
                }));
            }
        }
        if all.is_empty() {
            Err(Error::Disk("the data directories have no system tables".to_owned()))
        } else {
            Ok(Self(all))
        }
    }

    pub fn has(&self, table: u128) -> bool {
        self.0.contains_key(&table)
    }

    fn name(&self, update: &Update) -> Option<(&str, &str)> {
        self.0.get(&update.table).map(|(keyspace, table)| (*keyspace, &**table))
    }

    /// What a replay would not repeat of `mutation`, which begins with `first`.
    pub fn end(&self, mutation: &[u8], first: &Update, baseline: &Baseline) -> Option<End> {
        let is_own = |name: &&str| name.as_bytes() == first.key;
        match self.name(first)? {
            ("system_schema", _) if LOCAL_KEYSPACES.iter().chain(&SYSTEM_KEYSPACES).any(is_own) => None,
            ("system_schema", _) => (!self.is_known(mutation, baseline)).then_some(End::Schema),
            ("system", "local") if first.sets("truncated_at") => {
                (!self.0.keys().any(|id| contains(first.rest, *id))).then_some(End::Truncation)
            }
            ("system", "peers_v2") if first.sets("host_id") => {
                (!baseline.ring.iter().any(|host| contains(first.rest, host.as_u128()))).then_some(End::Ring)
            }
            _ => None,
        }
    }

    /// A minute after a change, a node may pull the whole schema from a peer and write it again. Each keyspace's row
    /// then has the timestamp that it had before. Clocks differ, so any other counts as a change, also an earlier one.
    fn is_known(&self, mutation: &[u8], baseline: &Baseline) -> bool {
        let mut updates = Update::all(mutation, |id| self.has(id)).into_iter().flatten();
        let Some(update) = updates.find(|update| self.name(update) == Some(("system_schema", "keyspaces"))) else {
            return false;
        };
        match (update.only_row(), baseline.keyspaces.get(&*String::from_utf8_lossy(update.key))) {
            (Some(OnlyRow::Inserted(at)), Some(before)) => at == *before,
            // One that was dropped later may have been created just in time for the snapshot.
            (Some(OnlyRow::Deleted(at)), None) => at / 1000 < baseline.read_at.0.cast_signed(),
            _ => false,
        }
    }
}
