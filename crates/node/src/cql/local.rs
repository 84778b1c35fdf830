//! The usual statement, at the local quorum.

use std::time::Duration;

use super::wire::{Consistency, Statement};

pub(super) const DEADLINE: Duration = Duration::from_secs(30);

pub(super) fn statement(text: &str) -> Statement<'_> {
    Statement { text, consistency: Consistency::LocalQuorum, deadline: DEADLINE }
}
