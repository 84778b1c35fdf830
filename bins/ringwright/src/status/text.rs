//! A sheet as text for people. It is all ASCII but for what others wrote, so any console shows it.

use indicatif::BinaryBytes;
use ringwright_api::{BackupStatus, PointInTime, RepairDeadline, RepairStatus};

use super::sheet::{Node, Sheet, Step, Stream, Task};
use crate::{inert, plan::table};

const BAR_WIDTH: usize = 30;
const STEPS_SHOWN: usize = 5;
const PODS_NAMED: usize = 3;
const LABEL_WIDTH: usize = 11;

pub fn render(sheet: &Sheet) -> String {
    let state = match (sheet.ready, sheet.available) {
        (true, _) => "Ready".to_owned(),
        (false, Some(false)) => format!("not Ready ({}), not Available", sheet.reason),
        (false, _) => format!("not Ready ({})", sheet.reason),
    };
    let title = format!("Cluster {}/{}: Cassandra {}, {state}", sheet.namespace, sheet.name, sheet.version);
    let activity = [
        labelled("Blocked:", sheet.blocked.iter().map(|block| format!("{}: {}", block.reason, block.message))),
        labelled(
            "Degraded:",
            sheet.degraded.iter().zip(&sheet.degraded_since).map(|(why, time)| format!("since {time}: {why}")),
        ),
        labelled("Warning:", sheet.warnings.clone()),
        labelled("Exposed:", sheet.exposed.clone()),
        labelled("Now:", sheet.step.clone()),
        labelled("Streaming:", sheet.streams.iter().flatten().map(stream)),
        labelled("Repair:", sheet.repair.iter().flat_map(repair)),
        labelled("Backup:", sheet.backup.iter().flat_map(backup)),
        labelled("Declared:", sheet.declared.clone()),
        labelled("Tasks:", sheet.tasks.iter().map(task)),
        labelled("Next:", steps(sheet.next.as_deref().unwrap_or_default())),
    ];
    let mut parts = vec![inert::line(&title), activity.concat().join("\n")];
    let datacenters = sheet.nodes.chunk_by(|a, b| a.datacenter == b.datacenter);
    parts.extend(datacenters.map(|nodes| datacenter(nodes, sheet.seen_by.is_some())));
    let legend = sheet.seen_by.iter().map(|pod| format!("as {pod} sees it (Up/Down, Normal/Joining/Leaving/Moving)"));
    parts.push([labelled("Ring:", legend), labelled("Notes:", sheet.notes.clone())].concat().join("\n"));
    parts.retain(|part| !part.is_empty());
    parts.join("\n\n")
}

/// Every line is indented, so that no message can pass for a label.
fn labelled(label: &str, items: impl IntoIterator<Item = String>) -> Vec<String> {
    let text = items.into_iter().collect::<Vec<_>>().join("\n");
    let labels = std::iter::once(label).chain(std::iter::repeat(""));
    labels.zip(text.lines()).map(|(label, line)| format!("{label:LABEL_WIDTH$}{}", inert::line(line))).collect()
}

fn stream(Stream { operation, bytes, total_bytes, from, to }: &Stream) -> String {
    let Some(percent) = (u128::from(*bytes) * 100).checked_div(u128::from(*total_bytes)) else {
        return format!("{operation}, of a size that is not known yet");
    };
    let bar = "#".repeat(percent.min(100) as usize * BAR_WIDTH / 100);
    let ends = [("from", from), ("to", to)].map(|(word, pods)| match pods.len() {
        0 => String::new(),
        1..=PODS_NAMED => format!(" {word} {}", pods.join(", ")),
        many => format!(" {word} {many} nodes"),
    });
    let (bytes, total) = (BinaryBytes(*bytes), BinaryBytes(*total_bytes));
    format!("{operation}{}\n[{bar:-<BAR_WIDTH$}] {percent}%, {bytes} of {total}", ends.concat())
}

fn repair(RepairStatus { state, message, percent, tables, nearest, .. }: &RepairStatus) -> Vec<String> {
    let counts = [
        (tables.fresh, "fresh"),
        (tables.due, "due"),
        (tables.never_repaired, "never repaired"),
        (tables.excluded, "excluded"),
    ];
    let counts: Vec<_> =
        counts.iter().filter(|(count, _)| *count > 0).map(|(count, how)| format!("{count} {how}")).collect();
    let tables =
        (!counts.is_empty()).then(|| format!("{percent}% of the ranges are fresh; tables: {}", counts.join(", ")));
    let nearest = nearest.as_ref().map(|RepairDeadline { table, repaired_at, deadline, .. }| {
        let last = repaired_at.as_ref().map_or("never repaired in full".to_owned(), |at| format!("repaired {}", at.0));
        format!("nearest deadline: {table} at {}, {last}", deadline.0)
    });
    [format!("{state}: {message}")].into_iter().chain(tables).chain(nearest).collect()
}

