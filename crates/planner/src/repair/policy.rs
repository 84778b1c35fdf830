//! What the user has asked of routine repair.

use super::layout::Table;
use crate::Name;

/// What is repaired unasked.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct RepairPolicy {
    /// Whether anything is. Unstated, it is on unless someone else runs a part of the ring.
    pub enabled: Option<bool>,
    /// The keyspaces, or single tables of them, that are left out.
    pub exclude: Vec<(Name, Option<Name>)>,
    /// Whether tables that are compacted by time windows take part.
    pub time_window_tables: bool,
    /// A `gc_grace_seconds` under this sets no deadline, and holds no member.
    pub grace_floor: u32,
}

impl Default for RepairPolicy {
    fn default() -> Self {
        Self { enabled: None, exclude: Vec::new(), time_window_tables: false, grace_floor: 86_400 }
    }
}

impl RepairPolicy {
    pub(super) fn includes(&self, keyspace: &Name, table: &Table) -> bool {
        let names_it = |(excluded, only): &(Name, Option<Name>)| {
            excluded == keyspace && only.as_ref().is_none_or(|name| *name == table.name)
        };
        &**keyspace != "system_traces"
            && (self.time_window_tables || !table.time_window)
            && !self.exclude.iter().any(names_it)
    }
}
