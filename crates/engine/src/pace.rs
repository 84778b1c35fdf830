//! When the next pass is made.

use std::{
    sync::atomic::{AtomicUsize, Ordering},
    time::Duration,
};

/// The ring changes without any Kubernetes event, so even a settled cluster is looked at.
pub(crate) const IDLE_POLL: Duration = Duration::from_secs(10);

/// How soon the next pass is worth making.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Pace {
    /// The ledger was written, or a call started.
    Recorded,
    /// A watched object was written.
    Wrote,
    Waiting,
    Blocked,
    Idle,
}

/// How long the loop that is started after `earlier` others waits for its first pass, if its cluster is Ready.
///
/// A new process would otherwise call every node of every cluster at once, and again at each poll.
pub(crate) fn stagger(earlier: usize) -> Duration {
    const TURNS: u32 = 100;
    IDLE_POLL / TURNS * (earlier as u32 % TURNS)
}

/// One cluster's part in the count of all the nodes that an operator looks after.
pub(crate) struct Share<'a> {
    all: &'a AtomicUsize,
    own: usize,
}

impl<'a> Share<'a> {
    /// With each node polled this much less often, a large fleet at rest costs no more than a small one.
    const POLL_PER_NODE: Duration = Duration::from_millis(30);
    /// Schedules and edits of Secrets wait for a poll too.
    const SLOWEST_IDLE_POLL: Duration = Duration::from_secs(30);

    pub fn of(all: &'a AtomicUsize) -> Self {
        Self { all, own: 0 }
    }

    pub fn set(&mut self, nodes: usize) {
        self.all.fetch_add(nodes, Ordering::Relaxed);
        self.all.fetch_sub(std::mem::replace(&mut self.own, nodes), Ordering::Relaxed);
    }

    pub fn idle_poll(&self) -> Duration {
        let nodes = u32::try_from(self.all.load(Ordering::Relaxed)).unwrap_or(u32::MAX);
        (Self::POLL_PER_NODE * nodes).clamp(IDLE_POLL, Self::SLOWEST_IDLE_POLL)
    }
}

impl Drop for Share<'_> {
    fn drop(&mut self) {
        self.set(0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_idle_poll_follows_the_size_of_the_whole_fleet_within_its_bounds() {
        let all = AtomicUsize::new(0);
        let (mut small, mut large) = (Share::of(&all), Share::of(&all));
        small.set(3);
        for (nodes, seconds) in [(3, 10), (497, 15), (5000, 30)] {
            large.set(nodes);
            assert_eq!(small.idle_poll().as_secs(), seconds);
        }
        drop(large);
        assert_eq!(small.idle_poll(), IDLE_POLL);
    }

    #[test]
    fn first_passes_are_spread_over_one_poll() {
        let delays: std::collections::BTreeSet<_> = (0..1000).map(stagger).collect();
        assert_eq!((delays.len(), delays.first()), (100, Some(&Duration::ZERO)));
        assert!(delays.last() < Some(&IDLE_POLL));
    }
}
