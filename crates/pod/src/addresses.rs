//! Keeps a member from starting at another's address while the operator is away.
//!
//! Cassandra refuses that only if a peer is up to object; otherwise the ring drops the other member's tokens. So a
//! member takes a new address only once the operator has recorded it, or every other member's launcher has agreed and
//! written it down. Whoever gets that address next has thus heard of it, in the roster or on its own volume.

use std::{collections::BTreeMap, net::IpAddr};

use ringwright_vocabulary::{HostId, Uid, remember};
use serde::{Deserialize, Serialize};

/// The addresses that one volume knows of.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Addresses {
    /// Where its node last served, and where it has started since. Its peers may know it by any of them.
    own: Vec<IpAddr>,
    /// The same for each member that has sent a notice.
    others: BTreeMap<HostId, Vec<IpAddr>>,
}

/// A member's word that it is about to start at a new address.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Notice {
    /// Its cluster.
    pub cluster: Uid,
    /// The member.
    pub host: HostId,
    /// The new address.
    pub address: IpAddr,
    /// Those that its peers may know it by until then.
    pub earlier: Vec<IpAddr>,
}

impl Addresses {
    /// Whether the node has had leave to start at `address` already.
    pub fn is_own(&self, address: IpAddr) -> bool {
        self.own.contains(&address)
    }

    /// Has to be stored before Cassandra starts at `address`.
    pub fn start_at(&mut self, address: IpAddr) {
        remember(&mut self.own, address);
    }

    /// The node has announced itself at `address`, and the earlier ones are free.
    pub fn serve_at(&mut self, address: IpAddr) {
        self.own = vec![address];
    }

    /// What to send to the other members.
    pub fn notice(&self, cluster: &Uid, host: HostId, address: IpAddr) -> Notice {
        Notice { cluster: cluster.clone(), host, address, earlier: self.own.clone() }
    }

    /// Returns whether this member agrees, which it may say once this has been stored.
    pub fn hear(&mut self, notice: &Notice) -> bool {
        let agrees = !self.is_own(notice.address);
        if agrees {
            self.others.insert(notice.host, notice.earlier.iter().copied().chain([notice.address]).collect());
        }
        agrees
    }

    /// The other members that have said that they use `address`.
    pub fn users_of(&self, address: IpAddr) -> Vec<HostId> {
        self.others.iter().filter(|(_, theirs)| theirs.contains(&address)).map(|(host, _)| *host).collect()
    }
}
