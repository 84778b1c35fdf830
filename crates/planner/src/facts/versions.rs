//! Which pods differ from the spec, and whether the members run one version.

use std::sync::{Arc, LazyLock};

use super::{Facts, Known};
use crate::{
    Name, RackId, Series, Slot, StorageMode,
    ledger::{Restart, UpgradePhase, WorkKind},
    observation::{INHERITED, PodView},
};

impl<'a> Facts<'a> {
    /// Whether the spec's pods are of another series, and the ledger does not yet allow for that.
    pub fn awaits_upgrade(&self) -> bool {
        self.ledger.may_hold_data()
            && match self.ledger.upgrade.as_ref().map(|upgrade| upgrade.phase) {
                None => self.cluster.pins.series != self.goal.pins.series,
                Some(UpgradePhase::All(series)) => Some(series) != self.goal.pins.release_series(),
                Some(UpgradePhase::Mixed) => false,
            }
    }

    fn has_two_series(&self) -> bool {
        self.ledger.upgrade.as_ref().is_some_and(|upgrade| upgrade.phase == UpgradePhase::Mixed)
    }

    pub fn is_finalizing(&self) -> bool {
        self.cluster.storage_mode() == StorageMode::Upgrading && self.goal.pins.storage_mode().is_none()
    }

    /// Whether members may differ in version or file format, so that no range may move and nothing be repaired.
    pub fn is_mixed(&self) -> bool {
        *self.mixed.get_or_init(|| {
            let lags = || self.members.iter().any(|known| known.pod.is_some_and(|pod| self.has_old_mode(pod)));
            self.has_two_series()
                || self.is_finalizing()
                || (self.ledger.pending.has(WorkKind::UpgradeSstables) && lags())
        })
    }

    pub fn has_old_mode(&self, pod: &PodView) -> bool {
        pod.marker().is_some_and(|marker| {
            !Arc::ptr_eq(&marker.cluster.pins, &self.cluster.pins)
                && marker.cluster.storage_mode() < self.cluster.storage_mode()
        })
    }

    pub fn lacks_passwords(&self, pod: &PodView) -> bool {
        self.cluster.pins.authentication && pod.marker().is_some_and(|marker| !marker.cluster.pins.authentication)
    }

    pub fn has_other_encryption(&self, pod: &PodView) -> bool {
        pod.encryption().is_some_and(|stage| stage != self.ledger.encryption)
    }

    /// Whether a new node of `series` would find no member to get the schema from. It asks only those of its own.
    pub fn lacks_schema_for(&self, series: Option<Series>) -> bool {
        let mut left = self.members.iter().filter(|known| !self.is_lost(known)).peekable();
        let is_other = |pod: &PodView| pod.series.is_some() && pod.series != series;
        self.has_two_series()
            && series.is_some()
            && left.peek().is_some()
            && left.all(|known| known.pod.is_some_and(is_other))
    }

    /// The revision that the pods of `rack` are to have, unless they are to stay as they are for now.
    pub fn wanted_revision(&self, rack: &RackId) -> Option<&'a Name> {
        static FORMER: LazyLock<Name> = LazyLock::new(|| INHERITED.into());
        if self.ledger.adoption.is_some() && self.seen.racks.get(rack).is_none_or(|view| view.foreign) {
            return None;
        } else if self.ledger.is_rolling_back() {
            return Some(&FORMER);
        }
        let is_held_back = || {
            self.ledger.replacement_slots().any(|slot| slot.rack == *rack)
                && self.lacks_schema_for(self.goal.pins.release_series())
        };
        self.goal
            .rack(rack)
            .filter(|_| !self.held && !self.awaits_upgrade() && !is_held_back())
            .map(|rack| &rack.revision)
    }

    pub fn has_old_template(&self, rack: &RackId) -> bool {
        let both = self.wanted_revision(rack).zip(self.seen.racks.get(rack));
        both.is_some_and(|(wanted, view)| *wanted != view.revision)
    }

    pub fn has_old_revision(&self, slot: &Slot, pod: &PodView) -> bool {
        self.wanted_revision(&slot.rack).is_some_and(|wanted| *wanted != pod.revision)
    }

    pub fn is_outdated(&self, known: &Known) -> bool {
        known.pod.is_some_and(|pod| {
            self.has_old_revision(known.slot, pod)
                || self.has_old_mode(pod)
                || self.has_other_encryption(pod)
                || self.lacks_passwords(pod)
                || self.has_old_balancer(known.slot, pod)
        }) || self.has_old_template(&known.slot.rack)
    }

    pub fn has_outdated_pod(&self) -> bool {
        self.members.iter().any(|known| self.is_outdated(known))
    }

    /// The members that an edit or a task asks to restart, from the last.
    pub fn restarts_due(&self) -> Vec<Restart> {
        let asked = self.pods_to_restart();
        let due = self.members.iter().rev().filter_map(|known| {
            let pod = known.pod.filter(|pod| self.is_outdated(known) || asked.contains(&pod.uid))?;
            Some(Restart { slot: known.slot.clone(), pod: pod.uid.clone() })
        });
        due.collect()
    }

    /// The pod that a restart is about, if it has yet to be told to stop.
    pub fn old_pod(&self, restart: &Restart) -> Option<&'a PodView> {
        self.seen.pods.get(&restart.slot).filter(|pod| pod.uid == restart.pod && !pod.terminating)
    }
}
