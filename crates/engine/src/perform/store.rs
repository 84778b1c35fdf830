//! How a call of a backup or a restore reaches the store.

use std::sync::Arc;

use ringwright_node::BackupClient;
use ringwright_planner::{Pins, RackSizes, step::Call};
use ringwright_pod::backup::{Side, StoreSettings};

use crate::pass::Pass;

/// What a call needs in order to have a pod reach the store.
pub(crate) struct StoreAccess {
    pub client: Arc<BackupClient>,
    pub side: Side,
    pub settings: StoreSettings,
    pub resource: String,
    pub pins: Arc<Pins>,
    pub racks: RackSizes,
}

impl Pass<'_> {
    pub(super) fn store_access(&self, call: &Call) -> Option<StoreAccess> {
        let side = match call {
            Call::Backup(_) => Side::Backup,
            Call::Restore(restore) => restore.side(),
            _ => return None,
        };
        let (ledger, names) = (self.ledger()?, &self.kube.names);
        Some(StoreAccess {
            client: Arc::clone(&self.context.backups),
            side,
            // What is left to do once the spec has dropped the store does not need it.
            settings: self.cluster.spec.store(side).map(ringwright_api::Store::settings).unwrap_or_default(),
            resource: format!("{}/{}", names.namespace(), names.resource()),
            pins: Arc::clone(&ledger.cluster.as_ref()?.pins),
            racks: ledger.rack_sizes(),
        })
    }
}
