//! The store's code, on files that are laid out like a node's.

#![allow(clippy::unwrap_used, reason = "a helper of the tests may panic as they do")]

mod commit_log;
mod hazards;
mod local_snapshots;
mod node;
mod point_in_time;
mod servers;
