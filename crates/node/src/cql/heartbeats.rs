//! Evidence that a peer is alive, where the node's failure detector cannot be asked.

use std::{collections::BTreeMap, net::IpAddr, time::Duration};

use tokio::time::Instant;

/// How long an advance counts. A heartbeat advances every second.
const FRESH: Duration = Duration::from_secs(5);

/// The start of a node's process, and how often it has gossiped since.
#[derive(Clone, Copy)]
pub(super) struct Beat {
    pub generation: i64,
    pub version: i64,
}

/// One viewer's gossip table, as last read.
struct Sample {
    at: Instant,
    /// With each beat, the last time at which it is known to have been lower.
    beats: BTreeMap<IpAddr, (Beat, Option<Instant>)>,
}

#[derive(Default)]
pub(super) struct Heartbeats(BTreeMap<IpAddr, Sample>);

impl Heartbeats {
    /// Records what `viewer` answered to a question that was asked `at` that time.
    pub fn note(&mut self, viewer: IpAddr, at: Instant, beats: impl Iterator<Item = (IpAddr, Beat)>) {
        self.0.retain(|_, sample| at.duration_since(sample.at) < FRESH);
        let before = self.0.remove(&viewer);
        let lower_at = |peer: IpAddr, now: Beat| {
            let sample = before.as_ref()?;
            let (then, lower_at) = sample.beats.get(&peer).filter(|(then, _)| then.generation == now.generation)?;
            if now.version > then.version { Some(sample.at) } else { *lower_at }
        };
        let beats = beats.map(|(peer, beat)| (peer, (beat, lower_at(peer, beat)))).collect();
        self.0.insert(viewer, Sample { at, beats });
    }

    /// Whether `viewer` has had news of `peer` within the last few seconds.
    pub fn has_advanced(&self, viewer: IpAddr, peer: IpAddr, now: Instant) -> bool {
        let lower_at = self.0.get(&viewer).and_then(|sample| sample.beats.get(&peer)?.1);
        lower_at.is_some_and(|then| now.duration_since(then) < FRESH)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether the peer counts as alive after these samples of second, generation and version.
    fn alive(samples: &[(u64, i64, i64)]) -> bool {
        let (viewer, peer, start) = (IpAddr::from([10, 0, 0, 1]), IpAddr::from([10, 0, 0, 2]), Instant::now());
        let (mut heartbeats, mut now) = (Heartbeats::default(), start);
        for &(second, generation, version) in samples {
            now = start + Duration::from_secs(second);
            heartbeats.note(viewer, now, [(peer, Beat { generation, version })].into_iter());
        }
        assert!(!heartbeats.has_advanced(peer, peer, now), "one viewer's news is not another's");
        heartbeats.has_advanced(viewer, peer, now)
    }

    #[test]
    fn only_a_recent_advance_within_one_generation_is_evidence() {
        assert!(alive(&[(0, 1, 10), (1, 1, 11)]));
        assert!(alive(&[(0, 1, 10), (1, 1, 11), (3, 1, 11)]));
        assert!(!alive(&[(0, 1, 10)]), "one reading");
        assert!(!alive(&[(0, 1, 10), (1, 1, 10)]), "no advance");
        assert!(!alive(&[(0, 1, 10), (60, 1, 30)]), "it may have died 40 s ago");
        assert!(!alive(&[(0, 1, 10), (1, 1, 11), (4, 1, 11), (7, 1, 11)]), "it has stopped");
        assert!(!alive(&[(0, 1, 10), (1, 2, 11)]), "others raise the generation of a node that they remove");
    }
}
