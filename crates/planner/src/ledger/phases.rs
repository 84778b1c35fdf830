//! How far each workflow that has begun has come.

use std::{net::IpAddr, sync::Arc};

use ringwright_pod::Founder;
use serde::{Deserialize, Serialize};

use crate::{HostId, Name, Series, Slot, Timestamp, Uid};

/// The nodes of a new ring, which start together.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Founding {
    /// Where, in order.
    pub slots: Vec<Slot>,
    /// Claims that were there before. They are not ours to delete if it is abandoned.
    pub spare: Vec<Uid>,
    /// How far it has come.
    pub phase: FoundingPhase,
}

/// How far a founding has come.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum FoundingPhase {
    /// The nodes get pods.
    Recorded,
    /// Each is made ready, on loopback, as one of these. None has started, so this can still be taken back.
    Planned(Arc<[Founder]>),
    /// They are members, and have yet to serve.
    Starting,
    /// It was taken back, and its pods and claims are being removed.
    Abandoned,
}

/// The taking over of a running cluster, until every member's volume has our marker and the user has finalized it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Takeover {
    /// The [terms](crate::Goal::adoption_terms) that it began with.
    pub terms: Name,
    /// How far it has come.
    pub phase: TakeoverPhase,
}

/// Which way an adoption is going.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum TakeoverPhase {
    /// The pods become ours.
    Adopting,
    /// They become what they were.
    RollingBack,
    /// There is no way back, and the cluster is run like any other.
    Finalized,
}

/// A change of membership. There is at most one at a time.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "camelCase")]
pub enum Change {
    /// A node is being added.
    Join(Join),
    /// A member is leaving.
    Decommission(Decommission),
}

impl Change {
    /// The position that the change is about.
    pub fn slot(&self) -> &Slot {
        let (Self::Join(Join { slot, .. }) | Self::Decommission(Decommission { slot, .. })) = self;
        slot
    }
}

/// The addition of a node.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Join {
    /// Where.
    pub slot: Slot,
    /// How far it has come.
    pub phase: JoinPhase,
    /// Claims that were there before. They are not ours to delete if the join is abandoned.
    pub spare: Vec<Uid>,
    /// The addresses that the node has been allowed to use. It may own tokens at any of them.
    pub addresses: Vec<IpAddr>,
}

impl Join {
    /// A join in a slot that had no claims.
    pub fn new(slot: Slot, phase: JoinPhase) -> Self {
        Self { slot, phase, spare: Vec::new(), addresses: Vec::new() }
    }
}

/// How far a join has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum JoinPhase {
    /// The node gets a pod. This can still be taken back.
    Recorded,
    /// Cassandra may have started, so the join has to be finished.
    Ticketed,
    /// It was taken back, and its pod and claims are being removed.
    Abandoned,
}

/// The departure of a member that hands over its data.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Decommission {
    /// Where it is.
    pub slot: Slot,
    /// Who it is.
    pub host: HostId,
    /// How far it has come.
    pub phase: DecommissionPhase,
}

/// How far a decommission has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum DecommissionPhase {
    /// The member has not been told. This can still be taken back.
    Recorded,
    /// It may have been told.
    Sent,
    /// It was seen to announce that it has left. Gossip forgets that, so it is kept here.
    Left,
    /// It is no member any more, and its pod and claims are being removed.
    Retired,
}

/// The giving up of a member. Unlike a decommission, it hands nothing over. One runs at a time.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "camelCase")]
pub enum DeadMember {
    /// `removenode` may have been sent.
    Removal {
        /// The dead host.
        host: HostId,
    },
    /// A new node is taking over its tokens.
    Replacement(Replacement),
}

impl DeadMember {
    /// The host that is being given up.
    pub fn host(&self) -> HostId {
        let (Self::Removal { host } | Self::Replacement(Replacement { host, .. })) = self;
        *host
    }
}

/// A new node on the tokens of a host that has been retired. The marker on its volume says how far it has come.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Replacement {
    /// Where.
    pub slot: Slot,
    /// The dead host.
    pub host: HostId,
    /// Where the ring knew it.
    pub address: Option<IpAddr>,
    /// The addresses that the new node has been allowed to use.
    pub reserved: Vec<IpAddr>,
}

/// A change of release series, while it can still be taken back.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Upgrade {
    /// The name of the snapshot that is taken first.
    pub tag: Name,
    /// How far it has come.
    pub phase: UpgradePhase,
}

/// What the members run during an upgrade.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum UpgradePhase {
    /// They all run this series.
    All(Series),
    /// They may differ.
    Mixed,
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

/// A member's time away, while the ring goes on.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Absence {
    /// When its peers were first seen not to hear from it.
    pub since: Timestamp,
    /// What has been done about it.
    pub phase: AbsencePhase,
}

/// What has been done about a member that is away.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum AbsencePhase {
    /// Nothing. It may come back.
    Away,
    /// It must not run. This is the pod that it had then.
    Held(Option<Uid>),
    /// A task has let it come back with its data.
    Released,
}
