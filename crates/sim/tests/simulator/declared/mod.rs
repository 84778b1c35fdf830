//! Keyspaces and roles that resources of their own declare.

mod keyspaces;
mod roles;

use ringwright_sim::planner::{Source, Timestamp, Uid};

/// This generation of a resource that was created at `second`.
fn version(second: u64, generation: i64) -> Source {
    Source::new(Uid::new(format!("made-at-{second}")), Timestamp(second * 1000), generation)
}
