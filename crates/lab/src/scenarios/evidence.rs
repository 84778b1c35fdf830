//! What really happened, from sources other than the operator: the audit log and Cassandra's logs.

use std::fs;

use anyhow::{Context, Result, ensure};
use k8s_openapi::jiff::Timestamp;
use ringwright_api::names;
use serde_json::Value;

use crate::lab;

/// A line that Cassandra logs when it begins a step, and the step's name in a plan.
const LOGGED_STEPS: [(&str, &str); 3] = [
    ("LEAVING: sleeping", "decommission"),
    ("Starting Cleanup on system_auth", "cleanup"),
    // A segment names its tables, and is no step of a plan.
    ("ColumnFamilies: [],", "repair"),
];

/// Every line that Cassandra has logged in `namespace`, with its time and pod. Deleted pods are included.
pub fn cassandra_log(namespace: &str) -> Result<Vec<(Timestamp, String, String)>> {
    let mut lines = Vec::new();
    for directory in fs::read_dir(lab::state_dir().join("log/pods"))? {
        let directory = directory?;
        let name = directory.file_name().to_string_lossy().into_owned();
        let Some(pod) = name.strip_prefix(&format!("{namespace}_")).and_then(|rest| rest.split('_').next()) else {
            continue;
        };
        for file in fs::read_dir(directory.path().join("cassandra")).into_iter().flatten() {
            let text = fs::read(file?.path())?;
            let timed = |line: &str| {
                line.split_once(' ')
                    .and_then(|(time, rest)| Some((time.parse().ok()?, pod.to_owned(), rest.to_owned())))
            };
            lines.extend(String::from_utf8_lossy(&text).lines().filter_map(timed));
        }
    }
    Ok(lines)
}

/// The operator's successful writes in `namespace`.
pub fn operator_writes(namespace: &str, since: Timestamp) -> Result<Vec<(Timestamp, Value)>> {
    let mut writes = Vec::new();
    for line in fs::read_to_string(lab::state_dir().join("log/audit.json"))?.lines() {
        // The last line may be half written.
        let Ok(entry) = serde_json::from_str::<Value>(line) else { continue };
        let succeeded = entry["responseStatus"]["code"].as_u64().is_some_and(|code| code < 300);
        if succeeded
            && entry["objectRef"]["namespace"] == namespace
            && entry["user"]["username"] == "system:serviceaccount:ringwright-system:ringwright"
        {
            let time = entry["stageTimestamp"].as_str().context("an audit entry has no time")?.parse()?;
            writes.extend((time >= since).then_some((time, entry)));
        }
    }
    Ok(writes)
}

fn audited_step(entry: &Value) -> Option<String> {
    let object = &entry["objectRef"];
    let name = object["name"].as_str()?;
    match (entry["verb"].as_str()?, object["resource"].as_str()?) {
        // A node's further claims go with its data claim, as one step.
        ("delete", "persistentvolumeclaims") => Some(format!("deleteVolume {}", name.strip_prefix("data-")?)),
        ("delete" | "create", "pods") if !name.ends_with("-trial") => Some(format!("restart {name}")),
        ("patch", "pods") => {
            let ticket: Value =
                serde_json::from_str(entry["requestObject"]["metadata"]["annotations"][names::TICKET].as_str()?)
                    .ok()?;
            ticket["grant"]["to"]
                .as_str()
                .filter(|grant| ["found", "join", "replace"].contains(grant))
                .map(|grant| format!("{grant} {name}"))
        }
        _ => None,
    }
}

/// The steps taken in `namespace` from `since` on, in order, as `<action> <pod>`.
pub fn steps_taken(namespace: &str, since: Timestamp) -> Result<Vec<String>> {
    let writes = operator_writes(namespace, since)?;
    let mut steps: Vec<_> = writes.iter().filter_map(|(time, entry)| Some((*time, audited_step(entry)?))).collect();
    for (time, pod, line) in cassandra_log(namespace)?.into_iter().filter(|(time, ..)| *time >= since) {
        steps.extend(
            LOGGED_STEPS.iter().find(|(sign, _)| line.contains(sign)).map(|(_, step)| (time, format!("{step} {pod}"))),
        );
    }
    steps.sort();
    Ok(steps.into_iter().map(|(_, step)| step).collect())
}

/// Fails unless the nodes have logged connections to each other since then, and every one was encrypted.
pub fn ensure_peers_encrypt(namespace: &str, since: Timestamp) -> Result<()> {
    let log = cassandra_log(namespace)?;
    let opened: Vec<_> =
        log.iter().filter(|(time, _, line)| *time >= since && line.contains("encryption = ")).collect();
    let plain = opened.iter().find(|(_, _, line)| !line.contains("encryption = encrypted"));
    ensure!(!opened.is_empty() && plain.is_none(), "of {} connections, this one is plain: {plain:?}", opened.len());
    Ok(())
}
