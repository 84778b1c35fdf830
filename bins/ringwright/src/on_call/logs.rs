//! `ringwright logs`: the logs of all members as one, in the order of their times.

use std::{
    collections::{BTreeMap, BTreeSet},
    io::Write,
    time::Duration,
};

use anyhow::{Result, anyhow};
use futures::{AsyncBufReadExt, StreamExt, stream::FuturesUnordered};
use k8s_openapi::{api::core::v1::Pod, jiff::Timestamp};
use kube::{Api, ResourceExt, api::LogParams};
use ringwright_api::pod::CONTAINER;
use tokio::sync::mpsc;

use super::{Found, Which};
use crate::{
    connection::clusters::{API_DEADLINE, plainly},
    exit::{Outcome, Stop, describe},
    inert,
};

const CONCURRENT_READS: usize = 16;
/// How soon a pod that is new, or a container that has restarted, is followed.
const POD_POLL: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    which: Which,
    /// Only this pod.
    #[arg(long, value_name = "NAME")]
    pod: Option<String>,
    /// The container, such as `backup`.
    #[arg(long, short, default_value = CONTAINER)]
    container: String,
    /// How many of each pod's last lines to begin with.
    #[arg(long, default_value_t = 200, value_name = "LINES")]
    tail: u32,
    /// Keep printing new lines, also those of pods that start later.
    #[arg(long, short)]
    follow: bool,
    /// The containers that ran before the present ones, which tell why they ended.
    #[arg(long, short, conflicts_with = "follow")]
    previous: bool,
}

/// A time, a pod and a text.
type Line = (Timestamp, String, String);

fn parse(pod: &str, line: &str) -> Option<Line> {
    let (time, text) = line.split_once(' ').unwrap_or((line, ""));
    Some((time.parse().ok()?, pod.to_owned(), text.to_owned()))
}

/// The lines of one pod keep their order among themselves.
fn merged(logs: &[(String, String)]) -> Vec<Line> {
    let mut lines: Vec<_> =
        logs.iter().flat_map(|(pod, log)| log.lines().filter_map(|line| parse(pod, line))).collect();
    lines.sort_by_key(|(time, ..)| *time);
    lines
}

/// Returns whether anyone still reads.
fn show((_, pod, text): &Line) -> bool {
    writeln!(std::io::stdout(), "{pod} {}", inert::line(&text.replace('\t', "    "))).is_ok()
}

pub(super) async fn read(api: &Api<Pod>, pod: &str, params: &LogParams) -> Result<String> {
    let read = tokio::time::timeout(API_DEADLINE, api.logs(pod, params)).await;
    read.map_err(|_| anyhow!("its worker does not answer"))?.map_err(plainly)
}

pub async fn run(args: &Args) -> Result<Outcome, Stop> {
    let found = args.which.find().await?;
    let (api, pods) = (found.api::<Pod>(), found.pods(args.pod.as_deref()).await?);
    let params = LogParams { container: Some(args.container.clone()), timestamps: true, ..LogParams::default() };
    let first = LogParams { tail_lines: Some(args.tail.into()), previous: args.previous, ..params.clone() };
    let began = Timestamp::now();
    let reads = pods.iter().map(|pod| async {
        let log = read(&api, &pod.name_any(), &first).await;
        let failed = |error: &_| eprintln!("warning: {}: {}", pod.name_any(), inert::line(&describe(error)));
        Some((pod.name_any(), log.inspect_err(failed).ok()?))
    });
    let logs: Vec<_> = futures::stream::iter(reads).buffered(CONCURRENT_READS).collect().await;
    let logs: Vec<_> = logs.into_iter().flatten().collect();
    let lines = merged(&logs);
    if lines.iter().all(show) && args.follow {
        let mut shown: BTreeMap<_, _> = pods.iter().map(|pod| (pod.name_any(), began)).collect();
        shown.extend(lines.into_iter().map(|(time, pod, _)| (pod, time)));
        follow(&found, args.pod.as_deref(), &params, shown).await;
    } else if logs.is_empty() {
        return Err(Stop::Unknown(anyhow!("no pod of the cluster has such a log")));
    }
    Ok(Outcome::Fine)
}

/// `shown` has the time of each pod's last line, from which a broken stream is taken up again.
async fn follow(found: &Found<'_>, only: Option<&str>, params: &LogParams, mut shown: BTreeMap<String, Timestamp>) {
    let ((sender, mut lines), api) = (mpsc::channel::<Line>(1024), found.api::<Pod>());
    let (mut streams, mut open, mut poll) = (FuturesUnordered::new(), BTreeSet::new(), tokio::time::interval(POD_POLL));
    loop {
        tokio::select! {
            // A stream's last lines are counted before it is opened again.
            biased;
            Some(line) = lines.recv() => {
                if !show(&line) {
                    return;
                }
                shown.insert(line.1, line.0);
            }
            Some(ended) = streams.next() => drop(open.remove(&ended)),
            _ = poll.tick() => {
                let pods = found.pods(only).await.unwrap_or_default();
                for pod in pods.iter().map(ResourceExt::name_any).filter(|pod| open.insert(pod.clone())) {
                    let params = LogParams { follow: true, since_time: shown.get(&pod).copied(), ..params.clone() };
                    streams.push(stream(&api, pod, params, sender.clone()));
                }
            }
        }
    }
}

/// Returns the pod's name once its stream has ended, or could not be opened.
async fn stream(api: &Api<Pod>, pod: String, params: LogParams, lines: mpsc::Sender<Line>) -> String {
    // Kubernetes takes whole seconds, so some lines come twice.
    let since = params.since_time;
    let whole = since.and_then(|time| Timestamp::from_second(time.as_second()).ok());
    if let Ok(log) = api.log_stream(&pod, &LogParams { since_time: whole, ..params }).await {
        let mut log = std::pin::pin!(log.lines());
        while let Some(Ok(text)) = log.next().await {
            if let Some(line) = parse(&pod, &text).filter(|(time, ..)| Some(*time) > since) {
                // The receiver outlives every stream.
                let _ = lines.send(line).await;
            }
        }
    }
    pod
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_are_merged_by_their_times_and_not_by_their_text() {
        let a = "2026-01-01T00:00:01Z first\n2026-01-01T00:00:02.5Z \tat fourth\n2026-01-01T00:00:02.5Z fifth\n";
        let b = "2026-01-01T00:00:01.25Z second\n2026-01-01T00:00:02Z\n";
        let lines = merged(&[("a", a), ("b", b)].map(|(pod, log)| (pod.to_owned(), log.to_owned())));
        let shown: Vec<_> = lines.iter().map(|(_, pod, text)| format!("{pod} {text}")).collect();
        assert_eq!(shown, ["a first", "b second", "b ", "a \tat fourth", "a fifth"]);
    }
}
