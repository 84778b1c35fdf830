//! The store's code, on files that are laid out like a node's.

mod commit_log;
mod hazards;
mod local_snapshots;
mod node;
mod point_in_time;
mod servers;
