//! Adds up the nodes' parts in streams. Both ends count the same bytes, and either may be silent.

use std::collections::{BTreeMap, BTreeSet};

use super::Overview;
use crate::{Name, Slot};

/// How far all the streams of one kind have come.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress {
    /// What they are for, in Cassandra's words.
    pub operation: Name,
    /// The bytes that have been moved.
    pub bytes: u64,
    /// The bytes that will have been. It is 0 until the nodes have agreed on it.
    pub total: u64,
    /// The nodes that say that they send.
    pub senders: BTreeSet<Slot>,
    /// The nodes that say that they receive.
    pub receivers: BTreeSet<Slot>,
}

/// One end of a stream. The order of the fields is the order of preference.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct End {
    total: u64,
    bytes: u64,
}

impl End {
    fn add(&mut self, bytes: u64, total: u64) {
        // Cassandra's totals are estimates, which the count can pass.
        self.bytes = self.bytes.saturating_add(bytes.min(total));
        self.total = self.total.saturating_add(total);
    }
}

/// The sending and the receiving end of each stream, by its ID.
type Plans<'a> = BTreeMap<&'a Name, (End, End)>;

/// The progress of each kind of stream that is running.
pub fn progress(overview: &Overview) -> Vec<Progress> {
    let mut kinds: BTreeMap<&Name, (Progress, Plans)> = BTreeMap::new();
    for (slot, transfers) in &overview.transfers {
        for transfer in transfers {
            let (progress, plans) = kinds.entry(&transfer.operation).or_default();
            progress.senders.extend((transfer.to_send > 0).then(|| slot.clone()));
            progress.receivers.extend((transfer.to_receive > 0).then(|| slot.clone()));
            let (sending, receiving) = plans.entry(&transfer.plan).or_default();
            sending.add(transfer.sent, transfer.to_send);
            receiving.add(transfer.received, transfer.to_receive);
        }
    }
    let sum = |(operation, (progress, plans)): (&Name, (Progress, Plans))| {
        let mut all = End::default();
        // A node forgets a stream once its own part is done, so the end with the larger total knows more.
        plans.into_values().map(|(one, other)| one.max(other)).for_each(|end| all.add(end.bytes, end.total));
        Progress { operation: operation.clone(), bytes: all.bytes, total: all.total, ..progress }
    };
    kinds.into_iter().map(sum).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{RackId, overview::Transfer};

    /// Each part is a node's ordinal, a plan, and the bytes received, to receive, sent and to send.
    fn sum(parts: &[(u32, &str, [u64; 4])]) -> (u64, u64, usize, usize) {
        let mut overview = Overview::default();
        for &(ordinal, plan, [received, to_receive, sent, to_send]) in parts {
            let transfer = Transfer { plan: plan.into(), operation: "x".into(), received, to_receive, sent, to_send };
            overview.transfers.entry(RackId::new("dc1", "a").slot(ordinal)).or_default().push(transfer);
        }
        let [one] = &progress(&overview)[..] else { panic!("there is one kind of stream") };
        (one.bytes, one.total, one.senders.len(), one.receivers.len())
    }

    #[test]
    fn bytes_count_once_whichever_ends_tell() {
        let (joiner, first, second) = ((0, "p", [50, 100, 0, 0]), (1, "p", [0, 0, 30, 40]), (2, "p", [0, 0, 20, 60]));
        assert_eq!(sum(&[joiner, first, second]), (50, 100, 2, 1));
        assert_eq!(sum(&[first, second]), (50, 100, 2, 0), "the joiner is silent");
        assert_eq!(sum(&[joiner, second]), (50, 100, 1, 1), "a sender has finished");
    }

    #[test]
    fn separate_streams_add_up_and_never_pass_their_total() {
        assert_eq!(sum(&[(0, "p", [12, 10, 0, 0]), (0, "q", [0, 0, 5, 20])]), (15, 30, 1, 1));
        assert_eq!(sum(&[(0, "p", [u64::MAX; 4]), (1, "p", [u64::MAX; 4])]), (u64::MAX, u64::MAX, 2, 2));
    }
}
