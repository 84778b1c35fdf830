//! The times of a crontab line.

use croner::Cron;
use jiff::tz::TimeZone;
use k8s_openapi::jiff::Timestamp;

use crate::problem::{Path, Problems, excerpt};

/// The fields `schedule` and `timeZone`.
pub(crate) struct Times<'a> {
    pub line: &'a str,
    pub zone: Option<&'a str>,
}

impl Times<'_> {
    fn cron(&self) -> Result<Cron, String> {
        let text = self.line.trim();
        // A sixth field would be taken for seconds.
        if !text.starts_with('@') && text.split_whitespace().count() != 5 {
            return Err("write five fields: minute, hour, day of the month, month and day of the week".to_owned());
        }
        text.parse().map_err(|error: croner::errors::CronError| format!("{}; correct it", excerpt(&error.to_string())))
    }

    fn zone(&self) -> Option<TimeZone> {
        self.zone.map_or(Some(TimeZone::UTC), |name| TimeZone::get(name).ok())
    }

    /// The nearest of them at or before `moment`, or after it.
    pub fn nearest(&self, moment: Timestamp, after: bool) -> Option<Timestamp> {
        let (cron, moment) = (self.cron().ok()?, jiff::Timestamp::from_second(moment.as_second()).ok()?);
        let moment = moment.to_zoned_datetime(self.zone()?);
        let found = if after {
            cron.find_next_occurrence(&moment, false)
        } else {
            cron.find_previous_occurrence(&moment, true)
        };
        Timestamp::from_second(found.ok()?.timestamp().as_second()).ok()
    }

    /// `path` holds both fields.
    pub fn check(&self, path: &Path, problems: &mut Problems) {
        match self.cron() {
            Err(problem) => problems.add(path.field("schedule"), problem),
            Ok(_) if self.zone().is_none() => {
                problems.add(path.field("timeZone"), "write a name from the tz database, such as Europe/Paris");
            }
            Ok(_) if self.nearest(Timestamp::UNIX_EPOCH, true).is_none() => {
                problems.add(path.field("schedule"), "this time never comes; correct the day or the month");
            }
            Ok(_) => {}
        }
    }
}
