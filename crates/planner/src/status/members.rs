//! One node's health.

use std::{fmt, net::IpAddr};

use serde::Serialize;

use crate::{HostId, Slot, Timestamp};

/// One node's health.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct MemberReport {
    /// Its position.
    pub slot: Slot,
    /// Its identity, once it has one.
    pub host: Option<HostId>,
    /// Its last address.
    pub address: Option<IpAddr>,
    /// Its state.
    pub state: MemberState,
    /// When Cassandra last started on it.
    pub started: Option<Timestamp>,
    /// Whether work was sent to it, and has not been seen to end.
    pub working: bool,
    /// Why it is down, if it is.
    pub trouble: Option<String>,
}

/// What a node is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub enum MemberState {
    /// It is not yet allowed to start.
    Pending,
    /// It is being added.
    Joining,
    /// It serves.
    Normal,
    /// It is taking over from a dead member.
    Replacing,
    /// It has been stopped, with the whole cluster.
    Stopped,
    /// We are restarting it.
    Restarting,
    /// It is being removed.
    Leaving,
    /// It does not serve, or does not answer.
    Down,
}

impl fmt::Display for MemberState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
