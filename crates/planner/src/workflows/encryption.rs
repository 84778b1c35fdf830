//! Turns TLS between nodes on or off, with one rolling restart for each stage.

use std::ops::ControlFlow::Continue;

use crate::{
    BlockReason, Encryption,
    facts::Facts,
    observation::PodView,
    proposal::{Flow, Need, Propose, halt, record, wait},
};

fn enter(facts: &Facts, stage: Encryption) -> Flow {
    record(facts, format!("TLS between nodes is now {stage}"), |ledger| ledger.encryption = stage)
}

/// The moves that need no healthy ring, since they only make the next start more like the nodes that run.
pub fn follow(facts: &Facts) -> Flow {
    let (now, wanted) = (facts.ledger.encryption, facts.wanted_encryption());
    if facts.members.is_empty() && facts.ledger.dead_member.is_none() {
        return if now == wanted { Continue(()) } else { enter(facts, wanted) };
    }
    let stages = facts.seen.pods.values().filter_map(PodView::encryption);
    let Some((low, high)) = stages.clone().min().zip(stages.max()) else { return Continue(()) };
    // A ledger that was rebuilt, or edited before the first member was known, can be wrong about the nodes.
    if low.reaches(high) && !(now.reaches(low) && now.reaches(high)) {
        return enter(facts, low);
    }
    // The nodes are at two stages at most, so a stage that is still running can always be gone back to.
    let next = now.towards(wanted);
    if next != now && (low == next || high == next) && next.reaches(low) && next.reaches(high) {
        return enter(facts, next);
    }
    Continue(())
}

/// Each stage has to be on every member before any gets the next.
pub fn advance(facts: &Facts) -> Flow {
    let (now, wanted) = (facts.ledger.encryption, facts.wanted_encryption());
    if now == wanted || facts.seen.pods.values().any(|pod| facts.has_other_encryption(pod)) {
        return Continue(());
    }
    if let Some(slot) = facts.encrypts_by_itself() {
        let message = format!(
            "{slot} encrypts by server_encryption_options, and would refuse the first stage of spec.tls.internode; \
             take this edit back, roll out `optional: true`, and then `internode_encryption: none`"
        );
        return halt(BlockReason::UnsupportedChange, message);
    }
    // A member that crashed would come back at the stage of the roster that it has now.
    let lags = |pod: &PodView| pod.launcher.as_ref().is_none_or(|launcher| launcher.next_encryption != now);
    let next = match facts.members.iter().find(|known| known.pod.is_none_or(lags)) {
        Some(known) => wait(format!("waiting for the roster to reach {}", known.slot)),
        None => enter(facts, now.towards(wanted)),
    };
    next.needing([Need::Health(None)])
}
