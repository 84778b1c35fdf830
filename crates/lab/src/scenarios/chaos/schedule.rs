//! The edits and faults of a run. They follow from the seed alone; the cluster only decides how long each has to wait.

use std::{fmt, iter, ops::RangeInclusive, time::Duration};

use fastrand::Rng;

/// From the fewest nodes that RF 3 allows to the most that two cores can run.
pub const SIZES: RangeInclusive<u32> = 3..=5;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Edit {
    Resize(u32),
    /// A setting that takes a rolling restart.
    Configure {
        value: u32,
        by_rack: bool,
    },
    GrowVolumes {
        mebibytes: u32,
    },
}

/// A fault that takes a replica away.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RingFault {
    KillMidStream,
    Evict,
    CutOff(Duration),
    Wipe,
}

/// A fault that takes no replica away, and so may meet any other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ControlFault {
    KillOperator,
    FreezeOperator(Duration),
    RestartApiServer(Duration),
}

/// An edit, and the fault that meets it after a pause.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Round {
    /// Whether it waits until no member is down. If none did, one replacement could take all the faults of a run.
    pub awaits_mending: bool,
    pub edit: Edit,
    pub pause: Duration,
    pub fault: RingFault,
    /// Chooses among the victims that the ring can spare at that moment.
    pub pick: u32,
}

impl fmt::Display for Edit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Resize(size) => write!(f, "the size becomes {size}"),
            Self::Configure { by_rack: true, .. } => f.write_str("a setting changes, rack by rack"),
            Self::Configure { by_rack: false, .. } => f.write_str("a setting changes, node by node"),
            Self::GrowVolumes { mebibytes } => write!(f, "the volumes grow to {mebibytes} MiB"),
        }
    }
}

fn seconds(random: &mut Rng, range: RangeInclusive<u64>) -> Duration {
    Duration::from_secs(random.u64(range))
}

/// Deals one shuffled deck after another. Unlike with dice, a short run meets every kind.
fn dealt<T, const N: usize>(mut random: Rng, deck: impl Fn(&mut Rng) -> [T; N]) -> impl Iterator<Item = T> {
    iter::repeat_with(move || {
        let mut cards = deck(&mut random);
        random.shuffle(&mut cards);
        cards
    })
    .flatten()
}

fn edits(mut random: Rng) -> impl Iterator<Item = Edit> {
    #[derive(Clone, Copy)]
    enum Kind {
        Size,
        Setting,
        Volumes,
    }
    let (mut size, mut value, mut mebibytes) = (*SIZES.start(), 1000, 512);
    let deck = [Kind::Size, Kind::Size, Kind::Size, Kind::Size, Kind::Setting, Kind::Volumes];
    dealt(random.fork(), move |_| deck).map(move |kind| match kind {
        Kind::Size => {
            let others: Vec<_> = SIZES.filter(|other| *other != size).collect();
            size = random.choice(others).unwrap_or(size);
            Edit::Resize(size)
        }
        Kind::Setting => {
            value += 1;
            Edit::Configure { value, by_rack: random.bool() }
        }
        Kind::Volumes => {
            mebibytes += 64;
            Edit::GrowVolumes { mebibytes }
        }
    })
}

pub fn rounds(mut random: Rng) -> impl Iterator<Item = Round> {
    // Peers give a node up after about 20 s, and Kubernetes a worker after 50 s. A cut may end before either, or after.
    let faults = dealt(random.fork(), |random| {
        [RingFault::KillMidStream, RingFault::Evict, RingFault::CutOff(seconds(random, 10..=70)), RingFault::Wipe]
    });
    let mendings = dealt(random.fork(), |_| [true, true, false]);
    edits(random.fork()).zip(faults).zip(mendings).map(move |((edit, fault), awaits_mending)| {
        // A stream sets its own moment.
        let pause = if fault == RingFault::KillMidStream { Duration::ZERO } else { seconds(&mut random, 0..=30) };
        Round { awaits_mending, edit, pause, fault, pick: random.u32(..) }
    })
}

/// Each with the pause before it.
pub fn control_faults(mut random: Rng) -> impl Iterator<Item = (Duration, ControlFault)> {
    let faults = dealt(random.fork(), |random| {
        [
            ControlFault::KillOperator,
            ControlFault::FreezeOperator(seconds(random, 5..=30)),
            ControlFault::RestartApiServer(seconds(random, 1..=10)),
        ]
    });
    faults.map(move |fault| (seconds(&mut random, 20..=100), fault))
}

#[cfg(test)]
mod tests {
    use std::{collections::HashSet, mem::discriminant};

    use super::*;

    fn start(seed: u64) -> (Vec<Round>, Vec<(Duration, ControlFault)>) {
        (rounds(Rng::with_seed(seed)).take(24).collect(), control_faults(Rng::with_seed(seed)).take(24).collect())
    }

    #[test]
    fn the_schedule_follows_from_the_seed() {
        assert_eq!(start(7), start(7));
        assert!(start(7).0 != start(8).0 && start(7).1 != start(8).1);
    }

    #[test]
    fn every_kind_of_fault_comes_before_any_comes_again() {
        for (rounds, control) in (0..50).map(start) {
            for deck in rounds.chunks(4) {
                assert_eq!(deck.iter().map(|round| discriminant(&round.fault)).collect::<HashSet<_>>().len(), 4);
            }
            for deck in control.chunks(3) {
                assert_eq!(deck.iter().map(|(_, fault)| discriminant(fault)).collect::<HashSet<_>>().len(), 3);
            }
        }
    }

    #[test]
    fn each_resize_names_another_size_that_holds_three_replicas() {
        for (rounds, _) in (0..50).map(start) {
            let resizes = rounds.iter().filter_map(|r| if let Edit::Resize(size) = r.edit { Some(size) } else { None });
            let sizes: Vec<_> = iter::once(3).chain(resizes).collect();
            assert_eq!(sizes.len(), 17);
            assert!(sizes.windows(2).all(|pair| pair[0] != pair[1] && (3..=5).contains(&pair[1])), "{sizes:?}");
        }
    }
}
