//! Scenarios of the real binary, on a real control plane and simulated nodes.

mod adoption;
pub mod disruption;
pub mod embed;
pub mod from_peer;
mod phases;
mod readers;
pub mod refusals;
pub mod resource;
pub mod same_names;
pub mod schedule;
mod snapshot;
