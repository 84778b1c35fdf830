//! What goes wrong beneath a member, and what the status then says.

use std::{process::Command, time::Duration};

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::{apps::v1::StatefulSet, core::v1::Event};
use kube::api::{ListParams, Patch, PatchParams};
use rustix::process::Signal;
use serde_json::json;

use super::{
    hands::{self, Cordon},
    operator,
    workload::{self, Workload},
};
use crate::{
    command,
    handle::{Handle, until},
    lab,
};

const POD: &str = "shop-dc1-b-0";
const USER: i64 = 1_000_680_000;

pub async fn run() -> Result<()> {
    let client = operator::install().await?;
    let mut classless = Handle::new(&client, "classless").await?;
    classless.edit(&json!({"storage": {"storageClassName": "absent"}}));
    (classless.patience, classless.narrate) = (Duration::from_secs(60), false);
    classless.apply().await?;

    let mut cluster = Handle::new(&client, "troubles").await?;
    cluster.allot_users(USER).await?;
    let options =
        cluster.manifest["spec"]["config"]["jvm"]["options"].as_array_mut().context("there are no options")?;
    options.retain(|option| option != "-XX:+UseSerialGC");
    let audit = json!({"enabled": true, "included_categories": "DDL"});
    cluster.edit(&json!({"config": {"cassandraYaml": {"cdc_enabled": true, "audit_logging_options": audit}}}));
    let (message, _) = tokio::try_join!(classless.blocked_by("\"absent\" not found"), cluster.resize(2))?;
    println!("   within a minute: {message}");
    operator::remove(&classless)?;

    let (hosts, mut workload) = (cluster.hosts().await?, Workload::light(&cluster, "two", 2).await?);
    workload.end_phase().await?;
    let tally = workload.stop().await?;
    stock_settings(&cluster).await?;
    full_disk(&mut cluster).await?;
    disk_that_is_not_mounted(&cluster).await?;
    volume_from_a_webhook(&cluster).await?;
    crash_loop(&mut cluster).await?;
    ensure!(cluster.hosts().await? == hosts, "a member was replaced");
    tally.ensure_intact(&cluster).await?;
    operator::remove(&cluster)
}

async fn stock_settings(cluster: &Handle) -> Result<()> {
    ensure!(hands::in_pod(cluster, POD, "id -u")?.trim() == USER.to_string(), "the pod has another user");
    let line = hands::in_pod(cluster, POD, "cat /proc/[0-9]*/cmdline")?;
    for option in ["+UseG1GC", "MaxGCPauseMillis=300", "MaxDirectMemorySize="] {
        ensure!(line.contains(&format!("-XX:{option}")), "the JVM lacks {option}: {line}");
    }
    let statement = "CREATE TABLE two.audited (id int PRIMARY KEY) WITH cdc = true";
    let session = hands::login(cluster, POD).await?;
    session.query_unpaged(statement, ()).await?;
    let everywhere = workload::connect(cluster).await?;
    everywhere.await_schema_agreement().await?;
    everywhere.query_unpaged("INSERT INTO two.audited (id) VALUES (1)", ()).await?;
    hands::renew_pods(cluster, &[POD]).await?;
    hands::in_pod(cluster, POD, "grep -r -q 'CREATE TABLE two.audited' /var/lib/cassandra/audit")
        .context("the audit log has lost a statement")?;
    let cdc = workload::setting(&hands::login(cluster, POD).await?, "cdc_raw_directory").await?;
    ensure!(hands::in_pod(cluster, POD, &format!("ls {cdc}"))?.contains("CommitLog"), "{cdc} has no segment");
    println!("   as user {USER}, with G1 and CDC on a commit log volume; the audit log outlived the pod");
    cluster.ready().await.map(drop)
}

async fn full_disk(cluster: &mut Handle) -> Result<()> {
    hands::in_pod(cluster, POD, "dd if=/dev/zero of=/var/lib/cassandra/ballast bs=1M count=0")?;
    // From outside, since what a pod writes to the lab's volumes counts as its memory.
    let ballast = hands::volume(cluster, &format!("data-{POD}")).await?.join("ballast");
    let fill = |leave: u64| {
        let disk = rustix::fs::statvfs(&ballast)?;
        let bytes = std::fs::metadata(&ballast)?.len() + disk.f_bavail * disk.f_frsize - leave;
        command::run(Command::new("fallocate").args(["--length", &bytes.to_string()]).arg(&ballast))
    };
    fill(10 << 20)?;
    println!("   at 98%: {}", cluster.condition("Degraded", "DiskFull").await?);
    let ready = cluster.status().await?.and_then(|status| status.condition("Ready").cloned());
    ensure!(ready.is_some_and(|ready| ready.status == "False"), "a full cluster is Ready");
    fill(0)?;
    hands::signal_cassandra(cluster, POD, Signal::KILL).await?;
    cluster.wait("the member to be down", |status| status.up == Some(1)).await?;
    tokio::time::sleep(Duration::from_secs(10)).await;
    println!("   at 100%, with the member down: {}", cluster.condition("Degraded", "DiskFull").await?);
    cluster.edit(&json!({"storage": {"size": "768Mi"}}));
    cluster.resize(2).await?;
    println!("   a larger size in the spec brought it back");
    Ok(std::fs::remove_file(ballast)?)
}

