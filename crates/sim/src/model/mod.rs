//! The simulated launchers and nodes with no Kubernetes around them, for putting under a real API server.
//!
//! The fields mirror Cassandra's own state, and change whenever the model learns more of it.

#![allow(missing_docs, reason = "the names are Cassandra's")]

mod accounts;
mod cassandra;
mod commands;
mod dead_joiners;
mod dead_members;
mod founders;
mod launcher;
mod nodes;
mod ring;
mod roles;
mod shortcuts;

pub use accounts::Accounts;
pub use nodes::{DEFAULT_TABLE, Disk, Job, Nodes, Phase, Process, Removal, Repairs, Session, Site, Store};
pub use ring::{Entry, TokenRing};
pub(crate) use ring::{Placement, is_users, probes};
