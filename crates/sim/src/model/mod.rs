//! The model's parts. They are public only so that the rig can put the same nodes under a real API server, and are
//! no part of this crate's stable interface.

#![allow(missing_docs)]

mod cassandra;
mod commands;
mod dead_joiners;
pub(crate) mod kube;
mod launcher;
mod nodes;
mod rescue;
mod ring;
mod shortcuts;

pub use nodes::{Disk, Job, Nodes, Phase, Process, Site};
pub use ring::{Entry, TokenRing};
