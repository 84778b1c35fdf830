//! Scenarios of the real binary, on a real control plane and simulated nodes.

pub mod disruption;
pub mod embed;
mod phases;
mod readers;
pub mod refusals;
pub mod resource;
pub mod same_names;
pub mod schedule;
mod snapshot;