async fn disk_that_is_not_mounted(cluster: &Handle) -> Result<()> {
    let (volume, aside) =
        (hands::volume(cluster, &format!("data-{POD}")).await?, tempfile::tempdir_in(lab::state_dir())?);
    let mount = |from, to| command::run(Command::new("mount").arg("--bind").args([from, to]));
    let unmount = |path| command::run(Command::new("umount").arg(path));
    mount(&*volume, aside.path())?;
    unmount(&*volume)?;
    hands::delete_pod(cluster, POD).await?;
    let message = cluster.blocked_by("is mounted").await;
    let found: Vec<_> = std::fs::read_dir(&volume)?.collect();
    // The pod goes first, or the kubelet would unmount the disk along with it.
    let (cordon, pods) = (Cordon::around("worker2")?, cluster.pod_uids().await?);
    hands::delete_pod(cluster, POD).await?;
    until("the pod to go", cluster.patience, async || Ok((cluster.kept(&pods).await? == 1).then_some(()))).await?;
    mount(aside.path(), &*volume).and(unmount(aside.path()))?;
    drop(cordon);
    println!("   {}", message?);
    ensure!(found.is_empty(), "{found:?} was written beneath the mount point");
    cluster.ready().await.map(drop)
}

/// An edit of the StatefulSet gives a pod what a mutating webhook would.
async fn volume_from_a_webhook(cluster: &Handle) -> Result<()> {
    let mount = async |volume: &str| {
        let mounts = json!([{"mountPath": "/var/lib/cassandra", "name": volume}]);
        let containers = json!([{"name": "cassandra", "volumeMounts": mounts}]);
        let pod = json!({"volumes": [{"name": "scratch", "emptyDir": {}}], "containers": containers});
        let patch = Patch::Strategic(json!({"spec": {"template": {"spec": pod}}}));
        cluster.api::<StatefulSet>().patch("shop-dc1-b", &PatchParams::default(), &patch).await
    };
    mount("scratch").await?;
    hands::delete_pod(cluster, POD).await?;
    println!("   {}", cluster.blocked("VolumeLost").await?);
    mount("data").await?;
    hands::renew_pods(cluster, &[POD]).await?;
    cluster.ready().await.map(drop)
}

async fn crash_loop(cluster: &mut Handle) -> Result<()> {
    const CAUSE: &str = "concurrent_reads must be at least 2";
    let events = async |cluster: &Handle, reason: &str| {
        let chosen = ListParams::default().fields(&format!("reason={reason}"));
        anyhow::Ok(cluster.api::<Event>().list(&chosen).await?.items.len())
    };
    let (downs, ups) = (events(cluster, "MemberDown").await?, events(cluster, "MemberUp").await?);
    ensure!(downs > 0 && ups > 0, "{downs} events tell of a member going down, and {ups} of one coming back");
    cluster.edit(&json!({"rollout": {"trial": false}, "config": {"cassandraYaml": {"concurrent_reads": 1}}}));
    cluster.apply().await?;
    cluster.blocked_by(CAUSE).await?;
    cluster.condition("Degraded", "MemberDown").await?;
    let conditions = async || {
        let status = cluster.status().await?.context("there is no status")?;
        let read = |kind| status.condition(kind).cloned().with_context(|| format!("there is no condition {kind}"));
        anyhow::Ok([read("Blocked")?, read("Degraded")?])
    };
    let first = conditions().await?;
    let pod =
        cluster.status().await?.into_iter().flat_map(|status| status.members).find(|member| member.state != "Normal");
    let pod = pod.context("no member is down")?.pod;
    let enough = hands::restarts(cluster, &pod).await? + 2;
    until("two more crashes", cluster.patience, async || {
        for (now, first) in conditions().await?.iter().zip(&first) {
            let is_steady = now.status == "True" && now.last_transition_time == first.last_transition_time;
            ensure!(
                is_steady && now.message.contains(CAUSE) && !now.message.contains('\n'),
                "{first:?} became {now:?}"
            );
        }
        Ok((hands::restarts(cluster, &pod).await? >= enough).then_some(()))
    })
    .await?;
    println!("   through two more crashes, Blocked and Degraded held steady: {}", first[1].message);
    cluster.edit(&json!({"config": {"cassandraYaml": {"concurrent_reads": 4}}}));
    cluster.resize(2).await.map(drop)
}
