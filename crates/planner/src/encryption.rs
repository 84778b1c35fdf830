//! The stages of TLS between nodes.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Goal, Ledger, Observation, replication::needs_every_member};

/// How far a node encrypts what it exchanges with other nodes. Only nodes at most one stage apart can talk.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum Encryption {
    /// It sends and accepts only plain text.
    #[default]
    Off,
    /// It sends plain text, and accepts both.
    Accepted,
    /// It sends with TLS, and accepts both.
    Sent,
    /// It sends and accepts only TLS.
    Required,
}

impl Encryption {
    /// Whether a node at this stage and one at `other` understand each other.
    pub fn reaches(self, other: Self) -> bool {
        (self as u8).abs_diff(other as u8) <= 1
    }

    /// The next stage on the way to `end`.
    pub(crate) fn towards(self, end: Self) -> Self {
        let stages = [Self::Off, Self::Accepted, Self::Sent, Self::Required];
        let near = stages.into_iter().filter(|stage| stage.reaches(self));
        near.min_by_key(|stage| (*stage as u8).abs_diff(end as u8)).unwrap_or(self)
    }
}

impl fmt::Display for Encryption {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// Who decides on TLS between nodes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum EncryptionChoice {
    /// The spec does.
    #[default]
    Stated,
    /// The spec is silent, so it is turned on once that harms nobody.
    Default,
    /// The spec is silent, and has seeds or encryption options that the operator knows nothing about. A cluster that
    /// exists stays as it is.
    Keep,
}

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
    let authentication = ledger.cluster.as_ref().is_some_and(|cluster| cluster.pins.authentication);
    let keyspace = needs_every_member(keyspaces, authentication, &ledger.members.keys().collect())?;
    Some(format!("a restart would cost keyspace {keyspace} its quorum"))
}
