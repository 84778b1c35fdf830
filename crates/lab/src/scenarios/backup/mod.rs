//! Backups and restores, on real Cassandra with a real store.

pub mod point_in_time;
mod runbook;
mod schema;

use std::{collections::BTreeMap, fs, time::Duration};

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Secret};
use ringwright_node::Credentials;
use ringwright_planner::backup::BackupPhase;
use rustix::process::{Signal, kill_process};
use scylla::client::session::Session;
use serde_json::json;

use self::schema::{execute, number};
use super::{
    hands, operator,
    workload::{self, Tally, Workload},
};
use crate::{
    command::run_line,
    control_plane::GATEWAY,
    handle::{Handle, until},
    lab,
    stores::Server,
};

const URL: &str = "s3://backups/lab";
const KEY: &str = "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef\n";

async fn new_cluster(prefix: &str) -> Result<Handle> {
    let mut cluster = Handle::new(&operator::install().await?, prefix).await?;
    cluster.edit(
        &json!({"repair": {"enabled": false}, "config": {"cassandraYaml": {"materialized_views_enabled": true}}}),
    );
    Ok(cluster)
}

/// Makes the Secrets of `server`, and returns the fields that name it.
pub(super) async fn store_for(cluster: &Handle, server: &Server) -> Result<serde_json::Value> {
    let credentials = BTreeMap::from(server.credentials.clone());
    for (name, entries) in [("backups", json!(credentials)), ("backup-key", json!({"key": KEY}))] {
        cluster.create::<Secret>(json!({"metadata": {"name": name}, "stringData": entries})).await?;
    }
    Ok(
        json!({"url": URL, "endpoint": server.endpoint, "credentialsSecretName": "backups", "encryptionSecretName": "backup-key"}),
    )
}

pub async fn run() -> Result<()> {
    let (mut cluster, store) = (new_cluster("backup").await?, Server::minio(GATEWAY.into()).await?);
    let backup = store_for(&cluster, &store).await?;
    cluster.edit(&json!({"backup": backup}));
    cluster.resize(3).await?;
    println!("   unasked, it has made backup {}", last_backup(&cluster).await?);
    let session = fill(&cluster, 3, true).await?;
    let writer = Workload::light(&cluster, "live", 3).await?;

    let promised = interrupted_backup(&mut cluster, &writer).await?;
    let id = last_backup(&cluster).await?;
    restore_live(&cluster, &session).await?;
    // An uploader that is killed takes no node with it.
    writer.stop().await?.ensure_intact(&cluster).await?;
    ensure_tidy(&cluster).await?;
    let listed = run_line(&format!("ringwright backups list shop -n {}", cluster.namespace))?;
    ensure!(listed.contains(&id), "{id} is not listed: {listed}");
    operator::remove(&cluster)?;

    println!("   into another namespace, with 2 nodes in a datacenter of another name");
    cluster.namespace += "-again";
    cluster.manifest["spec"]["datacenters"] = json!([{"name": "east", "size": 2}]);
    cluster.manifest["spec"]["backup"] = backup;
    tokio::task::block_in_place(|| runbook::follow(&cluster, &store, &id))?;
    promised.ensure_kept(&cluster).await?;
    check_as_role(&cluster, true).await?;
    ensure!(last_backup(&cluster).await? > id, "the new cluster has made no backup of its own");
    operator::remove(&cluster)
}

pub async fn run_on_4_1() -> Result<()> {
    let mut cluster = new_cluster("backup-old").await?;
    lab::load_cassandra(lab::OLD_CASSANDRA_VERSION)?;
    let claim = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "128Mi"}}});
    cluster.create::<PersistentVolumeClaim>(json!({"metadata": {"name": "backups"}, "spec": claim})).await?;
    let store = json!({"url": "file:///shop", "claimName": "backups"});
    cluster.edit(&json!({"version": lab::OLD_CASSANDRA_VERSION, "backup": store}));
    cluster.resize(1).await?;
    let session = fill(&cluster, 1, false).await?;
    hands::task(&cluster, "backup", "").await?;
    execute(&session, "DROP KEYSPACE shop").await?;
    hands::task(&cluster, "restore", "--backup latest").await?;
    schema::check(&session, false).await?;
    println!("   a dropped keyspace is back on 4.1");
    // Cassandra has revoked that along with the keyspace, and a task leaves the roles alone.
    execute(&session, &format!("GRANT SELECT ON KEYSPACE shop TO {}", schema::ROLE)).await?;
    hands::task(&cluster, "backup", "").await?;
    execute(&session, "CREATE TABLE shop.later (id int PRIMARY KEY)").await?;
    point_in_time::await_end(&cluster, "the schema has changed").await?;
    hands::task(&cluster, "backup", "").await?;
    execute(&session, "INSERT INTO shop.later (id) VALUES (1)").await?;
    tokio::time::sleep(point_in_time::MOST_LOST).await;
    hands::delete_resource(&cluster).await?;

    cluster.manifest["metadata"]["name"] = json!("newer");
    cluster.manifest["spec"].as_object_mut().map(|spec| spec.remove("backup"));
    cluster.edit(&json!({"version": lab::CASSANDRA_VERSION, "restoreFrom": store}));
    cluster.resize(1).await?;
    check_as_role(&cluster, false).await?;
    let rows = number(&workload::connect(&cluster).await?, "SELECT count(*) FROM shop.later").await?;
    ensure!(rows == 1, "the row that was only in the commit log of 4.1 is missing");
    operator::remove(&cluster)
}

