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
/// Each takes about 7 KiB. Any beyond these are kept only while their cluster is busy.
const MOST_AT_REST: usize = 448;

struct Kept {
    stream: Box<dyn Stream>,
    tls: Option<Tls>,
    used: Instant,
}

struct Shelves {
    lasting: BTreeMap<IpAddr, Kept>,
    brief: BTreeMap<IpAddr, Kept>,
    /// When the old ones were last dropped.
    swept: Instant,
}

/// A connection in use is taken out, so that a dropped call takes it along.
pub(crate) struct Pool {
    most: usize,
    kept: Mutex<Shelves>,
}

impl Pool {
    pub fn new() -> Self {
        #[cfg(unix)]
        let open_files = rustix::process::getrlimit(rustix::process::Resource::Nofile).current;
        #[cfg(not(unix))]
        let open_files: Option<u64> = None;
        let most = open_files.map_or(MOST, |limit| MOST.min(limit / 4)) as usize;
        Self {
            most,
            kept: Mutex::new(Shelves { lasting: BTreeMap::new(), brief: BTreeMap::new(), swept: Instant::now() }),
        }
    }

    fn lock(&self) -> MutexGuard<'_, Shelves> {
        self.kept.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn take(&self, address: IpAddr, tls: Option<&Tls>, can_repeat: bool) -> Option<Box<dyn Stream>> {
        let mut kept = {
            let Shelves { lasting, brief, .. } = &mut *self.lock();
            lasting.remove(&address).or_else(|| brief.remove(&address))?
        };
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
        let (Shelves { lasting, brief, swept }, now) = (&mut *self.lock(), Instant::now());
        if now - *swept > JUST_USED / 10 {
            lasting.retain(|_, kept| now - kept.used < LONGEST_IDLE);
            brief.retain(|_, kept| now - kept.used < JUST_USED);
            *swept = now;
        }
        if lasting.len() + brief.len() < self.most {
            let shelf = if lasting.len() < MOST_AT_REST { lasting } else { brief };
            shelf.insert(address, Kept { stream, tls: tls.cloned(), used: now });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_busy_cluster_keeps_more_connections_than_a_fleet_at_rest() {
        let (pool, mut servers) = (Pool { most: 1024, ..Pool::new() }, Vec::new());
        let mut put = |address| {
            let (ours, theirs) = tokio::io::duplex(1);
            servers.push(theirs);
            pool.put(address, None, Box::new(ours));
        };
        let addresses = || (0..2000_u32).map(|number| IpAddr::from(number.to_be_bytes()));
        for (pause, kept) in [(1, 1024), (30, MOST_AT_REST), (60, 0)] {
            addresses().for_each(&mut put);
            tokio::time::advance(Duration::from_secs(pause)).await;
            put([127, 0, 0, 1].into());
            pool.take([127, 0, 0, 1].into(), None, true);
            assert_eq!(addresses().filter_map(|address| pool.take(address, None, true)).count(), kept);
        }
    }
}
