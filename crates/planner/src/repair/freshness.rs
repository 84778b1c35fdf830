//! When each token was last repaired. It knows nothing of nodes, so it survives any change of the ring.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::tokens::{Token, TokenRange};
use crate::Timestamp;

/// Each entry holds from after its token up to the next entry's. No time means never, and is older than any.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct Freshness(Arc<Vec<(Token, Option<Timestamp>)>>);

impl Freshness {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    fn after(&self, token: Token) -> Option<Timestamp> {
        self.0[..self.0.partition_point(|(start, _)| *start <= token)].last()?.1
    }

    pub fn at(&self, token: Token) -> Option<Timestamp> {
        self.after(Token(token.0.saturating_sub(1)))
    }

    /// All of `ring`, in order, with one time for each part.
    pub fn stretches(&self, ring: TokenRange) -> impl Iterator<Item = (TokenRange, Option<Timestamp>)> {
        let starts = [(ring.0, None)].into_iter().chain(self.0.iter().copied());
        let ends = self.0.iter().map(|(start, _)| *start).chain([ring.1]);
        starts.zip(ends).filter_map(move |((start, at), end)| Some((TokenRange(start, end).within(ring)?, at)))
    }

    pub fn oldest(&self, ring: TokenRange) -> Option<Timestamp> {
        self.stretches(ring).map(|(_, at)| at).min()?
    }

    pub fn times(&self) -> impl Iterator<Item = Timestamp> {
        self.0.iter().filter_map(|(_, at)| *at)
    }

    #[must_use]
    pub fn repaired(&self, ranges: &[TokenRange], at: Timestamp) -> Self {
        let mut ranges = ranges.to_vec();
        ranges.sort_unstable();
        let news = ranges.iter().flat_map(|range| [(range.0, Some(at)), (range.1, None)]);
        self.combine(&Self(Arc::new(news.collect())), Ord::max)
    }

    /// What holds for the tables of both.
    #[must_use]
    pub fn older(&self, other: &Self) -> Self {
        self.combine(other, Ord::min)
    }

    fn combine(&self, other: &Self, pick: fn(Option<Timestamp>, Option<Timestamp>) -> Option<Timestamp>) -> Self {
        let starts = self.0.iter().chain(&*other.0).map(|(start, _)| *start);
        let mut all: Vec<_> = starts.map(|start| (start, pick(self.after(start), other.after(start)))).collect();
        all.sort();
        all.dedup_by_key(|(_, at)| *at);
        Self(Arc::new(all))
    }

    /// Joins the two neighbours whose times are nearest, at the older of the two. Among equals it takes the last, since
    /// work goes on from the first.
    pub fn coarsen(&mut self) {
        let gap = |pair: &[(Token, Option<Timestamp>)]| {
            pair[0].1.zip(pair[1].1).map_or(u64::MAX, |(one, next)| one.0.abs_diff(next.0))
        };
        let Some((index, _)) = self.0.windows(2).enumerate().rev().min_by_key(|(_, pair)| gap(pair)) else { return };
        let all = Arc::make_mut(&mut self.0);
        let (_, next) = all.remove(index + 1);
        all[index].1 = all[index].1.min(next);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_agrees_with_a_list_of_every_token_and_coarsening_only_ages_it() {
        let (ring, random) = (TokenRange(Token(0), Token(40)), &mut fastrand::Rng::with_seed(1));
        for _ in 0..200 {
            let (mut record, mut truth) = (Freshness::default(), [None; 41]);
            for _ in 0..8 {
                let (start, at) = (random.i128(0..39), Timestamp(random.u64(1..5)));
                let cut = random.i128(start + 1..40);
                let ranges = [(cut, random.i128(cut + 1..=40)), (start, cut)];
                let ranges = ranges.map(|(start, end)| TokenRange(Token(start), Token(end)));
                record = record.repaired(&ranges, at);
                (start + 1..=ranges[0].1.0)
                    .for_each(|token| truth[token as usize] = truth[token as usize].max(Some(at)));
            }
            let each = |record: &Freshness| {
                let stretches = record.stretches(ring);
                stretches.flat_map(|(range, at)| vec![at; range.width() as usize]).collect::<Vec<_>>()
            };
            assert_eq!((each(&record), record.at(Token(7))), (truth[1..].to_vec(), truth[7]));
            while record.len() > 1 {
                record.coarsen();
                assert!(each(&record).iter().zip(&truth[1..]).all(|(said, is)| said <= is));
            }
        }
    }
}
