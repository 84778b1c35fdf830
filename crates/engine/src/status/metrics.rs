//! The engine's Prometheus metrics. Every label is a cluster's name or one of a fixed set of words.

use std::{
    collections::BTreeMap,
    fmt,
    sync::Arc,
    time::{Duration, SystemTime},
};

use parking_lot::Mutex;
use prometheus_client::{
    collector::Collector,
    encoding::DescriptorEncoder,
    metrics::{
        MetricType,
        counter::Counter,
        family::Family,
        histogram::{Histogram, exponential_buckets},
    },
    registry::Registry,
};
use ringwright_api::{BackupStatus, CassandraClusterStatus, RepairStatus};
use ringwright_planner::{Step, Timestamp};

use crate::{objects::Key, pace::Pace};

/// What a pass has found out.
pub(crate) struct Ended {
    pub pace: Pace,
    pub status: Option<CassandraClusterStatus>,
    /// When each certificate expires, in seconds, if the pass came as far as reading them.
    pub expiries: Option<Vec<(&'static str, i64)>>,
}

type Counters = Family<[(&'static str, String); 1], Counter>;

/// A gauge's name, its help, and the label that it has beside those of its cluster.
type Gauge = &'static (&'static str, &'static str, Option<&'static str>);
const CONDITION: Gauge = &("ringwright_cluster_condition", "Whether the condition holds.", Some("condition"));
const MEMBERS: Gauge = &("ringwright_cluster_members", "The nodes in each state.", Some("state"));
const BLOCKED: Gauge = &("ringwright_cluster_blocked", "Present while a change is refused.", Some("reason"));
const LAST_PASS: Gauge =
    &("ringwright_cluster_last_pass_timestamp_seconds", "When a pass last ended without failing.", None);
const EXPIRY: Gauge =
    &("ringwright_certificate_expiry_timestamp_seconds", "When the certificate expires.", Some("certificate"));
const REPAIR_STATE: Gauge = &("ringwright_repair_state", "Present for the state that repair is in.", Some("state"));
const REPAIR_PERCENT: Gauge = &("ringwright_repair_fresh_percent", "The share of the ranges that are not due.", None);
const REPAIR_TABLES: Gauge = &("ringwright_repair_tables", "The users' tables in each state.", Some("state"));
const DEADLINE: Gauge =
    &("ringwright_repair_deadline_timestamp_seconds", "When the table nearest its deadline has to be repaired.", None);
const GRACE: Gauge = &("ringwright_repair_grace_seconds", "The gc_grace_seconds of that table.", None);
const BACKUP_STATE: Gauge = &("ringwright_backup_state", "Present for the state that backups are in.", Some("state"));
const BACKUP_LAST: Gauge = &("ringwright_backup_last_timestamp_seconds", "When the last good backup began.", None);
const BACKUP_BYTES: Gauge = &("ringwright_backup_last_bytes", "The size of its files.", None);
const BACKUP_DUE: Gauge = &("ringwright_backup_due_timestamp_seconds", "When the next one is or was due.", None);
const LOG_SHIPPED: Gauge =
    &("ringwright_backup_log_shipped", "Whether any moment up to the present can be restored.", None);
const GAUGES: [Gauge; 15] = [
    LOG_SHIPPED,
    CONDITION,
    MEMBERS,
    BLOCKED,
    LAST_PASS,
    EXPIRY,
    REPAIR_STATE,
    REPAIR_PERCENT,
    REPAIR_TABLES,
    DEADLINE,
    GRACE,
    BACKUP_STATE,
    BACKUP_LAST,
    BACKUP_BYTES,
    BACKUP_DUE,
];

/// One cluster's values, by gauge and label.
type Sample = BTreeMap<(Gauge, String), i64>;

#[derive(Debug, Default)]
struct Clusters(Mutex<BTreeMap<Key, Sample>>);

pub(crate) struct Metrics {
    passes: Counters,
    steps: Counters,
    duration: Histogram,
    clusters: Arc<Clusters>,
}

fn seconds(moment: Timestamp) -> i64 {
    (moment.0 / 1000).cast_signed()
}

impl Metrics {
    pub fn new() -> Self {
        let duration = Histogram::new(exponential_buckets(0.005, 3.0, 9));
        Self { passes: Counters::default(), steps: Counters::default(), duration, clusters: Arc::default() }
    }

    pub fn register(&self, registry: &mut Registry) {
        registry.register("ringwright_passes", "Passes over a cluster, by how they ended", self.passes.clone());
        registry.register("ringwright_pass_duration_seconds", "How long a pass takes", self.duration.clone());
        registry.register("ringwright_steps", "Steps taken, by what they did", self.steps.clone());
        registry.register_collector(Box::new(Arc::clone(&self.clusters)));
    }

    pub fn count_step(&self, step: &Step) {
        let action = step.milestones.first().map_or("other".to_owned(), |(milestone, _)| milestone.to_string());
        self.steps.get_or_create(&[("action", action)]).inc();
    }

    /// `ended` is absent if the pass failed, and `before` is the status that it began with.
    pub fn count_pass(&self, key: Key, before: Option<&CassandraClusterStatus>, ended: Option<&Ended>, took: Duration) {
        let outcome = match ended.map(|ended| ended.pace) {
            Some(Pace::Recorded | Pace::Wrote) => "acted",
            Some(Pace::Waiting) => "waiting",
            Some(Pace::Blocked) => "blocked",
            Some(Pace::Idle) => "idle",
            None => "failed",
        };
        self.passes.get_or_create(&[("outcome", outcome.to_owned())]).inc();
        self.duration.observe(took.as_secs_f64());

        let mut clusters = self.clusters.0.lock();
        let (sample, now) = (clusters.entry(key).or_default(), seconds(SystemTime::now().into()));
        let Some(ended) = ended else {
            // A cluster whose every pass fails has to show as stalled too.
            sample.entry((LAST_PASS, String::new())).or_insert(now);
            return;
        };
        sample.retain(|(gauge, _), _| *gauge == EXPIRY && ended.expiries.is_none());
        sample.insert((LAST_PASS, String::new()), now);
        for (certificate, expiry) in ended.expiries.iter().flatten() {
            sample.insert((EXPIRY, (*certificate).to_owned()), *expiry);
        }
        let Some(status) = ended.status.as_ref().or(before) else { return };
        for condition in &status.conditions {
            let holds = condition.status == "True";
            sample.insert((CONDITION, condition.type_.clone()), holds.into());
            sample.extend((holds && condition.type_ == "Blocked").then(|| ((BLOCKED, condition.reason.clone()), 1)));
        }
        for member in &status.members {
            *sample.entry((MEMBERS, member.state.clone())).or_default() += 1;
        }
        if let Some(BackupStatus { state, last, due_at, point_in_time, .. }) = &status.backup {
            sample.insert((BACKUP_STATE, state.clone()), 1);
            let made =
                last.iter().flat_map(|last| [(BACKUP_LAST, last.started_at.0.as_second()), (BACKUP_BYTES, last.bytes)]);
            let due = due_at.iter().map(|time| (BACKUP_DUE, time.0.as_second()));
            let log = point_in_time.iter().map(|one| (LOG_SHIPPED, (one.from.is_some() && one.to.is_none()).into()));
            sample.extend(made.chain(due).chain(log).map(|(gauge, value)| ((gauge, String::new()), value)));
        }
        let Some(RepairStatus { state, percent, tables, nearest, .. }) = &status.repair else { return };
        sample.extend([((REPAIR_STATE, state.clone()), 1), ((REPAIR_PERCENT, String::new()), i64::from(*percent))]);
        let counts = [
            ("Fresh", tables.fresh),
            ("Due", tables.due),
            ("NeverRepaired", tables.never_repaired),
            ("Excluded", tables.excluded),
        ];
        sample.extend(counts.map(|(state, count)| ((REPAIR_TABLES, state.to_owned()), count.into())));
        let deadline =
            nearest.iter().flat_map(|one| [(DEADLINE, one.deadline.0.as_second()), (GRACE, one.gc_grace_seconds)]);
        sample.extend(deadline.map(|(gauge, value)| ((gauge, String::new()), value)));
    }

    pub fn forget(&self, key: &Key) {
        self.clusters.0.lock().remove(key);
    }
}

impl Collector for Clusters {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let clusters = self.0.lock();
        for gauge @ &(name, help, label) in GAUGES {
            let mut family = encoder.encode_descriptor(name, help, None, MetricType::Gauge)?;
            for ((namespace, cluster), sample) in clusters.iter() {
                for ((_, word), value) in sample.iter().filter(|((of, _), _)| *of == gauge) {
                    // Prometheus sets `namespace` and `cluster` itself.
                    let mut labels = vec![("cassandra_namespace", namespace), ("cassandra_cluster", cluster)];
                    labels.extend(label.map(|label| (label, word)));
                    family.encode_family(&labels)?.encode_gauge(value)?;
                }
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_clusters_series_follow_its_status_and_go_with_it() {
        let (metrics, mut registry, key) =
            (Metrics::new(), Registry::default(), ("prod".to_owned(), "shop".to_owned()));
        metrics.register(&mut registry);
        let text = || {
            let mut text = String::new();
            prometheus_client::encoding::text::encode(&mut text, &registry).unwrap();
            text
        };
        let pass = |blocked: &str| {
            let condition = json!({"type": "Blocked", "status": blocked, "reason": "DiskSpace", "message": "",
                "lastTransitionTime": "2026-01-01T00:00:00Z"});
            let repair = json!({"state": "Paused", "message": "", "percent": 5,
                "tables": {"fresh": 0, "due": 0, "neverRepaired": 2, "excluded": 0},
                "nearest": {"table": "a.b", "gcGraceSeconds": 9, "deadline": "1970-01-01T00:01:00Z"}});
            let status = serde_json::from_value(json!({"conditions": [condition], "repair": repair})).unwrap();
            let ended = Ended { pace: Pace::Idle, status: Some(status), expiries: Some(vec![("cassandra", 7)]) };
            metrics.count_pass(key.clone(), None, Some(&ended), Duration::ZERO);
        };
        pass("True");
        let labels = r#"cassandra_namespace="prod",cassandra_cluster="shop""#;
        assert!(text().contains(&format!(r#"ringwright_cluster_blocked{{{labels},reason="DiskSpace"}} 1"#)));
        assert!(text().contains(&format!(r#"expiry_timestamp_seconds{{{labels},certificate="cassandra"}} 7"#)));
        assert!(text().contains(&format!(r#"ringwright_repair_tables{{{labels},state="NeverRepaired"}} 2"#)));
        assert!(text().contains(&format!("ringwright_repair_deadline_timestamp_seconds{{{labels}}} 60")));
        pass("False");
        assert!(!text().contains("DiskSpace") && text().contains(r#"ringwright_passes_total{outcome="idle"} 2"#));
        metrics.forget(&key);
        assert!(!text().contains("shop"));
    }
}
