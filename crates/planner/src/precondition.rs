//! What has to be true still, at the moment when a call is sent.
//!
//! A node cannot be made to check a fencing token, and a deposed leader can send a call long after it was decided. So
//! a call carries its preconditions as data, and whoever sends it first reads the node and calls [`check`].

use std::net::IpAddr;

use crate::{
    HostId, Keyspaces, Name, Replication,
    observation::{Peer, PeerState, Ring},
};

/// One thing that the called node has to confirm.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Precondition {
    /// No owner of tokens is down, and no node is joining.
    WholeRing,
    /// It knows no node at this address.
    NobodyAt(IpAddr),
    /// No node is leaving, unless it is this one.
    OnlyLeaving(HostId),
    /// This many nodes own tokens.
    Owners(usize),
    /// The keyspace is replicated so.
    Replicated(Name, Replication),
    /// It has no snapshot of this name.
    NoSnapshot(Name),
}

/// A question to a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Question {
    /// For its view of the ring.
    Ring,
    /// For its keyspaces.
    Keyspaces,
    /// For its snapshots.
    Snapshots,
}

/// What the node has just said. Only the answers to the preconditions' [questions](Precondition::question) matter.
#[derive(Clone, Debug, Default)]
pub struct Answers {
    /// Its view of the ring.
    pub ring: Ring,
    /// Its keyspaces.
    pub keyspaces: Keyspaces,
    /// The names of its snapshots.
    pub snapshots: Vec<Name>,
}

impl Precondition {
    /// What the node has to be asked.
    pub fn question(&self) -> Question {
        match self {
            Self::WholeRing | Self::NobodyAt(_) | Self::OnlyLeaving(_) | Self::Owners(_) => Question::Ring,
            Self::Replicated(..) => Question::Keyspaces,
            Self::NoSnapshot(_) => Question::Snapshots,
        }
    }

    fn objection(&self, Answers { ring, keyspaces, snapshots }: &Answers) -> Option<String> {
        let any = |is_it: &dyn Fn(&Peer) -> bool| ring.peers.iter().any(is_it);
        let has_changed = match self {
            Self::WholeRing => any(&|peer| peer.state == PeerState::Joining || (peer.owner && !peer.alive)),
            Self::NobodyAt(address) => any(&|peer| peer.address == *address),
            Self::OnlyLeaving(host) => any(&|peer| peer.state == PeerState::Leaving && peer.host != *host),
            Self::Owners(count) => ring.peers.iter().filter(|peer| peer.owner).count() != *count,
            Self::Replicated(keyspace, replication) => keyspaces.get(keyspace) != Some(replication),
            Self::NoSnapshot(tag) => {
                return snapshots
                    .contains(tag)
                    .then(|| format!("snapshot {tag} exists; clear it, or choose another name"));
            }
        };
        has_changed.then(|| "the ring has changed since this was decided".to_owned())
    }
}

/// Says whether a call that `requires` these may be sent.
///
/// # Errors
/// What is no longer so, for people.
pub fn check(requires: &[Precondition], answers: &Answers) -> Result<(), String> {
    requires.iter().find_map(|one| one.objection(answers)).map_or(Ok(()), Err)
}
