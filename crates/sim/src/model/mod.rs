//! The simulated launchers and nodes with no Kubernetes around them, for putting under a real API server.
//!
//! The fields mirror Cassandra's own state, and change whenever the model learns more of it.

#![allow(missing_docs, reason = "the names are Cassandra's")]

mod cassandra;
mod commands;
mod dead_joiners;
mod dead_members;
mod launcher;
mod nodes;
mod repair;
mod ring;
mod shortcuts;

pub use nodes::{Disk, Job, Nodes, Phase, Process, Removal, Site};
pub use repair::{DEFAULT_TABLE, Repairs, Session};
pub use ring::{Entry, TokenRing};
pub(crate) use ring::{Placement, is_users, probes};
