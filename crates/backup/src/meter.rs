//! Counts the bytes of a job, and holds its transfers within their limits.

use std::{
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use ringwright_pod::backup::Progress;
use tokio::{
    sync::{Semaphore, SemaphorePermit},
    time::Instant,
};

use crate::format::CHUNK_BYTES;

/// Most of an SSTable's components are tiny, so many more requests than whole chunks are under way.
pub(crate) const MOST_REQUESTS: usize = 16;
const MOST_BYTES: u64 = 4 * CHUNK_BYTES;

/// The progress of one job, which can be read while it runs.
#[derive(Debug, Default)]
pub struct Meter(Mutex<Count>);

#[derive(Debug, Default)]
struct Count {
    total: u64,
    worked: u64,
    skipped: u64,
    since: Option<Instant>,
}

impl Meter {
    fn count(&self) -> MutexGuard<'_, Count> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Starts over, with `total` bytes of which `skipped` take no work.
    pub fn begin(&self, total: u64, skipped: u64) {
        *self.count() = Count { total, worked: 0, skipped, since: Some(Instant::now()) };
    }

    pub(crate) fn advance(&self, bytes: u64) {
        self.count().worked += bytes;
    }

    /// How far it has come.
    pub fn progress(&self) -> Progress {
        let Count { total, worked, skipped, since } = *self.count();
        let left = u128::from(total.saturating_sub(worked + skipped));
        let time = since.and_then(|since| (left * since.elapsed().as_millis()).checked_div(u128::from(worked) * 1000));
        Progress { done: worked + skipped, total, seconds_left: time.and_then(|time| time.try_into().ok()) }
    }
}

pub(crate) struct Limits {
    memory: Semaphore,
    bytes_per_second: Option<u64>,
    next: Mutex<Instant>,
}

impl Limits {
    pub fn new(bytes_per_second: Option<u64>) -> Self {
        Self { memory: Semaphore::new(MOST_BYTES as usize), bytes_per_second, next: Mutex::new(Instant::now()) }
    }

    /// Leave to hold a chunk in memory. The semaphore is never closed.
    pub async fn hold(&self, bytes: u64) -> Option<SemaphorePermit<'_>> {
        self.memory.acquire_many(bytes.min(MOST_BYTES) as u32).await.ok()
    }

    /// Waits for this transfer's turn. A pause within a request would count towards its deadline.
    pub async fn pace(&self, bytes: u64) {
        let Some(rate) = self.bytes_per_second else { return };
        let turn = {
            let mut next = self.next.lock().unwrap_or_else(PoisonError::into_inner);
            *next = Instant::now().max(*next) + Duration::from_secs_f64(bytes as f64 / rate.max(1) as f64);
            *next
        };
        tokio::time::sleep_until(turn).await;
    }
}
