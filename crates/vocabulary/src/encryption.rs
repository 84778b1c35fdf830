//! The stages of TLS between nodes.

use std::fmt;

use serde::{Deserialize, Serialize};

/// How far a node encrypts what it exchanges with other nodes. Only nodes at most one stage apart can talk.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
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
    #[must_use]
    pub fn towards(self, end: Self) -> Self {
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
