//! What the nodes tell of tokens, loads and streams.

use std::{collections::BTreeMap, net::IpAddr};

use crate::{Name, Slot, observation::Ring};

/// What the nodes told of tokens, loads and streams.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Overview {
    /// The node that was asked about the whole ring, and its view.
    pub view: Option<(Slot, Ring)>,
    /// What that node knows of each of its peers.
    pub holdings: BTreeMap<IpAddr, Holding>,
    /// The share of the data that each node has a replica of, from 0 to 1.
    pub ownership: BTreeMap<IpAddr, f64>,
    /// Whether there is no such share, since the keyspaces are replicated differently and none was named.
    pub needs_keyspace: bool,
    /// Each node's part in the streams that are running. A node that did not tell is absent.
    pub transfers: BTreeMap<Slot, Vec<Transfer>>,
    /// What was asked and not told, and why.
    pub gaps: Vec<String>,
}

/// What a peer holds, as far as the viewer knows.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Holding {
    /// Its rack.
    pub rack: Option<Name>,
    /// The bytes on its disk, when it last announced them.
    pub load: Option<u64>,
    /// How many tokens it has, or is joining with.
    pub tokens: Option<usize>,
}

/// One node's part in a stream, in bytes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Transfer {
    /// The stream's ID, which is the same on every node that has a part in it.
    pub plan: Name,
    /// What it is for, in Cassandra's words, such as `Bootstrap`.
    pub operation: Name,
    /// What the node has received.
    pub received: u64,
    /// What it will have received in the end.
    pub to_receive: u64,
    /// What it has sent.
    pub sent: u64,
    /// What it will have sent in the end.
    pub to_send: u64,
}
