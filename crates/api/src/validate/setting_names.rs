//! Which entries of `cassandra.yaml` exist. Cassandra does not start with one that it does not know.

use ringwright_planner::StorageMode;
use std::{collections::BTreeMap, sync::LazyLock};

use serde_json::Value;

use crate::{
    CassandraCluster,
    problem::{Path, Problems, excerpt},
    schema::nearest,
};

/// The settings of one series.
pub(super) struct Series {
    name: &'static str,
    /// The patch that the names were taken from.
    patch: u32,
    /// The names in each section, where the top has the empty name. An old one comes with its successor.
    sections: BTreeMap<&'static str, BTreeMap<&'static str, Option<&'static str>>>,
}

static SERIES: LazyLock<[Series; 2]> = LazyLock::new(|| [Series::read("4.1", 10), Series::read("5.0", 9)]);

impl Series {
    fn read(name: &'static str, patch: u32) -> Self {
        let mut sections = BTreeMap::<_, BTreeMap<_, _>>::new();
        for mut words in include_str!("settings.txt").lines().map(str::split_whitespace) {
            if let (Some(series), Some(setting)) = (words.next(), words.next())
                && ["both", name].contains(&series)
            {
                let (section, entry) = setting.split_once('.').unwrap_or(("", setting));
                sections.entry(section).or_default().insert(entry, words.next());
            }
        }
        Self { name, patch, sections }
    }

    pub fn of(version: &str) -> Option<&'static Self> {
        SERIES.iter().find(|series| version.rsplit_once('.').is_some_and(|(name, _)| name == series.name))
    }

    /// The name that replaced this one.
    pub fn successor(&self, key: &str) -> Option<&'static str> {
        *self.sections.get("")?.get(key)?
    }

    fn has(&self, section: &str, name: &str) -> bool {
        self.sections.get(section).is_some_and(|names| names.contains_key(name))
    }

    /// The names in an entry that this series lacks, each with its section and its path.
    fn unknown<'a>(&'a self, key: &'a str, value: &'a Value, path: Path) -> Vec<(&'a str, &'a str, Path)> {
        // Cassandra reads `a.b` as the entry `b` of `a`.
        let mut parts = key.split('.');
        let (first, second) = (parts.next().unwrap_or_default(), parts.next());
        match second {
            _ if !self.has("", first) => vec![("", first, path)],
            Some(second) if !self.has(first, second) => vec![(first, second, path)],
            Some(_) => Vec::new(),
            None => {
                let entries = value.as_object().filter(|_| self.sections.contains_key(first)).into_iter().flatten();
                let names = entries.map(|(name, _)| (name, name.split('.').next().unwrap_or_default()));
                let unknown = names.filter(|(_, entry)| !self.has(first, entry));
                unknown.take(20).map(|(name, entry)| (first, entry, path.field(name))).collect()
            }
        }
    }

    fn advice(&self, section: &str, name: &str) -> String {
        let current = self.sections.get(section).into_iter().flatten().filter(|(_, successor)| successor.is_none());
        let guess = nearest(name, current.map(|(name, _)| *name));
        guess.map_or_else(|| format!("`{section}` has no parts"), |guess| format!("the nearest is `{guess}`"))
    }
}

impl CassandraCluster {
    pub(super) fn check_setting_names(&self, problems: &mut Problems, warnings: &mut Problems) {
        let version = &self.spec.version;
        let Some(series) = Series::of(version) else { return };
        let [older, newer] = &*SERIES;
        let is_ahead = version.rsplit('.').next().and_then(|patch| patch.parse().ok()) > Some(series.patch);
        for (path, level) in self.levels() {
            let path = path.at("config.cassandraYaml");
            let entries = level.config.iter().filter_map(|config| config.cassandra_yaml.as_ref()).flatten();
            for (section, name, path) in entries.flat_map(|(key, value)| series.unknown(key, value, path.field(key))) {
                if problems.is_full() {
                    return;
                }
                // No patch adds an empty name, nor the file formats of 5.0 to 4.1.
                let is_ruled_out = name.is_empty() || name == StorageMode::SETTING;
                if older.has(section, name) {
                    problems.forbid(path, "Cassandra 5.0 does not start with this setting; remove it");
                } else if is_ahead && !is_ruled_out {
                    if !warnings.is_full() {
                        let known = format!("{}.{} has no such setting", series.name, series.patch);
                        let advice = series.advice(section, name);
                        warnings
                            .add(path, format!("Cassandra {known}, so check that {} has; {advice}", excerpt(version)));
                    }
                } else if newer.has(section, name) {
                    problems.forbid(
                        path,
                        "this setting came with Cassandra 5.0, and 4.1 does not start with it; remove it",
                    );
                } else {
                    let advice = series.advice(section, name);
                    problems.forbid(path, format!("Cassandra {} has no such setting; {advice}", series.name));
                }
            }
        }
    }
}
