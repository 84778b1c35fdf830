//! How far the commit log in the store brings the last backup.

use std::time::Duration;

use super::{Facts, Known};
use crate::{Timestamp, backup::Made};

/// A node ships every ten seconds.
const BEHIND: Duration = Duration::from_secs(30);

/// Why the times that can be restored do not reach the present.
pub(crate) struct Limit {
    /// The last that can be, unless only the store knows.
    pub at: Option<Timestamp>,
    pub why: String,
    /// Whether only a new backup gets past it.
    pub is_final: bool,
}

impl Facts<'_> {
    pub fn log_limits(&self, last: &Made) -> Vec<Limit> {
        let end = |at, why| Some(Limit { at, why, is_final: true });
        let limit = |known @ Known { slot, host, member, .. }: &Known| {
            if last.from.is_none() {
                return end(None, "the commit log was not shipped when it was made".to_owned());
            }
            if last.hosts.binary_search(host).is_err() {
                return end(member.started, format!("{slot} has joined"));
            }
            let Some(launcher) = known.pod.and_then(|pod| pod.launcher.as_ref()) else {
                let at = Some(member.absence.as_ref()?.since.before(BEHIND));
                return Some(Limit { at, why: format!("{slot} is down"), is_final: false });
            };
            let Some(log) = launcher.log.as_ref().filter(|log| log.since <= last.id) else {
                return end(None, format!("the commit log of {slot} has a gap"));
            };
            match log.end_of(last.id) {
                Some((at, why)) => end(Some(at), why.to_string()),
                None => (log.until.after(BEHIND) < self.seen.now).then(|| {
                    let error = log.error.as_ref().map(|error| format!(": {error}")).unwrap_or_default();
                    Limit {
                        at: Some(log.until),
                        why: format!("{slot} is behind with its commit log{error}"),
                        is_final: false,
                    }
                }),
            }
        };
        let has_lost_one = last.from.is_some() && last.hosts.iter().any(|host| self.member(*host).is_none());
        let departure = end(None, "a node has left".to_owned()).filter(|_| has_lost_one);
        self.members.iter().filter_map(limit).chain(departure).collect()
    }
}
