//! What was measured, and the targets.

use std::{collections::BTreeMap, ops::RangeInclusive};

use serde_json::{Value, json};

const fn at_most(limit: f64) -> RangeInclusive<f64> {
    0.0..=limit
}

const fn at_least(limit: f64) -> RangeInclusive<f64> {
    limit..=f64::INFINITY
}

const TARGETS: [(&str, RangeInclusive<f64>); 19] = [
    ("create_over_floor", at_most(1.25)),
    ("create_30_over_1", at_most(4.0)),
    ("shrink_over_floor", at_most(1.25)),
    ("restart_over_floor", at_most(1.25)),
    ("create_peer_over_ours", at_least(4.0)),
    ("shrink_peer_over_ours", at_least(1.0)),
    ("restart_peer_over_ours", at_least(1.0)),
    ("reaction_p99_ms", at_most(250.0)),
    ("fleet_rss_mib", at_most(64.0)),
    ("fleet_cpu_percent", at_most(3.0)),
    ("idle_writes", at_most(0.0)),
    ("neighbour_slowdown", at_most(1.1)),
    ("pass_cost_ratio", at_most(12.0)),
    ("node_bytes_ratio", at_most(12.0)),
    ("backup_over_copy", at_most(1.25)),
    ("restore_over_copy", at_most(1.25)),
    ("medusa_over_ours", at_least(2.0)),
    ("unchanged_bytes_percent", at_most(1.0)),
    ("uploader_rss_mib", at_most(96.0)),
];

/// The figures by key. Those without a target are what the others were worked out from.
#[derive(Default)]
pub struct Figures(BTreeMap<String, f64>);

impl Figures {
    /// Prints it too, so that a run which fails later has not been in vain.
    pub fn record(&mut self, key: impl Into<String>, value: f64) {
        let key = key.into();
        eprintln!("   {key}: {value:.3}");
        self.0.insert(key, value);
    }

    fn details(&self) -> impl Iterator<Item = (&String, &f64)> {
        self.0.iter().filter(|(key, _)| TARGETS.iter().all(|(other, _)| other != key))
    }

    /// Every target's key is there, and is null if it was not measured.
    pub fn json(&self) -> Value {
        let rounded = |value: &f64| match (value * 1000.0).round() / 1000.0 {
            whole if whole.fract() == 0.0 => json!(whole as i64),
            value => json!(value),
        };
        let mut object: Value = TARGETS.iter().map(|(key, _)| (*key, self.0.get(*key).map(rounded))).collect();
        object["details"] = Value::Object(self.details().map(|(key, value)| (key.clone(), rounded(value))).collect());
        object
    }

    pub fn text(&self) -> String {
        let mut text = "The operator's overhead on simulated nodes, and backups of real SSTables\n\n".to_owned();
        for (key, range) in &TARGETS {
            let target = if range.end().is_finite() {
                format!("at most {}", range.end())
            } else {
                format!("at least {}", range.start())
            };
            let (value, verdict) = match self.0.get(*key) {
                Some(value) => (format!("{value:.3}"), if range.contains(value) { "met" } else { "MISSED" }),
                None => (String::new(), "not measured"),
            };
            text += &format!("{key:<30}{value:>12}   {target:<15}{verdict}\n");
        }
        text.push('\n');
        text.extend(self.details().map(|(key, value)| format!("{key:<30}{value:>12.3}\n")));
        text
    }
}

/// The nearest-rank percentile.
pub fn percentile(samples: &[f64], percent: usize) -> f64 {
    let mut sorted = samples.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted.get((sorted.len() * percent).div_ceil(100).saturating_sub(1)).copied().unwrap_or(f64::NAN)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_target_is_met_missed_or_not_measured() {
        let mut figures = Figures::default();
        for (key, value) in [("idle_writes", 0.0), ("create_peer_over_ours", 3.9996), ("create_s", 61.25)] {
            figures.record(key, value);
        }
        let text = figures.text();
        let line = |key| text.lines().find(|line| line.starts_with(key)).unwrap();
        assert!(line("idle_writes").ends_with(" met") && line("create_peer_over_ours").ends_with("MISSED"));
        assert!(line("fleet_rss_mib").ends_with("not measured"));
        let json = figures.json();
        assert_eq!((&json["idle_writes"], json.get("fleet_rss_mib")), (&json!(0), Some(&Value::Null)));
        assert_eq!(json["details"], json!({"create_s": 61.25}));
    }

    #[test]
    fn a_percentile_is_one_of_the_samples() {
        let samples: Vec<_> = (1..=100).rev().map(f64::from).collect();
        assert_eq!([50, 99, 100].map(|percent| percentile(&samples, percent)), [50.0, 99.0, 100.0]);
        assert_eq!(percentile(&[7.0, 3.0], 99), 7.0);
    }
}
