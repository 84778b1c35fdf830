//! What one pass leaves for the next.

use std::{
    sync::OnceLock,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use ringwright_api::{CassandraCluster, CassandraClusterSpec};
use ringwright_planner::Goal;

use crate::{calls::Calls, kept_roles::KeptRoles, layout::KeptLayout, pace::Pace};

const BLOCKED_POLL: Duration = Duration::from_secs(3);
const QUICKEST_POLL: Duration = Duration::from_millis(25);
const SLOWEST_POLL: Duration = Duration::from_secs(2);

/// What the passes over one cluster share. It may be lost at any moment.
pub(crate) struct Memory {
    pub calls: Calls,
    pub layout: KeptLayout,
    pub roles: KeptRoles,
    /// The hash of this operator's part of the pod template.
    pub launcher_hash: OnceLock<String>,
    /// The last goal, and the spec that it follows from. Checking a spec is dearer than all else in a pass.
    goal: Mutex<Option<(CassandraClusterSpec, Goal)>>,
    last_progress: Mutex<Instant>,
    /// The generation that a pass last found blocked, and when.
    blocked: Mutex<Option<(i64, Instant)>>,
}

impl Memory {
    pub fn new() -> Self {
        Self {
            calls: Calls::default(),
            layout: KeptLayout::default(),
            roles: KeptRoles::default(),
            launcher_hash: OnceLock::new(),
            goal: Mutex::default(),
            last_progress: Mutex::new(Instant::now()),
            blocked: Mutex::default(),
        }
    }

    pub fn goal(&self, cluster: &CassandraCluster) -> Goal {
        let is_current =
            |(spec, goal): &(CassandraClusterSpec, Goal)| goal.source == cluster.source() && *spec == cluster.spec;
        let mut last = self.goal.lock();
        let kept = last.take().filter(is_current);
        last.insert(kept.unwrap_or_else(|| (cluster.spec.clone(), cluster.goal()))).1.clone()
    }

    pub fn note_block(&self, generation: i64) {
        *self.blocked.lock() = Some((generation, Instant::now()));
    }

    /// What is left of the pause after a block of this `generation`.
    pub fn rest(&self, generation: i64) -> Option<Duration> {
        let (blocked, since) = (*self.blocked.lock())?;
        BLOCKED_POLL.checked_sub(since.elapsed()).filter(|_| blocked == generation)
    }

    /// Something has moved, and what follows is worth looking for soon.
    pub fn note_progress(&self) {
        *self.last_progress.lock() = Instant::now();
    }

    /// How long to wait after a pass that ended at this `pace`.
    pub fn pause(&self, pace: Pace, idle_poll: Duration) -> Duration {
        let quiet_for = self.last_progress.lock().elapsed();
        match pace {
            Pace::Recorded | Pace::Wrote => {
                self.note_progress();
                Duration::ZERO
            }
            // Quick while something has just moved, and slow during a stream that takes hours.
            Pace::Waiting => (quiet_for / 8).clamp(QUICKEST_POLL, SLOWEST_POLL),
            Pace::Blocked => BLOCKED_POLL,
            Pace::Idle => idle_poll,
        }
    }
}