async fn fill(cluster: &Handle, factor: u32, has_sai: bool) -> Result<Session> {
    let session = workload::connect(cluster).await?;
    schema::create(&session, factor, has_sai).await?;
    hands::task(cluster, "flush", "--keyspace shop").await?;
    schema::remove_some(&session).await?;
    schema::check(&session, has_sai).await.map(|()| session)
}

pub(super) async fn last_backup(cluster: &Handle) -> Result<String> {
    let status =
        cluster.wait("a backup", |status| status.backup.as_ref().is_some_and(|one| one.state == "Current")).await?;
    Ok(status.backup.and_then(|backup| backup.last).context("the status names no backup")?.id)
}

fn uploaders() -> Result<Vec<rustix::process::Pid>> {
    hands::processes(|line, _| line.starts_with("/ringwright\0backups\0"))
}

/// Returns what had been acknowledged before the backup began.
async fn interrupted_backup(cluster: &mut Handle, writer: &Workload) -> Result<Tally> {
    cluster.edit(&json!({"backup": {"bytesPerSecond": "120Ki"}}));
    cluster.resize(3).await?;
    until(
        "some writes",
        Duration::from_secs(60),
        async || Ok((writer.so_far().acknowledged.len() > 100).then_some(())),
    )
    .await?;
    let promised = writer.so_far();
    cluster.submit("now", json!({"operation": "backup"})).await?;
    let shows_bytes = |message: &str| message.contains("uploading, ");
    let status = cluster
        .wait("the upload", |status| status.backup.as_ref().is_some_and(|one| shows_bytes(&one.message)))
        .await?;
    println!("   killing an uploader and the operator at: {}", status.backup.unwrap_or_default().message);
    let uploader = uploaders()?.pop().context("no uploader runs")?;
    kill_process(uploader, Signal::KILL)?;
    let killed = operator::kill()?;
    let begun = hands::ledger(cluster).await?.backups.running.filter(|backup| backup.phase == BackupPhase::Upload);
    let begun = begun.context("the upload had ended before the kill")?.name.id;
    operator::await_successor(killed).await?;
    let message = cluster.succeeded("now").await?.message;
    ensure!(message.contains(&begun.to_string()), "{begun} was not the backup that was finished: {message}");
    cluster.manifest["spec"]["backup"].as_object_mut().map(|backup| backup.remove("bytesPerSecond"));
    cluster.resize(3).await.map(|_| promised)
}

async fn restore_live(cluster: &Handle, session: &Session) -> Result<()> {
    let restore = async |options: &str| {
        hands::task(cluster, "restore", &format!("--backup latest --keyspace shop {options}")).await
    };
    execute(session, "DROP TABLE shop.visits").await?;
    execute(session, r#"DELETE FROM shop."Orders" WHERE id IN (1, 2, 3)"#).await?;
    execute(session, "INSERT INTO shop.carts (id, owner) VALUES (-1, 0)").await?;
    let refusal =
        restore("--table Orders --retries 0").await.err().context("a table was restored over with no consent")?;
    ensure!(refusal.to_string().contains("shop.Orders exists"), "it was refused for another reason: {refusal}");
    restore("--table visits").await?;
    restore("--table Orders --into earlier").await?;
    let counts = [
        number(session, r#"SELECT count(*) FROM shop."Orders""#).await?,
        number(session, "SELECT count(*) FROM shop.earlier").await?,
    ];
    ensure!(counts == [197, 200], "the table and its copy have {counts:?} rows");
    ensure!(number(session, "SELECT count(*) FROM shop.carts WHERE id = -1").await? == 1, "another table was touched");
    println!("   {}", restore("--table Orders --table carts --overwrite").await?.lines().last().unwrap_or_default());
    schema::check(session, true).await?;
    println!("   a dropped table and deleted rows are back, while the cluster served");
    Ok(())
}

/// Only the snapshots of the truncated tables may be left.
async fn ensure_tidy(cluster: &Handle) -> Result<()> {
    for pod in cluster.hosts().await?.keys() {
        let volume = hands::volume(cluster, &format!("data-{pod}")).await?;
        let snapshots = run_line(&format!("find {} -path */snapshots/* -prune", volume.join("data").display()))?;
        let is_expected = !snapshots.is_empty() && snapshots.lines().all(|path| path.contains("/before-restore-"));
        ensure!(is_expected, "{pod} has these snapshots: {snapshots}");
        ensure!(fs::read_dir(volume.join("ringwright-restore"))?.count() == 0, "{pod} has kept a download");
    }
    Ok(())
}

/// The superuser has the new cluster's password, and the application's role its old one.
async fn check_as_role(cluster: &Handle, has_sai: bool) -> Result<()> {
    let node = *workload::addresses(&cluster.ready().await?)?.first().context("there is no member")?;
    workload::login(node, &cluster.superuser().await?).await?;
    let session = workload::login(node, &Credentials::new(schema::ROLE, schema::PASSWORD)).await?;
    schema::check(&session, has_sai).await?;
    ensure!(execute(&session, "TRUNCATE shop.rows").await.is_err(), "the role may do more than it was granted");
    println!("   the old role logs in, and reads every table, index and view as it was");
    Ok(())
}
