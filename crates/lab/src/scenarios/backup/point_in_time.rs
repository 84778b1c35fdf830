//! Restores from the commit log: to just before a mistake, and after the loss of every volume.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use k8s_openapi::jiff::Timestamp;
use rustix::process::Signal;
use scylla::{
    client::session::Session,
    statement::{Consistency, Statement},
};
use serde_json::json;

use super::{
    fill, last_backup, new_cluster,
    schema::{self, execute, number},
    store_for, uploaders,
};
use crate::{
    command::run_line,
    control_plane::GATEWAY,
    handle::Handle,
    lab,
    scenarios::{
        hands::{self, Frozen},
        operator,
        workload::{self, LIGHT_RATE, Workload},
    },
    stores::Server,
};

pub(super) const MOST_LOST: Duration = Duration::from_secs(15);

pub async fn run() -> Result<()> {
    let (mut cluster, server) = (new_cluster("point-in-time").await?, Server::minio(GATEWAY.into()).await?);
    cluster.edit(
        &json!({"backup": store_for(&cluster, &server).await?, "config": {"cassandraYaml": {"auto_snapshot": true}}}),
    );
    cluster.resize(3).await?;
    last_backup(&cluster).await?;
    let session = fill(&cluster, 3, true).await?;
    for table in ["left (id int PRIMARY KEY, value int)", "right (id int PRIMARY KEY, value int)"] {
        execute(&session, &format!("CREATE TABLE shop.{table}")).await?;
    }
    migrate_during_backup(&cluster, &session).await?;
    let writer = Workload::light(&cluster, "live", 3).await?;
    await_end(&cluster, "the schema has changed").await?;
    hands::task(&cluster, "backup", "").await?;
    pull_schema(&cluster).await?;
    println!("   the window outlasts a pull of the schema by every node");
    undo_truncation(&cluster, &session, writer).await?;

    // The restores have changed the schema.
    hands::task(&cluster, "backup", "").await?;
    let mut everywhere = Statement::new("INSERT INTO shop.left (id, value) VALUES (2, 100)");
    everywhere.set_consistency(Consistency::All);
    session.query_unpaged(everywhere, ()).await?;
    // Cassandra replays only up to its log's last marker, which it writes every 100 ms.
    tokio::time::sleep(Duration::from_secs(2)).await;
    let pod = cluster.hosts().await?.into_keys().next().context("there is no member")?;
    hands::signal_cassandra(&cluster, &pod, Signal::KILL).await?;
    hands::recovery(&cluster).await?;
    let mut alone = Statement::new("SELECT count(*) FROM shop.left");
    alone.set_consistency(Consistency::One);
    let rows = hands::login(&cluster, &pod)
        .await?
        .query_unpaged(alone, ())
        .await?
        .into_rows_result()?
        .single_row::<(i64,)>()?;
    ensure!(rows == (2,), "after a crash, {pod} has {rows:?} of the 2 rows from before and after the restore");
    println!("   a node that crashes after the restore keeps a newer write");
    lose_everything(cluster, &server).await
}

/// Tables are created between the snapshots and the reading of the schema, which then gets tombstones of keyspaces.
async fn migrate_during_backup(cluster: &Handle, session: &Session) -> Result<()> {
    let create = async |name| {
        let replication = "{'class': 'NetworkTopologyStrategy', 'dc1': 3}";
        execute(session, &format!("CREATE KEYSPACE {name} WITH replication = {replication}")).await
    };
    let tables = async {
        for number in 0..10 {
            execute(session, &format!("CREATE TABLE gone.t{number} (id int PRIMARY KEY)")).await?;
        }
        Ok(())
    };
    create("gone").await?;
    tokio::try_join!(hands::task(cluster, "backup", ""), tables)?;
    println!("   a backup was made while tables were created");
    create("again").await?;
    for name in ["gone", "again"] {
        execute(session, &format!("DROP KEYSPACE {name}")).await?;
    }
    create("again").await
}

/// Has each node write the whole schema again, as one may a minute after a change.
async fn pull_schema(cluster: &Handle) -> Result<()> {
    for pod in cluster.hosts().await?.keys() {
        hands::in_pod(cluster, pod, &format!("set resetlocalschema; {}", lab::nodetool()))?;
    }
    tokio::time::sleep(MOST_LOST).await;
    ensure_open(cluster, "a pull of the schema").await
}

async fn ensure_open(cluster: &Handle, after: &str) -> Result<()> {
    let window =
        cluster.ready().await?.backup.and_then(|backup| backup.point_in_time).context("the status has no window")?;
    ensure!(window.from.is_some() && window.to.is_none(), "{after} has ended the window: {window:?}");
    Ok(())
}

/// Waits until the status says why the window has ended.
pub(super) async fn await_end(cluster: &Handle, why: &str) -> Result<()> {
    let window = |status: &ringwright_api::CassandraClusterStatus| status.backup.clone()?.point_in_time;
    cluster.wait(why, |status| window(status).is_some_and(|window| window.message.contains(why))).await.map(drop)
}

