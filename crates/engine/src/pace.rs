//! When the next pass is made.

use std::{
    sync::{
        Mutex, PoisonError,
        atomic::{AtomicUsize, Ordering},
    },
    time::{Duration, Instant},
};

use crate::calls::Calls;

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
    Memory::IDLE_POLL / TURNS * (earlier as u32 % TURNS)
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
        (Self::POLL_PER_NODE * nodes).clamp(Memory::IDLE_POLL, Self::SLOWEST_IDLE_POLL)
    }
}

impl Drop for Share<'_> {
    fn drop(&mut self) {
        self.set(0);
    }
}

/// What the passes over one cluster share. It may be lost at any moment.
pub(crate) struct Memory {
    pub calls: Calls,
    last_progress: Mutex<Instant>,
    /// The generation that a pass last found blocked, and when.
    blocked: Mutex<Option<(i64, Instant)>>,
}

impl Memory {
    /// The ring changes without any Kubernetes event, so even a settled cluster is looked at.
    pub const IDLE_POLL: Duration = Duration::from_secs(10);
    const BLOCKED_POLL: Duration = Duration::from_secs(3);
    const QUICKEST_POLL: Duration = Duration::from_millis(25);
    const SLOWEST_POLL: Duration = Duration::from_secs(2);

    pub fn new() -> Self {
        Self { calls: Calls::default(), last_progress: Mutex::new(Instant::now()), blocked: Mutex::default() }
    }

    pub fn note_block(&self, generation: i64) {
        *self.blocked.lock().unwrap_or_else(PoisonError::into_inner) = Some((generation, Instant::now()));
    }

    /// What is left of the pause after a block of this `generation`.
    pub fn rest(&self, generation: i64) -> Option<Duration> {
        let (blocked, since) = (*self.blocked.lock().unwrap_or_else(PoisonError::into_inner))?;
        Self::BLOCKED_POLL.checked_sub(since.elapsed()).filter(|_| blocked == generation)
    }

    /// Something has moved, and its sequel is worth looking for soon.
    pub fn note_progress(&self) {
        *self.last_progress.lock().unwrap_or_else(PoisonError::into_inner) = Instant::now();
    }

    /// How long to wait after a pass that ended at this `pace`.
    pub fn pause(&self, pace: Pace, idle_poll: Duration) -> Duration {
        let quiet_for = self.last_progress.lock().unwrap_or_else(PoisonError::into_inner).elapsed();
        match pace {
            Pace::Recorded | Pace::Wrote => {
                self.note_progress();
                Duration::ZERO
            }
            // Quick while something has just moved, and slow during a stream that takes hours.
            Pace::Waiting => (quiet_for / 8).clamp(Self::QUICKEST_POLL, Self::SLOWEST_POLL),
            Pace::Blocked => Self::BLOCKED_POLL,
            Pace::Idle => idle_poll,
        }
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
        assert_eq!(small.idle_poll(), Memory::IDLE_POLL);
    }

    #[test]
    fn first_passes_are_spread_over_one_poll() {
        let delays: std::collections::BTreeSet<_> = (0..1000).map(stagger).collect();
        assert_eq!((delays.len(), delays.first()), (100, Some(&Duration::ZERO)));
        assert!(delays.last() < Some(&Memory::IDLE_POLL));
    }
}
