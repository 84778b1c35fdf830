//! The few metrics that every node serves: totals only, with no name of a keyspace or a table.

use std::{
    fmt,
    path::{Path, PathBuf},
    time::Duration,
};

use axum::{
    body::{Body, to_bytes},
    http::{HeaderValue, Request, header::AUTHORIZATION},
};
use prometheus_client::{
    collector::Collector,
    encoding::{DescriptorEncoder, text::encode},
    metrics::MetricType,
    registry::Registry,
};
use ringwright_pod::{COMMIT_LOG_VOLUME, DATA_VOLUME, JOLOKIA_PORT, data_directories, mounts};
use serde_json::{Value, json};

use super::relay::relay;
use crate::{pod::Pod, snapshots, volume};

/// The disk is told even while Cassandra hangs.
const JVM_DEADLINE: Duration = Duration::from_secs(5);
const REPLY_BYTES: usize = 1 << 20;
const REQUESTS: [(&str, &str); 3] = [("read", "Read"), ("write", "Write"), ("scan", "RangeSlice")];
const MESSAGES: [(&str, &str); 6] = [
    ("read", "READ_REQ"),
    ("write", "MUTATION_REQ"),
    ("scan", "RANGE_REQ"),
    ("counter", "COUNTER_MUTATION_REQ"),
    ("hint", "HINT_REQ"),
    ("read_repair", "READ_REPAIR_REQ"),
];

/// A name after `ringwright_node_`, its type and its help.
#[derive(Debug, PartialEq)]
struct Family(&'static str, bool, &'static str);

const GAUGE: bool = false;
const COUNTER: bool = true;
const UP: &Family = &Family("up", GAUGE, "Whether Cassandra's JVM answers.");
const DISK_SIZE: &Family = &Family("disk_size_bytes", GAUGE, "The size of the volume's filesystem.");
const DISK_FREE: &Family = &Family("disk_free_bytes", GAUGE, "What Cassandra can still write to it.");
const SNAPSHOTS: &Family = &Family("snapshot_bytes", GAUGE, "What clearing every snapshot would free.");
const HINTS_KEPT: &Family = &Family("hint_bytes", GAUGE, "The hints on disk.");
const LOAD: &Family = &Family("load_bytes", GAUGE, "The live SSTables.");
const COMPACTIONS: &Family = &Family("pending_compactions", GAUGE, "Compactions that have yet to run.");
const CLIENTS: &Family = &Family("clients", GAUGE, "Open CQL connections.");
const HINTS: &Family = &Family("hints", COUNTER, "Hints written.");
const DROPPED: &Family = &Family("dropped_messages", COUNTER, "Messages dropped because they had waited too long.");
const SERVED: &Family = &Family("requests", COUNTER, "Requests coordinated.");
const ERRORS: &Family = &Family("request_errors", COUNTER, "Requests that have failed.");
const LATENCY: &Family = &Family("request_latency_seconds", GAUGE, "Recent latency at the coordinator.");

type Labels = Vec<(&'static str, &'static str)>;

/// One attribute of one of Cassandra's metrics, and what it has to be divided by.
struct Source {
    family: &'static Family,
    labels: Labels,
    bean: String,
    attribute: &'static str,
    divisor: f64,
}

fn sources() -> Vec<Source> {
    let count =
        |family, labels, bean: &str| Source { family, labels, bean: bean.to_owned(), attribute: "Count", divisor: 1.0 };
    let value = |family, bean| Source { attribute: "Value", ..count(family, Vec::new(), bean) };
    let mut all = vec![
        count(LOAD, Vec::new(), "Storage,name=Load"),
        count(HINTS, Vec::new(), "Storage,name=TotalHints"),
        value(COMPACTIONS, "Compaction,name=PendingTasks"),
        value(CLIENTS, "Client,name=connectedNativeClients"),
    ];
    all.extend(MESSAGES.map(|(kind, verb)| {
        count(DROPPED, vec![("kind", kind)], &format!("DroppedMessage,scope={verb},name=Dropped"))
    }));
    for (kind, scope) in REQUESTS {
        let (bean, kind) = (|name| format!("ClientRequest,scope={scope},name={name}"), ("kind", kind));
        all.push(count(SERVED, vec![kind], &bean("Latency")));
        let causes = [("timeout", "Timeouts"), ("unavailable", "Unavailables"), ("failure", "Failures")];
        all.extend(causes.map(|(cause, name)| count(ERRORS, vec![kind, ("cause", cause)], &bean(name))));
        all.extend([("50", "50thPercentile"), ("99", "99thPercentile")].map(|(percentile, attribute)| Source {
            attribute,
            divisor: 1e6,
            ..count(LATENCY, vec![kind, ("percentile", percentile)], &bean("Latency"))
        }));
    }
    all
}

