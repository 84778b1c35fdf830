//! A first repair under load, with the operator killed during a segment and the ring grown midway.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures::{StreamExt, TryStreamExt};
use k8s_openapi::jiff::Timestamp;
use ringwright_planner::repair::{Partitioner, TokenRange};
use rustix::process::{Signal, kill_process};
use scylla::client::session::Session;
use serde_json::json;

use super::{repair, until_fresh};
use crate::{
    handle::{Handle, until},
    scenarios::{
        evidence, operator,
        workload::{self, Workload},
    },
};

/// Each of these keyspaces takes a segment at least, and several once there are four nodes.
const KEYSPACES: [&str; 4] = ["bulk0", "bulk1", "bulk2", "bulk3"];
const ROWS: i64 = 2000;
const ROW_BYTES: usize = 2000;
const SAMPLE: Duration = Duration::from_secs(20);

/// Expects three nodes with repair off, and leaves four with it on.
pub async fn run(cluster: &mut Handle) -> Result<()> {
    let session = workload::connect(cluster).await?;
    for keyspace in KEYSPACES {
        workload::create_table(&session, keyspace, 3).await?;
        fill(&session, &format!("{keyspace}.rows")).await?;
    }
    let workload = Workload::start(cluster, "load", 3, 100).await?;
    latency(cluster, &workload).await?;
    // The tasks have made the first tables fresh. These have never been repaired.
    for keyspace in KEYSPACES {
        session.query_unpaged(format!("CREATE TABLE {keyspace}.more (id bigint PRIMARY KEY, value blob)"), ()).await?;
        fill(&session, &format!("{keyspace}.more")).await?;
    }

    let since = Timestamp::now();
    cluster.manifest["spec"]["repair"] = json!({});
    cluster.apply().await?;
    kill_operator_in_a_segment(cluster, since).await?;
    cluster.wait("the fourth member", |status| status.size == Some(4)).await?;
    let before = commands(cluster, since)?.len();
    until_fresh(cluster).await?;
    let status = cluster.status().await?.context("there is no status")?;
    ensure!(repair(&status).tables.never_repaired == 0 && repair(&status).percent == 100, "{:?}", repair(&status));

    // Cassandra's own history says what was repaired.
    let history =
        "SELECT keyspace_name, columnfamily_names, successful_ranges FROM system_distributed.parent_repair_history";
    type Row = (String, Vec<String>, Option<Vec<String>>);
    let rows: Vec<Row> = session.query_iter(history, ()).await?.rows_stream()?.try_collect().await?;
    let mut rings = Vec::new();
    for keyspace in KEYSPACES {
        let own =
            rows.iter().filter(|(name, tables, _)| name == keyspace && tables.iter().any(|table| table == "more"));
        let ranges = own.flat_map(|(.., ranges)| ranges.iter().flatten()).map(|text| parse(text));
        rings.push(coverage(ranges.collect::<Option<_>>().context("a range cannot be read")?)?);
    }
    let all = commands(cluster, since)?.len();
    println!(
        "   {before} segments ran on three nodes and {} on four; each keyspace's ring was covered {rings:?} times",
        all - before
    );
    ensure!(before > 0 && all > before, "the ring did not grow midway");
    ensure!(rings.iter().all(|times| *times == 1.0), "a finished segment was repeated");
    workload.stop().await?.ensure_intact(cluster).await
}

async fn fill(session: &Session, table: &str) -> Result<()> {
    let insert = &session.prepare(format!("INSERT INTO {table} (id, value) VALUES (?, ?)")).await?;
    let write =
        |id| async move { session.execute_unpaged(insert, (id, workload::value(id, ROW_BYTES))).await.map(drop) };
    Ok(futures::stream::iter(0..ROWS).map(write).buffer_unordered(8).try_collect().await?)
}

/// Prints the client's latency with no repair, and with one task after another.
async fn latency(cluster: &Handle, workload: &Workload) -> Result<()> {
    let p99 = |from: usize| {
        let mut all = workload.so_far().latencies.split_off(from);
        all.sort();
        all.get(all.len() * 99 / 100)
            .map(|p99| format!("{p99:.1?} of {} writes", all.len()))
            .context("no write was made")
    };
    // The JVMs are still compiling what the writes run through.
    tokio::time::sleep(SAMPLE / 2).await;
    let start = workload.so_far().latencies.len();
    tokio::time::sleep(SAMPLE).await;
    let (without, start, since) = (p99(start)?, workload.so_far().latencies.len(), Timestamp::now());
    let mut tasks = 0;
    while since.duration_until(Timestamp::now()).unsigned_abs() < SAMPLE {
        tasks += 1;
        cluster.submit(&format!("busy-{tasks}"), json!({"operation": "repair", "keyspaces": KEYSPACES})).await?;
        cluster.succeeded(&format!("busy-{tasks}")).await?;
    }
    println!(
        "   the client's p99: {without} without repair, and {} during {} segments",
        p99(start)?,
        commands(cluster, since)?.len()
    );
    Ok(())
}

fn commands(cluster: &Handle, since: Timestamp) -> Result<Vec<String>> {
    let log = evidence::cassandra_log(&cluster.namespace)?.into_iter();
    let started = log
        .filter(|(time, _, line)| *time >= since && line.contains("Starting repair command") && line.contains("bulk"));
    started.map(|(.., line)| line.contains("repairPaxos: true").then_some(line).context("Paxos was left out")).collect()
}

/// Kills it once it has recorded a segment's job, and has the spec ask for a fourth node while it is dead.
async fn kill_operator_in_a_segment(cluster: &mut Handle, since: Timestamp) -> Result<()> {
    until("a segment to begin", cluster.patience, async || Ok(commands(cluster, since)?.pop())).await?;
    let process = operator::freeze_during_a_job(cluster).await?;
    cluster.set_size(4);
    cluster.apply().await?;
    kill_process(process, Signal::KILL)?;
    operator::await_successor(process).await
}

/// Reads text such as `(1,2]`.
fn parse(text: &str) -> Option<TokenRange> {
    let (start, end) = text.strip_prefix('(')?.strip_suffix(']')?.split_once(',')?;
    Some(TokenRange(start.parse().ok()?, end.parse().ok()?))
}

/// How many times over `ranges` cover the ring. It fails if they leave a gap.
fn coverage(mut ranges: Vec<TokenRange>) -> Result<f64> {
    ranges.sort();
    let ring = Partitioner::Murmur3.ring();
    let reach = ranges.iter().fold(ring.0, |reach, range| if range.0 <= reach { reach.max(range.1) } else { reach });
    ensure!(reach == ring.1, "nothing has repaired the tokens after {reach:?}");
    Ok(Partitioner::Murmur3.share(ranges.iter().map(|range| range.width()).sum()))
}
