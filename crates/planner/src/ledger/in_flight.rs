//! The changes that have begun and not ended, as the ledger remembers them.

use std::{collections::BTreeSet, net::IpAddr};

use serde::{Deserialize, Serialize};

use crate::{HostId, Name, Slot, Uid};

/// A change of membership. There is at most one at a time.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "camelCase")]
#[non_exhaustive]
pub enum Change {
    /// A node is being added.
    Join {
        /// Where.
        slot: Slot,
        /// Whether Cassandra may have started there. From then on the join cannot be abandoned.
        ticketed: bool,
        /// Claims that were there before. They are not ours to delete if the join is abandoned.
        spare: Vec<Uid>,
    },
    /// A member is leaving.
    Departure {
        /// Where it is.
        slot: Slot,
        /// Who it is.
        host: HostId,
        /// Whether a decommission may have been sent. From then on the departure cannot be withdrawn.
        sent: bool,
        /// Whether it was seen to announce that it has left. Gossip forgets this, so it is kept here.
        left: bool,
    },
    /// The pod and claims of a node that has left are being removed.
    Retirement {
        /// Where it was.
        slot: Slot,
    },
    /// The pod and claims of a node that was never allowed to start are being removed.
    Abandonment {
        /// Where it would have been.
        slot: Slot,
        /// Claims to leave alone.
        spare: Vec<Uid>,
    },
}

impl Change {
    /// The position that the change is about.
    pub fn slot(&self) -> &Slot {
        let (Self::Join { slot, .. }
        | Self::Departure { slot, .. }
        | Self::Retirement { slot }
        | Self::Abandonment { slot, .. }) = self;
        slot
    }
}

/// The giving up of a member. Unlike a departure, it hands nothing over.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "camelCase")]
#[non_exhaustive]
pub enum Rescue {
    /// `removenode` may have been sent for this host.
    Removal {
        /// The dead host.
        host: HostId,
    },
    /// A new node is taking over the tokens of a host that has been retired.
    Replacement {
        /// Where.
        slot: Slot,
        /// The dead host.
        host: HostId,
        /// Where the ring knew it.
        address: Option<IpAddr>,
        /// The addresses that the new node has been allowed to use.
        reserved: Vec<IpAddr>,
    },
}

impl Rescue {
    /// The host that is being given up.
    pub fn host(&self) -> HostId {
        let (Self::Removal { host } | Self::Replacement { host, .. }) = self;
        *host
    }
}

/// A change of release series, while it can still be taken back.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Upgrade {
    /// The name of the snapshot that is taken first.
    pub tag: Name,
    /// The members that have yet to take it.
    pub snapshots: BTreeSet<HostId>,
    /// The series that every member runs. There is none while they may differ.
    pub running: Option<String>,
}

/// A member that we are taking down to bring its pod up to date.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Restart {
    /// Which member.
    pub slot: Slot,
    /// The pod that has to go.
    pub pod: Uid,
}
