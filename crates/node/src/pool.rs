//! The connections that are kept from one poll to the next. A handshake costs more than all else in a poll.

use std::{
    collections::BTreeMap,
    net::IpAddr,
    pin::Pin,
    sync::{Mutex, MutexGuard, PoisonError},
    task::{Context, Waker},
    time::Duration,
};

use tokio::{
    io::{AsyncRead, ReadBuf},
    time::Instant,
};

use crate::{Stream, Tls};

/// Longer than the slowest poll, and shorter than a door's patience.
const LONGEST_IDLE: Duration = Duration::from_secs(45);
/// A command cannot be sent again if the connection turns out to be dead, so it takes only one that has just worked.
const JUST_USED: Duration = Duration::from_secs(3);
const MOST: u64 = 1024;

struct Kept {
    stream: Box<dyn Stream>,
    tls: Option<Tls>,
    used: Instant,
}

/// A connection in use is taken out, so that a dropped call takes it along.
pub(crate) struct Pool {
    most: usize,
    /// With the time when the old ones were last dropped.
    kept: Mutex<(BTreeMap<IpAddr, Kept>, Instant)>,
}

impl Pool {
    pub fn new() -> Self {
        #[cfg(unix)]
        let open_files = rustix::process::getrlimit(rustix::process::Resource::Nofile).current;
        #[cfg(not(unix))]
        let open_files: Option<u64> = None;
        let most = open_files.map_or(MOST, |limit| MOST.min(limit / 4)) as usize;
        Self { most, kept: Mutex::new((BTreeMap::new(), Instant::now())) }
    }

    fn lock(&self) -> MutexGuard<'_, (BTreeMap<IpAddr, Kept>, Instant)> {
        self.kept.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn take(&self, address: IpAddr, tls: Option<&Tls>, can_repeat: bool) -> Option<Box<dyn Stream>> {
        let mut kept = self.lock().0.remove(&address)?;
        // Addresses are reused, and one cluster must not get the connection of another.
        let fits = kept.tls.as_ref().zip(tls).is_none_or(|(theirs, ours)| theirs.is_same(ours))
            && kept.used.elapsed() < if can_repeat { LONGEST_IDLE } else { JUST_USED };
        // Between requests a server has nothing to say but goodbye.
        let read =
            Pin::new(&mut kept.stream).poll_read(&mut Context::from_waker(Waker::noop()), &mut ReadBuf::new(&mut [0]));
        (fits && read.is_pending()).then_some(kept.stream)
    }

    /// A full pool takes no more. Polls go round in a circle, so making room would drop the very next one needed.
    pub fn put(&self, address: IpAddr, tls: Option<&Tls>, stream: Box<dyn Stream>) {
        let ((all, swept), now) = (&mut *self.lock(), Instant::now());
        if now - *swept > JUST_USED {
            all.retain(|_, kept| now - kept.used < LONGEST_IDLE);
            *swept = now;
        }
        if all.len() < self.most {
            all.insert(address, Kept { stream, tls: tls.cloned(), used: now });
        }
    }
}
