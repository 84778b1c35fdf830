//! When a ring whose spec is silent may be moved to TLS between nodes.

use crate::{Encryption, EncryptionChoice, Goal, Ledger, Observation, replication::needs_every_member};

/// Why the ring never moves to TLS unless the spec says so.
pub(crate) fn not_ours_to_move(goal: &Goal, ledger: &Ledger, seen: &Observation) -> Option<&'static str> {
    let has_own_options = || {
        let mut launchers = seen.pods.values().filter_map(|pod| pod.launcher.as_ref());
        ledger.encryption == Encryption::Off && launchers.any(|launcher| launcher.own_encryption)
    };
    if ledger.cluster.as_ref().is_some_and(|cluster| cluster.pins.guest) {
        Some("the ring has someone else's members")
    } else if goal.encryption_choice == EncryptionChoice::Keep || has_own_options() {
        Some("the spec has server_encryption_options of its own")
    } else {
        None
    }
}

/// Why the operator restarts no member of its own accord.
pub(crate) fn restart_obstacle(goal: &Goal, ledger: &Ledger, seen: &Observation) -> Option<String> {
    let Some(keyspaces) = &seen.keyspaces else { return Some("no member lists its keyspaces".to_owned()) };
    if goal.rollout.paused {
        return Some("the rollout is paused".to_owned());
    }
    let keyspace = needs_every_member(keyspaces, ledger.has_passwords(), &ledger.members.keys().collect())?;
    Some(format!("a restart would cost keyspace {keyspace} its quorum"))
}