async fn undo_truncation(cluster: &Handle, session: &Session, mut writer: Workload) -> Result<()> {
    // These fill segments, which the flush has Cassandra delete.
    for id in 0..120 {
        session
            .query_unpaged("INSERT INTO shop.rows (id, value) VALUES (?, ?)", (id, workload::value(id, 100_000)))
            .await?;
    }
    hands::task(cluster, "flush", "").await?;
    let batch = "BEGIN BATCH INSERT INTO shop.left (id, value) VALUES (1, 5); INSERT INTO shop.right (id, value) VALUES (1, 7); APPLY BATCH";
    for statement in [batch, "UPDATE shop.visits SET count = count + 4 WHERE page = 'other'"] {
        execute(session, statement).await?;
    }
    writer.end_phase().await?;
    let (promised, time, so_far) = (writer.so_far(), Timestamp::now(), writer.so_far());
    tokio::time::sleep(Duration::from_secs(2)).await;
    for statement in [
        "DELETE FROM shop.carts WHERE id = 9",
        "UPDATE shop.visits SET count = count + 1 WHERE page = 'other'",
        "TRUNCATE live.rows",
    ] {
        execute(session, statement).await?;
    }
    await_end(cluster, "a table was truncated").await?;
    let written = writer.stop().await?.acknowledged.len();

    let refusal =
        hands::task(cluster, "restore", &format!("--at {} --overwrite --retries 0", Timestamp::now())).await.err();
    let refusal = refusal.context("a time after the truncation was restored")?.to_string();
    ensure!(refusal.contains("choose a time from"), "it was refused for another reason: {refusal}");
    println!("   {}", refusal.lines().last().unwrap_or_default());
    println!(
        "   {}",
        hands::task(cluster, "restore", &format!("--at {time} --overwrite")).await?.lines().last().unwrap_or_default()
    );
    promised.ensure_kept(cluster).await?;
    // One write may have been on its way at that time.
    let (rows, last) = (
        number(session, "SELECT count(*) FROM live.rows").await?,
        number(session, "SELECT max(id) FROM live.rows").await?,
    );
    println!("   {rows} of the {written} rows are back");
    ensure!(so_far.acknowledged.last().is_some_and(|id| last <= id + 1), "row {last} is from after {time}");
    schema::check(session, true).await?;
    let values = [
        "CAST(value AS bigint) FROM shop.left",
        "CAST(value AS bigint) FROM shop.right",
        "CAST(count AS bigint) FROM shop.visits WHERE page = 'other'",
    ];
    for (select, expected) in values.into_iter().zip([5, 7, 4]) {
        ensure!(number(session, &format!("SELECT {select}")).await? == expected, "{select} is not {expected}");
    }

    let listed = run_line(&format!("ringwright backups snapshots shop -n {}", cluster.namespace))?;
    ensure!(listed.contains("before-restore-") && !listed.contains("ringwright_"), "the snapshots are: {listed}");
    hands::task(cluster, "restore", "--snapshot-name before-restore- --keyspace live --table rows --into newer")
        .await?;
    let newer = number(session, "SELECT min(id) FROM live.newer").await?;
    ensure!(newer > last, "the local snapshot has row {newer}, from before the truncation");
    println!("   the rows from after the truncation are back from a local snapshot, in another table");
    Ok(())
}

async fn lose_everything(cluster: Handle, server: &Server) -> Result<()> {
    let session = workload::connect(&cluster).await?;
    let writer = Workload::through(session, Some(cluster.clone()), "live", 200, LIGHT_RATE).await?;
    tokio::time::sleep(MOST_LOST).await;
    let promised = writer.so_far();
    ensure_open(&cluster, "the crash").await?;
    tokio::time::sleep(MOST_LOST).await;
    let frozen = uploaders()?.into_iter().map(Frozen::new).collect::<Result<Vec<_>>>()?;
    let all = writer.stop().await?;
    // Frozen containers do not heed the signal to stop.
    run_line(&format!(
        "kubectl delete cassandracluster,statefulsets,pods --all --force --grace-period 0 --wait=false -n {}",
        cluster.namespace
    ))?;
    operator::remove(&cluster)?;
    drop(frozen);

    let mut cluster = new_cluster("point-in-time").await?;
    cluster.edit(&json!({"restoreFrom": store_for(&cluster, server).await?}));
    cluster.resize(2).await?;
    promised.ensure_kept(&cluster).await?;
    let lost = all.lost(&cluster).await?;
    println!(
        "   with all volumes gone, the last {lost} of {} writes are missing, at {LIGHT_RATE} a second",
        all.acknowledged.len()
    );
    ensure!(
        number(&workload::connect(&cluster).await?, "SELECT count(*) FROM shop.left").await? == 2,
        "a row from before the crash is missing"
    );
    operator::remove(&cluster)
}
