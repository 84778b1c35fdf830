//! What the clients asked for, and whether what is read afterwards can be right.
//!
//! Each request has a version, which is its timestamp in Cassandra, so the highest version that reached a row wins. A
//! request that failed may have been applied, on any number of replicas. So a row has to show its last acknowledged
//! request, or a later one whose outcome is unknown.

use std::collections::{BTreeMap, BTreeSet};

pub type Row = i64;
pub type Version = i64;
/// The rows that a read found, each with the version that wrote it.
pub type Reading = BTreeMap<Row, Version>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    Write,
    Delete,
}

#[derive(Clone, Copy)]
struct Request {
    change: Change,
    acknowledged: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Harm {
    /// An acknowledged write is missing, or an older one shows in its place.
    Lost,
    /// A row is there although its deletion was acknowledged.
    Returned,
    /// A row holds what nobody wrote to it.
    Invented,
    /// This quorum read was right, but fewer than two replicas are, so another could be wrong.
    Minority,
}

#[derive(Clone, Default)]
pub struct History {
    rows: BTreeMap<Row, BTreeMap<Version, Request>>,
    last: Version,
}

impl History {
    /// Records a request before it is sent. Its outcome is unknown until it is acknowledged.
    pub fn begin(&mut self, row: Row, change: Change) -> Version {
        self.last += 1;
        self.rows.entry(row).or_default().insert(self.last, Request { change, acknowledged: false });
        self.last
    }

    pub fn acknowledge(&mut self, row: Row, version: Version) {
        if let Some(request) = self.rows.get_mut(&row).and_then(|requests| requests.get_mut(&version)) {
            request.acknowledged = true;
        }
    }

    fn requests(&self) -> impl Iterator<Item = &Request> {
        self.rows.values().flat_map(BTreeMap::values)
    }

    pub fn acknowledged(&self, change: Change) -> usize {
        self.requests().filter(|request| request.acknowledged && request.change == change).count()
    }

    pub fn unknown(&self) -> usize {
        self.requests().filter(|request| !request.acknowledged).count()
    }

    /// The rows that are wrong, given a quorum read and each of the three replicas' own rows.
    pub fn judge(&self, quorum: &Reading, replicas: &[Reading; 3]) -> Vec<(Row, Harm)> {
        let rows: BTreeSet<Row> = self.rows.keys().chain(quorum.keys()).copied().collect();
        let harm = |row| {
            let right = replicas.iter().filter(|replica| self.harm(row, replica).is_none()).count();
            self.harm(row, quorum).or((right < 2).then_some(Harm::Minority))
        };
        rows.into_iter().filter_map(|row| Some((row, harm(row)?))).collect()
    }

    fn harm(&self, row: Row, reading: &Reading) -> Option<Harm> {
        let found = reading.get(&row).copied();
        let requests = || self.rows.get(&row).into_iter().flatten();
        let shows = |version: Version, request: &Request| found == (request.change == Change::Write).then_some(version);
        if found.is_some() && !requests().any(|(version, request)| shows(*version, request)) {
            return Some(Harm::Invented);
        }
        let (certain, last) = requests().rfind(|(_, request)| request.acknowledged)?;
        if requests().any(|(version, request)| version >= certain && shows(*version, request)) {
            return None;
        }
        Some(if last.change == Change::Write { Harm::Lost } else { Harm::Returned })
    }

    /// Every request for `row`, for the report of a failure.
    pub fn describe(&self, row: Row) -> String {
        let describe = |(version, request): (&Version, &Request)| {
            format!(
                "{:?} {version} ({})",
                request.change,
                if request.acknowledged { "acknowledged" } else { "unknown" }
            )
        };
        self.rows.get(&row).into_iter().flatten().map(describe).collect::<Vec<_>>().join(", ")
    }
}

#[cfg(test)]
mod tests {
    use super::{
        Change::{Delete, Write},
        *,
    };

    const ACKNOWLEDGED: bool = true;
    const UNKNOWN: bool = false;

    /// The verdict on one row, whose requests have the versions 1, 2 and so on.
    fn verdict_on(requests: &[(Change, bool)], quorum: Option<Version>, own: [Option<Version>; 3]) -> Option<Harm> {
        let mut history = History::default();
        for &(change, acknowledged) in requests {
            let version = history.begin(0, change);
            if acknowledged {
                history.acknowledge(0, version);
            }
        }
        let reading = |found: Option<Version>| found.map(|version| (0, version)).into_iter().collect();
        history.judge(&reading(quorum), &own.map(reading)).pop().map(|(_, harm)| harm)
    }

    /// The verdicts if every replica lacks the row, has version 1, has version 2, and so on.
    fn verdicts(requests: &[(Change, bool)]) -> Vec<Option<Harm>> {
        let findings = [None].into_iter().chain((1..).map(Some).take(requests.len()));
        findings.map(|found| verdict_on(requests, found, [found; 3])).collect()
    }

    #[test]
    fn a_lost_write_is_caught_also_behind_an_older_one() {
        assert_eq!(verdicts(&[(Write, ACKNOWLEDGED)]), [Some(Harm::Lost), None]);
        assert_eq!(verdicts(&[(Write, ACKNOWLEDGED); 2]), [Some(Harm::Lost), Some(Harm::Lost), None]);
    }

    #[test]
    fn a_returned_row_is_caught_whatever_became_of_its_write() {
        for write in [ACKNOWLEDGED, UNKNOWN] {
            assert_eq!(verdicts(&[(Write, write), (Delete, ACKNOWLEDGED)])[..2], [None, Some(Harm::Returned)]);
        }
    }

    #[test]
    fn a_request_whose_outcome_is_unknown_may_show_or_not() {
        assert_eq!(verdicts(&[(Write, UNKNOWN)]), [None, None]);
        assert_eq!(verdicts(&[(Write, ACKNOWLEDGED), (Delete, UNKNOWN)])[..2], [None, None]);
        assert_eq!(verdicts(&[(Write, ACKNOWLEDGED), (Write, UNKNOWN)]), [Some(Harm::Lost), None, None]);
        assert_eq!(verdicts(&[(Delete, ACKNOWLEDGED), (Write, UNKNOWN)]), [None, Some(Harm::Invented), None]);
    }

    #[test]
    fn an_unknown_request_excuses_nothing_once_a_later_one_is_acknowledged() {
        assert_eq!(verdicts(&[(Delete, UNKNOWN), (Write, ACKNOWLEDGED)])[0], Some(Harm::Lost));
        assert_eq!(verdicts(&[(Write, UNKNOWN), (Write, ACKNOWLEDGED)])[1], Some(Harm::Lost));
    }

    #[test]
    fn a_row_that_nobody_wrote_is_caught() {
        assert_eq!(verdict_on(&[], Some(1), [Some(1); 3]), Some(Harm::Invented));
    }

    #[test]
    fn a_lucky_quorum_read_does_not_hide_that_only_one_replica_is_right() {
        let written = [(Write, ACKNOWLEDGED)];
        assert_eq!(verdict_on(&written, Some(1), [Some(1), None, Some(1)]), None);
        assert_eq!(verdict_on(&written, Some(1), [Some(1), None, None]), Some(Harm::Minority));
        let deleted = [(Write, ACKNOWLEDGED), (Delete, ACKNOWLEDGED)];
        assert_eq!(verdict_on(&deleted, None, [None, Some(1), Some(1)]), Some(Harm::Minority));
    }
}
