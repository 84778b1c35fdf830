//! When the next pass is made.

use std::{
    sync::{Mutex, PoisonError},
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
    const QUICKEST_POLL: Duration = Duration::from_millis(50);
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

    /// How long to wait after a pass that ended at this `pace`.
    pub fn pause(&self, pace: Pace) -> Duration {
        let mut last_progress = self.last_progress.lock().unwrap_or_else(PoisonError::into_inner);
        match pace {
            Pace::Recorded | Pace::Wrote => {
                *last_progress = Instant::now();
                Duration::ZERO
            }
            // Quick while something has just moved, and slow during a stream that takes hours.
            Pace::Waiting => (last_progress.elapsed() / 8).clamp(Self::QUICKEST_POLL, Self::SLOWEST_POLL),
            Pace::Blocked => Self::BLOCKED_POLL,
            Pace::Idle => Self::IDLE_POLL,
        }
    }
}
