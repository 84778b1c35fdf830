//! Keeps the tables and tokens from pass to pass, since they are dear to read.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use ringwright_planner::{Observation, repair::Layout};

/// Each try is a login, which may be failing.
const LONGEST_PAUSE: Duration = Duration::from_secs(120);

#[derive(Default)]
pub(crate) struct KeptLayout(Mutex<Kept>);

#[derive(Default)]
enum Kept {
    #[default]
    Nothing,
    Read(Arc<Layout>),
    Failed {
        error: String,
        at: Instant,
        pause: Duration,
    },
}

impl KeptLayout {
    /// Adds the last reading to `seen`, if it still holds.
    pub fn recall(&self, seen: &mut Observation) {
        seen.layout = match &*self.0.lock() {
            Kept::Read(layout) if layout.fits(seen) => Some(Ok(Arc::clone(layout))),
            Kept::Failed { error, at, pause } if at.elapsed() < *pause => Some(Err(error.clone())),
            Kept::Nothing | Kept::Read(_) | Kept::Failed { .. } => None,
        };
    }

    pub fn keep(&self, seen: &Observation) {
        let mut kept = self.0.lock();
        *kept = match (seen.layout.clone(), &*kept) {
            (None, _) => Kept::Nothing,
            (Some(Ok(layout)), _) => Kept::Read(layout),
            (Some(Err(error)), last) => {
                let pause = if let Kept::Failed { pause, .. } = last { *pause * 2 } else { Duration::from_millis(250) };
                Kept::Failed { error, at: Instant::now(), pause: pause.min(LONGEST_PAUSE) }
            }
        };
    }
}
