//! Tokens, and ranges of them.

use std::{fmt, num::ParseIntError, str::FromStr};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};

/// A place on the ring. It is stored as text, since few readers of JSON keep numbers this large.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Token(pub i128);

impl FromStr for Token {
    type Err = ParseIntError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.parse().map(Self)
    }
}

impl Serialize for Token {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_str(&self.0)
    }
}

impl<'de> Deserialize<'de> for Token {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        String::deserialize(from)?.parse().map_err(D::Error::custom)
    }
}

/// The tokens after the first, up to and with the second. It never wraps around the ring.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct TokenRange(pub Token, pub Token);

impl TokenRange {
    /// Whether `token` is in it.
    pub fn contains(self, token: Token) -> bool {
        self.0 < token && token <= self.1
    }

    /// How many tokens it has.
    pub fn width(self) -> u128 {
        self.1.0.abs_diff(self.0.0)
    }

    /// The part that is in `other` too.
    pub(crate) fn within(self, other: Self) -> Option<Self> {
        Some(Self(self.0.max(other.0), self.1.min(other.1))).filter(|both| both.0 < both.1)
    }

    /// Its parts between `bounds`, which are sorted.
    pub(crate) fn split(self, bounds: &[Token]) -> Vec<Self> {
        let inner = bounds[bounds.partition_point(|at| *at <= self.0)..].iter().take_while(|at| **at < self.1);
        let starts = [&self.0].into_iter().chain(inner.clone());
        starts.zip(inner.chain([&self.1])).filter_map(|(start, end)| Self(*start, *end).within(self)).collect()
    }

    /// The first of as many equal parts as it takes for none to be wider than `widest`.
    pub(crate) fn first_part(self, widest: u128) -> Self {
        let parts = self.width().div_ceil(widest.max(1)).max(1);
        Self(self.0, Token(self.0.0.saturating_add_unsigned(self.width().div_ceil(parts))))
    }
}

/// Where `ranges` start and end, sorted.
pub(crate) fn bounds<'a>(ranges: impl IntoIterator<Item = &'a TokenRange>) -> Vec<Token> {
    let mut all: Vec<_> = ranges.into_iter().flat_map(|range| [range.0, range.1]).collect();
    all.sort_unstable();
    all
}

/// As Cassandra's option `ranges` takes it.
impl fmt::Display for TokenRange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.0.0, self.1.0)
    }
}

/// The partitioners for which Cassandra can allocate tokens.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
#[allow(missing_docs, reason = "these are Cassandra's own names")]
pub enum Partitioner {
    #[default]
    #[serde(alias = "org.apache.cassandra.dht.Murmur3Partitioner")]
    Murmur3,
    #[serde(alias = "org.apache.cassandra.dht.RandomPartitioner")]
    Random,
}

impl Partitioner {
    /// Every token that a key can have.
    pub fn ring(self) -> TokenRange {
        match self {
            Self::Murmur3 => TokenRange(Token(i64::MIN.into()), Token(i64::MAX.into())),
            Self::Random => TokenRange(Token(-1), Token(i128::MAX)),
        }
    }

    /// How much of the ring so many tokens are, from 0 to 1.
    pub fn share(self, width: u128) -> f64 {
        width as f64 / self.ring().width() as f64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn either_ring_is_cut_into_equal_parts_with_nothing_left_over() {
        for ring in [Partitioner::Murmur3.ring(), Partitioner::Random.ring()] {
            let (mut rest, mut widths) = (Some(ring), Vec::new());
            while let Some(range) = rest {
                let part = range.first_part(ring.width() / 5 * 2);
                widths.push(part.width());
                rest = TokenRange(part.1, ring.1).within(ring);
            }
            assert_eq!((widths.len(), widths.iter().sum::<u128>()), (3, ring.width()));
            assert!(widths[0] - widths[2] <= 1);
        }
    }
}