fn backup(BackupStatus { state, message, last, due_at, point_in_time, .. }: &BackupStatus) -> Vec<String> {
    let last = last
        .as_ref()
        .map(|last| format!("last good backup: {}, of {}", last.id, BinaryBytes(last.bytes.cast_unsigned())));
    let times = due_at.as_ref().map(|due| {
        last.map_or("there is no backup yet".to_owned(), |last| format!("{last}; the next is due at {}", due.0))
    });
    let window = point_in_time.as_ref().map(|PointInTime { from, to, message }| match (from, to) {
        (Some(from), None) => format!("any time from {} to some seconds ago can be restored", from.0),
        (Some(from), Some(to)) => format!("any time from {} to {} can be restored: {message}", from.0, to.0),
        (None, _) => format!("no time after that backup can be restored: {message}"),
    });
    [format!("{state}: {message}")].into_iter().chain(times).chain(window).collect()
}

fn task(Task { name, operation, phase, message }: &Task) -> String {
    format!("{name} ({operation}, {phase:?}) {message}").trim_end().to_owned()
}

fn steps(steps: &[Step]) -> Vec<String> {
    let (shown, rest) = steps.split_at(steps.len().min(STEPS_SHOWN));
    let lines = shown.iter().map(|Step { action, pod, reason }| format!("{action} {pod}: {reason}"));
    lines.chain((!rest.is_empty()).then(|| format!("and {} more, which -o json lists", rest.len()))).collect()
}

fn datacenter(nodes: &[Node], has_view: bool) -> String {
    let cell = |text: Option<&str>| text.map_or_else(|| "?".to_owned(), inert::line);
    let row = |node: &Node| {
        [
            node.code.as_deref().unwrap_or(if has_view { "--" } else { "??" }).to_owned(),
            cell(node.rack.as_deref()),
            cell(node.pod.as_deref().or(Some("-"))),
            cell(node.state.as_deref().or(Some("-"))),
            cell(node.address.as_deref()),
            cell(node.load_bytes.map(|bytes| BinaryBytes(bytes).to_string()).as_deref()),
            cell(
                node.disk_used_percent
                    .zip(node.disk_bytes)
                    .map(|(percent, bytes)| format!("{percent}% of {}", BinaryBytes(bytes)))
                    .as_deref(),
            ),
            cell(node.tokens.map(|tokens| tokens.to_string()).as_deref()),
            cell(node.owns.map(|share| format!("{:.1}%", share * 100.0)).as_deref()),
            cell(node.host_id.as_deref()),
        ]
    };
    let name = cell(nodes.first().and_then(|node| node.datacenter.as_deref()));
    let header = ["--", "RACK", "POD", "STATE", "ADDRESS", "LOAD", "DISK", "TOKENS", "OWNS", "HOST ID"];
    format!("Datacenter: {name}\n{}", table(header, nodes.iter().map(row)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn repair_tells_never_repaired_from_excluded_and_fresh() {
        let status = serde_json::json!({"state": "Repairing", "message": "at work", "percent": 40,
            "tables": {"fresh": 2, "due": 0, "neverRepaired": 1, "excluded": 3},
            "nearest": {"table": "shop.orders", "gcGraceSeconds": 864_000, "deadline": "2027-01-10T00:00:00Z"}});
        let expected = [
            "Repairing: at work",
            "40% of the ranges are fresh; tables: 2 fresh, 1 never repaired, 3 excluded",
            "nearest deadline: shop.orders at 2027-01-10T00:00:00Z, never repaired in full",
        ];
        assert_eq!(repair(&serde_json::from_value(status).unwrap()), expected);
    }

    #[test]
    fn the_bar_fills_with_the_bytes_and_is_full_only_at_the_end() {
        let shown = |bytes, total_bytes| {
            let (from, to) = (vec!["a".to_owned(); 4], vec!["b".to_owned()]);
            stream(&Stream { operation: "Bootstrap".to_owned(), bytes, total_bytes, from, to })
        };
        let half = "Bootstrap from 4 nodes to b\n[###############---------------] 50%, 1.00 KiB of 2.00 KiB";
        assert_eq!(shown(1024, 2048), half);
        assert!(shown(u64::MAX - 1, u64::MAX).contains("#-] 99%") && shown(7, 7).contains("#] 100%"));
        assert!(shown(0, 0).contains("not known yet"));
    }
}