#[derive(Debug, Default)]
struct Samples(Vec<(&'static Family, Labels, f64)>);

impl Collector for Samples {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        for all in self.0.chunk_by(|a, b| a.0 == b.0) {
            let Family(name, is_counter, help) = all[0].0;
            let kind = if *is_counter { MetricType::Counter } else { MetricType::Gauge };
            let mut family = encoder.encode_descriptor(name, help, None, kind)?;
            for (_, labels, value) in all {
                let mut one = family.encode_family(labels)?;
                if *is_counter { one.encode_counter::<Labels, _, f64>(value, None)? } else { one.encode_gauge(value)? }
            }
        }
        Ok(())
    }
}

/// Reads one node.
pub struct Vitals {
    labels: [(&'static str, String); 5],
    login: HeaderValue,
    data: Vec<PathBuf>,
    hints: PathBuf,
}

impl Vitals {
    /// `login` is Jolokia's.
    pub fn new(pod: &Pod, login: HeaderValue) -> Self {
        // Prometheus sets `namespace`, `pod` and `cluster` itself.
        let labels = [
            ("cassandra_namespace", &*pod.home.namespace),
            ("cassandra_cluster", &pod.home.cluster),
            ("cassandra_datacenter", &pod.config.datacenter),
            ("cassandra_rack", &pod.config.rack),
            ("cassandra_pod", &pod.name),
        ];
        let (yaml, usual) = (&pod.config.cassandra_yaml, Path::new(mounts::DATA).join("hints"));
        let hints = yaml.get("hints_directory").and_then(Value::as_str).map_or(usual, PathBuf::from);
        Self { labels: labels.map(|(name, text)| (name, text.to_owned())), login, data: data_directories(yaml), hints }
    }

    pub async fn read(&self) -> Option<String> {
        let (data, hints, sources) = (self.data.clone(), self.hints.clone(), sources());
        let disks = tokio::task::spawn_blocking(move || measure_disks(&data, &hints));
        let replies = tokio::time::timeout(JVM_DEADLINE, self.ask(&sources)).await.ok().flatten();
        self.text(disks.await.ok()?, sources, replies)
    }

    async fn ask(&self, sources: &[Source]) -> Option<Vec<Value>> {
        let read = |Source { bean, attribute, .. }: &Source| json!({"type": "read", "mbean": format!("org.apache.cassandra.metrics:type={bean}"), "attribute": attribute});
        let body = Body::from(sources.iter().map(read).collect::<Value>().to_string());
        let request =
            Request::post("/jolokia/?includeStackTrace=false").header(AUTHORIZATION, &self.login).body(body).ok()?;
        serde_json::from_slice(&to_bytes(relay(JOLOKIA_PORT, request).await.into_body(), REPLY_BYTES).await.ok()?).ok()
    }

    /// A metric that Cassandra has not registered yet is left out.
    fn text(&self, mut samples: Samples, sources: Vec<Source>, replies: Option<Vec<Value>>) -> Option<String> {
        samples.0.push((UP, Vec::new(), f64::from(replies.is_some())));
        let answered = sources.into_iter().zip(replies.unwrap_or_default());
        samples.0.extend(
            answered.filter_map(|(it, reply)| Some((it.family, it.labels, reply["value"].as_f64()? / it.divisor))),
        );
        samples.0.sort_by_key(|(family, ..)| family.0);
        let labels = self.labels.iter().map(|(name, text)| ((*name).into(), text.clone().into()));
        let (mut registry, mut text) = (Registry::with_prefix_and_labels("ringwright_node", labels), String::new());
        registry.register_collector(Box::new(samples));
        encode(&mut text, &registry).ok().map(|()| text)
    }
}

fn measure_disks(data: &[PathBuf], hints: &Path) -> Samples {
    let mut all =
        vec![(SNAPSHOTS, Vec::new(), snapshots::freeable(data)), (HINTS_KEPT, Vec::new(), snapshots::size(hints))];
    for (name, root) in [(DATA_VOLUME, mounts::DATA), (COMMIT_LOG_VOLUME, mounts::COMMIT_LOG)] {
        let both =
            [(DISK_SIZE, volume::total_bytes(Path::new(root))), (DISK_FREE, volume::free_bytes(Path::new(root)))];
        all.extend(both.into_iter().filter_map(|(family, bytes)| Some((family, vec![("volume", name)], bytes?))));
    }
    Samples(all.into_iter().map(|(family, labels, bytes)| (family, labels, bytes as f64)).collect())
}

#[cfg(test)]
mod tests {
    use ringwright_pod::NodeConfig;

    use super::*;

    #[test]
    fn every_family_is_typed_once_and_a_datacenters_name_stays_text() {
        let pod = Pod::with(NodeConfig { datacenter: "d\"c\\1".to_owned(), ..NodeConfig::default() });
        let vitals = Vitals::new(&pod, HeaderValue::from_static("x"));
        let mut replies = vec![json!({"value": 1500}); sources().len()];
        replies[0] = json!({"status": 404});
        let text = vitals.text(Samples::default(), sources(), Some(replies)).unwrap();
        let line = |start: &str| text.lines().find(|line| line.starts_with(start)).unwrap_or_default();
        for typed in ["dropped_messages counter", "request_latency_seconds gauge", "pending_compactions gauge"] {
            assert_eq!(text.matches(&format!("# TYPE ringwright_node_{typed}\n")).count(), 1, "{text}");
        }
        assert!(line("ringwright_node_request_latency_seconds{").ends_with(r#"percentile="50"} 0.0015"#), "{text}");
        assert!(line("ringwright_node_hints_total{").contains(r#"cassandra_datacenter="d\"c\\1""#), "{text}");
        assert!(!text.contains("load_bytes") && line("ringwright_node_up").ends_with(" 1.0"), "{text}");
        assert!(vitals.text(Samples::default(), sources(), None).unwrap().ends_with(" 0.0\n# EOF\n"));
    }
}
