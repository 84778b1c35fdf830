//! What the ledger knows of one member.

use std::{collections::BTreeMap, net::IpAddr, sync::Arc};

use serde::{Deserialize, Serialize};

use super::phases::{Absence, AbsencePhase};
use crate::{HostId, Name, Timestamp, Uid};

/// A node that owns tokens.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Member {
    /// Its identity.
    pub host: HostId,
    /// Where its peers last knew it.
    pub address: Option<IpAddr>,
    /// The UID of each of its claims, by claim name.
    pub claims: Arc<BTreeMap<Name, Uid>>,
    /// When Cassandra last started on it.
    pub started: Option<Timestamp>,
    /// The addresses that it has been allowed to start at since it last served.
    #[serde(default, skip_serializing_if = "Vec::is_empty", rename = "startingAt")]
    pub starting_at: Vec<IpAddr>,
    /// The filesystem that its data was last seen on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub filesystem: Option<Name>,
    /// Its time away, until its peers hear from it again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub absence: Option<Absence>,
    /// It may lack writes from before this time that no hint brings it, until its ranges have been repaired.
    #[serde(default, skip_serializing_if = "Option::is_none", rename = "missedUntil")]
    pub missed_until: Option<Timestamp>,
    /// The milliseconds of its earlier absences, until what it missed in them has been repaired.
    #[serde(default, skip_serializing_if = "is_zero", rename = "awayFor")]
    pub(crate) away_for: u64,
}

fn is_zero(number: &u64) -> bool {
    *number == 0
}

impl Member {
    /// A member of which only the identity is known yet.
    pub fn new(host: HostId) -> Self {
        Self {
            host,
            address: None,
            claims: Default::default(),
            started: None,
            starting_at: Vec::new(),
            filesystem: None,
            absence: None,
            missed_until: None,
            away_for: 0,
        }
    }

    /// While it is away, the time from which its deadline counts. A return with no repair does not start that again.
    pub(crate) fn away_since(&self) -> Option<Timestamp> {
        Some(Timestamp(self.absence.as_ref()?.since.0.saturating_sub(self.away_for)))
    }

    /// Whether it must not run, since the ring went on without it for too long.
    pub fn is_held(&self) -> bool {
        matches!(self.absence, Some(Absence { phase: AbsencePhase::Held(_), .. }))
    }

    /// Every address that its peers may know it by.
    pub(crate) fn addresses(&self) -> impl Iterator<Item = IpAddr> {
        self.address.into_iter().chain(self.starting_at.iter().copied())
    }
}
