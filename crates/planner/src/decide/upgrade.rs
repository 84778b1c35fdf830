//! From 4.1 to 5.0: a snapshot, a rollout that can be taken back, and at the user's word the steps that cannot.

use std::ops::ControlFlow::Continue;

use super::{Flow, Pass};
use crate::{
    Block, BlockReason,
    launch::{Volume, storage_stage},
    ledger::{Upgrade, Work},
    observation::PodView,
    operation::{Operation, OperationKind},
    step::Call,
};

impl Pass<'_> {
    /// The series that every member runs, unless they may differ.
    fn running_series(&self) -> Option<&String> {
        self.ledger.upgrade.as_ref().map_or(Some(&self.cluster.pins.series), |upgrade| upgrade.running.as_ref())
    }

    /// Whether the spec's pods are of another series, and the ledger does not yet allow for that.
    pub(super) fn awaits_upgrade(&self) -> bool {
        self.ledger.may_hold_data() && self.running_series().is_some_and(|series| *series != self.goal.pins.series)
    }

    fn is_finalizing(&self) -> bool {
        self.cluster.pins.storage_mode() == Some("UPGRADING") && self.goal.pins.storage_mode().is_none()
    }

    /// Whether members may differ in version or file format, so that no range may move and nothing be repaired.
    pub(super) fn is_mixed(&self) -> bool {
        let lags = || self.members.iter().any(|known| known.pod.is_some_and(|pod| self.has_old_mode(pod)));
        self.running_series().is_none() || self.is_finalizing() || (!self.ledger.rewrites.is_empty() && lags())
    }

    pub(super) fn has_old_mode(&self, pod: &PodView) -> bool {
        let Some(Volume::Marked(marker)) = pod.launcher.as_ref().map(|launcher| &launcher.volume) else { return false };
        !std::sync::Arc::ptr_eq(&marker.cluster.pins, &self.cluster.pins)
            && storage_stage(marker.cluster.pins.storage_mode()) < storage_stage(self.cluster.pins.storage_mode())
    }

    pub(super) fn upgrade(&mut self) -> Flow {
        if self.held || self.members.is_empty() {
            return Continue(());
        }
        let (wanted, pinned) = (&self.goal.pins.series, &self.cluster.pins.series);
        match &self.ledger.upgrade {
            None if wanted != pinned => self.begin_upgrade(),
            None if self.is_finalizing() => self.advance_storage_mode("NONE"),
            // A cluster can also have been created in that mode, to join a ring that was in it.
            None if self.goal.finalize_upgrade && self.cluster.pins.storage_mode() == Some("CASSANDRA_4") => {
                self.advance_storage_mode("UPGRADING")
            }
            None => Continue(()),
            Some(Upgrade { running: None, .. }) => {
                if self.has_outdated_pod() {
                    return Continue(());
                }
                self.await_health(None)?;
                self.set_running(format!("every member runs Cassandra {wanted}"), Some(wanted))
            }
            Some(Upgrade { running: Some(running), .. }) if running == wanted && wanted == pinned => {
                self.record("the upgrade has been taken back", |ledger| {
                    ledger.upgrade = None;
                    ledger.attempts.retain(|attempt| !matches!(attempt.work, Work::Snapshot(_)));
                })
            }
            Some(upgrade) if self.awaits_upgrade() => {
                self.take_snapshots(upgrade)?;
                self.await_calls()?;
                self.set_running(format!("members may now move to Cassandra {wanted}"), None)
            }
            Some(_) if self.goal.finalize_upgrade => self.advance_storage_mode("UPGRADING"),
            Some(_) => Continue(()),
        }
    }

    fn set_running(&self, reason: String, series: Option<&String>) -> Flow {
        self.record(reason, |ledger| ledger.upgrade.iter_mut().for_each(|upgrade| upgrade.running = series.cloned()))
    }

    fn begin_upgrade(&mut self) -> Flow {
        if self.goal.unsupported.contains(&OperationKind::Snapshot) {
            let message = "an upgrade begins with a snapshot, which this backend cannot take; set spec.version back, \
                           and change spec.management.backend first";
            return self.halt(Block::new(BlockReason::UnsupportedChange, message));
        }
        self.await_calls()?;
        self.await_health(None)?;
        let (from, to) = (&self.cluster.pins.series, &self.goal.pins.series);
        let upgrade = Upgrade {
            tag: format!("before-upgrade-{}", self.seen.now.0 / 1000).into(),
            snapshots: self.members.iter().map(|known| known.member.host).collect(),
            running: Some(from.clone()),
        };
        self.record(format!("upgrading from {from} to {to}"), |ledger| ledger.upgrade = Some(upgrade))
    }

    fn take_snapshots(&mut self, upgrade: &Upgrade) -> Flow {
        let Some((slot, host)) = self.next_owing(&upgrade.snapshots, Work::Snapshot)? else { return Continue(()) };
        let operation = Operation::Snapshot { tag: upgrade.tag.clone(), scopes: Vec::new() };
        let reason = format!("{slot} takes snapshot {}", upgrade.tag);
        self.call(reason, Work::Snapshot(host), slot, host, Call::Run { operation, resume: None })
    }

    /// Each mode has to be on every member before any gets the next.
    fn advance_storage_mode(&mut self, mode: &str) -> Flow {
        if self.has_outdated_pod() {
            return Continue(());
        }
        self.await_calls()?;
        self.await_health(None)?;
        self.record(format!("the storage compatibility mode becomes {mode}, and there is no way back"), |ledger| {
            (ledger.cluster, ledger.upgrade) = (Some(self.cluster.with_storage_mode(mode)), None);
            ledger.rewrites.extend(self.members.iter().map(|known| known.member.host));
        })
    }
}
