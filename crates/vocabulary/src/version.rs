//! Cassandra's versions, and the modes that lead from the files of one series to those of the next.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

/// A release series, such as 5.0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Series {
    major: u32,
    minor: u32,
}

impl Series {
    /// Cassandra 4.1.
    pub const V4_1: Self = Self { major: 4, minor: 1 };
    /// Cassandra 5.0.
    pub const V5_0: Self = Self { major: 5, minor: 0 };
}

/// A release, such as 5.0.9.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version {
    /// Its first two numbers.
    pub series: Series,
    /// Its third.
    pub patch: u32,
}

/// The text was not a version.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct InvalidVersion(String);

impl fmt::Display for InvalidVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} is not a version of Cassandra", self.0)
    }
}

impl std::error::Error for InvalidVersion {}

/// What is before the last dot, and the number after it.
fn split<T: FromStr>(text: &str) -> Result<(T, u32), InvalidVersion> {
    let parts = text.rsplit_once('.').and_then(|(head, last)| Some((head.parse().ok()?, last.parse().ok()?)));
    parts.ok_or_else(|| InvalidVersion(text.to_owned()))
}

impl FromStr for Series {
    type Err = InvalidVersion;
    fn from_str(text: &str) -> Result<Self, InvalidVersion> {
        split(text).map(|(major, minor)| Self { major, minor })
    }
}

impl FromStr for Version {
    type Err = InvalidVersion;
    fn from_str(text: &str) -> Result<Self, InvalidVersion> {
        split(text).map(|(series, patch)| Self { series, patch })
    }
}

impl TryFrom<String> for Series {
    type Error = InvalidVersion;
    fn try_from(text: String) -> Result<Self, InvalidVersion> {
        text.parse()
    }
}

impl From<Series> for String {
    fn from(series: Series) -> Self {
        series.to_string()
    }
}

impl fmt::Display for Series {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.major, self.minor)
    }
}

/// Cassandra's `storage_compatibility_mode`, in the order in which an upgrade goes through it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum StorageMode {
    /// It writes the files of 4.1, and speaks its protocol. A node with no such setting is in this mode.
    #[default]
    #[serde(rename = "CASSANDRA_4")]
    Cassandra4,
    /// It writes the files of 5.0, and cannot stream to or from a node in the mode before.
    #[serde(rename = "UPGRADING")]
    Upgrading,
    /// It uses all of 5.0.
    #[serde(rename = "NONE")]
    None,
}

impl StorageMode {
    /// Its key in `cassandra.yaml`.
    pub const SETTING: &str = "storage_compatibility_mode";

    pub(crate) fn named(name: &str) -> Option<Self> {
        Self::deserialize(serde::de::value::StrDeserializer::<serde::de::value::Error>::new(name)).ok()
    }
}

impl fmt::Display for StorageMode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_are_compared_by_their_numbers() {
        let versions = ["4.1.9", "4.1.10", "5.0.0", "5.0.9", "10.0.0"].map(|text| text.parse::<Version>().unwrap());
        assert!(versions.is_sorted_by(|older, newer| older < newer));
        assert_eq!((versions[1].series, versions[2].series), (Series::V4_1, Series::V5_0));
        assert!(["", "5", "5.0", "5.0.x", "5.0.9.1"].iter().all(|text| text.parse::<Version>().is_err()));
    }
}
