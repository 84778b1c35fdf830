//! From 4.1 to 5.0: a snapshot, a rollout that can be taken back, and at the user's word the steps that cannot.
//!
//! The members are `All` on one series, then `Mixed`, and then `All` on the other. Finalizing moves the storage mode on
//! twice, and a rollout follows each move.

use std::ops::ControlFlow::Continue;

use super::shared::owed_needs;
use crate::{
    BlockReason, Series, StorageMode,
    facts::{Facts, Known},
    ledger::{Upgrade, UpgradePhase, WorkKind},
    operation::{Operation, OperationKind},
    proposal::{Flow, Need, Propose, call, halt, record},
};

pub fn go_on(facts: &Facts) -> Flow {
    let series = facts.cluster.pins.release_series().zip(facts.goal.pins.release_series());
    let Some((pinned, wanted)) = series.filter(|_| !facts.held && !facts.members.is_empty()) else {
        return Continue(());
    };
    // Such a rack has no template of the new version, and cannot hand over its data while versions differ.
    let is_behind = |known: &&Known| {
        facts.goal.rack(&known.slot.rack).is_none()
            && known.pod.and_then(|pod| pod.series).map_or(facts.awaits_upgrade(), |series| series != wanted)
    };
    if let Some(Known { slot, .. }) = facts.members.iter().find(is_behind).filter(|_| !facts.may_resize()) {
        let message = format!(
            "rack {} cannot be removed during a change of version; put it back, and remove it before or afterwards",
            slot.rack
        );
        return halt(BlockReason::UnsupportedChange, message);
    }
    let Some(upgrade) = &facts.ledger.upgrade else {
        return match facts.cluster.pins.storage_mode() {
            _ if wanted != pinned => begin(facts, pinned, wanted),
            _ if facts.is_finalizing() => advance(facts, StorageMode::None),
            // A cluster can also have been created in that mode, to join a ring that was in it.
            Some(StorageMode::Cassandra4) if facts.goal.finalize_upgrade => advance(facts, StorageMode::Upgrading),
            Some(StorageMode::Cassandra4 | StorageMode::Upgrading | StorageMode::None) | None => Continue(()),
        };
    };
    match upgrade.phase {
        UpgradePhase::Mixed if facts.has_outdated_pod() => Continue(()),
        UpgradePhase::Mixed => enter(facts, format!("every member runs Cassandra {wanted}"), UpgradePhase::All(wanted))
            .needing([Need::Health(None)]),
        UpgradePhase::All(running) if running != wanted => {
            take_snapshots(facts, upgrade)?;
            enter(facts, format!("members may now move to Cassandra {wanted}"), UpgradePhase::Mixed)
                .needing([Need::Idle])
        }
        UpgradePhase::All(_) if wanted == pinned => record(facts, "the upgrade has been taken back", |ledger| {
            ledger.upgrade = None;
            ledger.pending.clear(WorkKind::Snapshot);
        }),
        UpgradePhase::All(_) if facts.goal.finalize_upgrade => advance(facts, StorageMode::Upgrading),
        UpgradePhase::All(_) => Continue(()),
    }
}

fn enter(facts: &Facts, reason: String, phase: UpgradePhase) -> Flow {
    record(facts, reason, |ledger| ledger.upgrade.iter_mut().for_each(|upgrade| upgrade.phase = phase))
}

fn begin(facts: &Facts, from: Series, to: Series) -> Flow {
    if facts.goal.unsupported.contains(&OperationKind::Snapshot) {
        let message = "an upgrade begins with a snapshot, which this backend cannot take; set spec.version back, and \
                       change spec.management.backend first";
        return halt(BlockReason::UnsupportedChange, message);
    }
    let tag = format!("before-upgrade-{}", facts.seen.now.0 / 1000).into();
    record(facts, format!("upgrading from {from} to {to}"), |ledger| {
        ledger.upgrade = Some(Upgrade { tag, phase: UpgradePhase::All(from) });
        ledger.pending.owe(WorkKind::Snapshot, facts.hosts().iter().copied());
    })
    .needing([Need::Idle, Need::Health(None)])
}

fn take_snapshots(facts: &Facts, Upgrade { tag, .. }: &Upgrade) -> Flow {
    let work = WorkKind::Snapshot.into();
    let Some(known) = facts.first_owing(&work) else { return Continue(()) };
    let snapshot = Operation::Snapshot { tag: tag.clone(), scopes: Vec::new() };
    call(facts, format!("{} takes snapshot {tag}", known.slot), work.on(known.host), known, snapshot)
        .needing(owed_needs(&work, known))
}

/// Each mode has to be on every member before any gets the next.
fn advance(facts: &Facts, mode: StorageMode) -> Flow {
    if facts.has_outdated_pod() {
        return Continue(());
    }
    record(facts, format!("the storage compatibility mode becomes {mode}, and there is no way back"), |ledger| {
        (ledger.cluster, ledger.upgrade) = (Some(facts.cluster.with_storage_mode(mode)), None);
        ledger.pending.owe(WorkKind::UpgradeSstables, facts.hosts().iter().copied());
    })
    .needing([Need::Idle, Need::Health(None)])
}
