//! The names of backups.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use crate::{Timestamp, Uid};

/// The second in which a backup began, written as `20270105T030000Z`. A cluster never uses one twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct BackupId(u64);

impl BackupId {
    /// The ID for something that begins `now`. It comes after `last`, even if the clock has gone back.
    pub fn next(now: Timestamp, last: Option<Self>) -> Self {
        Self((now.0 / 1000).max(last.map_or(0, |last| last.0 + 1)))
    }

    /// Its second.
    pub fn time(self) -> Timestamp {
        Timestamp(self.0.saturating_mul(1000))
    }
}

impl fmt::Display for BackupId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let time = jiff::Timestamp::from_second(self.0.cast_signed()).unwrap_or(jiff::Timestamp::MAX);
        f.write_str(&time.to_string().replace(['-', ':'], ""))
    }
}

impl FromStr for BackupId {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let id = text.parse().ok().and_then(|time: jiff::Timestamp| u64::try_from(time.as_second()).ok()).map(Self);
        id.filter(|id| id.to_string() == text)
            .ok_or("this is not a backup's ID; copy one from `ringwright backups list`")
    }
}

impl TryFrom<String> for BackupId {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl From<BackupId> for String {
    fn from(id: BackupId) -> Self {
        id.to_string()
    }
}

/// One backup among all those in a store.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct BackupName {
    /// The cluster that made it.
    pub cluster: Uid,
    /// Its ID there.
    pub id: BackupId,
}

impl BackupName {
    /// The snapshot that each node takes for it.
    pub fn snapshot(&self) -> String {
        format!("ringwright-backup-{}", self.id)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_has_one_spelling_and_never_recurs() {
        let id = BackupId::next(Timestamp(1_799_118_000_999), None);
        assert_eq!((id.to_string().as_str(), "20270105T030000Z".parse()), ("20270105T030000Z", Ok(id)));
        assert_eq!(BackupId::next(Timestamp(0), Some(id)).to_string(), "20270105T030001Z");
        for text in ["2027-01-05T03:00:00Z", "20270105T030000+01", "latest", "19690105T030000Z", ""] {
            assert!(text.parse::<BackupId>().is_err(), "{text}");
        }
    }
}
