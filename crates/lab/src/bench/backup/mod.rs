//! Backs up the same real SSTables to one MinIO: by a plain copy, by Ringwright and by Medusa.

mod container;
mod node;

use std::{
    fs, io,
    net::Ipv4Addr,
    path::Path,
    process::Command,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use ringwright_planner::{BackupId, BackupName, Timestamp, Uid};
use ringwright_pod::backup::{Job, Moment, Selection};
use serde_json::Value;

use self::{container::Container, node::Node};
use super::{
    figures::{Figures, percentile},
    process::{cpu, cpu_of_children, mebibytes},
};
use crate::{
    command::{run, run_line},
    handle::operator_binary,
    stores::{BUCKET, Server},
    tools,
};

/// Each figure is the median of so many turns, in which the contenders alternate.
const TURNS: u64 = 3;
const STEPS: [&str; 5] = ["copy_up", "backup", "medusa", "copy_down", "restore"];

fn name(cluster: u64, second: u64) -> BackupName {
    BackupName { cluster: Uid::new(format!("turn-{cluster}")), id: BackupId::next(Timestamp(second * 1000), None) }
}

/// Its seconds and its processor's, until what it has written is on the disk.
fn time(used: impl Fn() -> Result<Duration>, work: impl FnOnce() -> Result<()>) -> Result<[f64; 2]> {
    run_line("sync")?;
    let (before, start) = (used()?, Instant::now());
    work()?;
    run_line("sync")?;
    Ok([start.elapsed(), used()? - before].map(|time| time.as_secs_f64()))
}

pub async fn measure(figures: &mut Figures) -> Result<()> {
    eprintln!("== backup: 2 GiB of real SSTables, to MinIO and back");
    tools::rclone().and(tools::medusa())?;
    let (folder, server) = (tempfile::tempdir()?, Server::minio(Ipv4Addr::LOCALHOST.into()).await?);
    let (node, ours) = (Node::fill(folder.path()).await?, Container::start(folder.path(), &server).await?);
    let (snapshot, mut turns) = (node.snapshot(&name(0, 1).snapshot())?, Vec::new());
    for turn in 0..TURNS {
        let (copy, down, backup) = (format!(":s3:{BUCKET}/copy"), folder.path().join("down"), name(turn, 1));
        let (restore, selection) = (name(0, turn).id, Selection::default());
        let stage =
            Job::Stage { restore, backup: backup.clone(), selection, moment: Moment::Backup, share: (0, 1), spare: 0 };
        let mut medusa = medusa(&server, &node, &backup)?;
        let times = [
            time(cpu_of_children, || run(rclone(&server)?.arg("copy").arg(&snapshot).arg(&copy)).map(drop))?,
            time(|| cpu(ours.pid), || ours.back_up(&backup))?,
            time(cpu_of_children, || run(&mut medusa).map(drop))?,
            time(cpu_of_children, || run(rclone(&server)?.args(["copy", &copy]).arg(&down)).map(drop))?,
            time(|| cpu(ours.pid), || ours.order(stage))?,
        ];
        eprintln!("   {STEPS:?}: {times:.1?}");
        turns.push(times);
        fs::remove_dir_all(down)?;
        ours.order(Job::Unstage { restore })?;
        let kept = format!("/ours/{}/**", name(0, 1).cluster);
        run(rclone(&server)?.args(["delete", &format!(":s3:{BUCKET}"), "--exclude", &kept]))?;
    }
    let median = |step: usize, kind: usize| percentile(&Vec::from_iter(turns.iter().map(|turn| turn[step][kind])), 50);
    for (step, name) in STEPS.iter().enumerate() {
        figures.record(format!("{name}_s"), median(step, 0));
        figures.record(format!("{name}_cpu_s"), median(step, 1));
    }
    figures.record("backup_over_copy", median(1, 0) / median(0, 0));
    figures.record("restore_over_copy", median(4, 0) / median(3, 0));
    figures.record("medusa_over_ours", median(2, 0) / median(1, 0));
    figures.record("medusa_cpu_over_ours", median(2, 1) / median(1, 1));

    figures.record("downloader_rss_mib", mebibytes(ours.pid, "VmHWM")?);
    // A peak of memory is for the whole life of a process.
    drop(ours);
    let ours = Container::start(folder.path(), &server).await?;

    let stored = || {
        let size: Value =
            serde_json::from_str(&run(rclone(&server)?.args(["size", "--json", &format!(":s3:{BUCKET}")]))?)?;
        size["bytes"].as_f64().context("the bucket has no size")
    };
    let (first, again) = (stored()?, node.snapshot(&name(0, 2).snapshot())?);
    ours.back_up(&name(0, 2))?;
    figures.record("backup_mib", first / 1_048_576.0);
    figures.record("unchanged_bytes_percent", (stored()? - first) / first * 100.0);

    figures.record("large_file_mib", add_tenfold_file(&again)? as f64 / 1_048_576.0);
    ours.back_up(&name(TURNS, 2))?;
    figures.record("uploader_rss_mib", mebibytes(ours.pid, "VmHWM")?);
    let mut verify = Command::new(operator_binary()?);
    run(verify
        .args(["backups", "verify", "--url", &ours.store.url, "--endpoint", &server.endpoint])
        .envs(server.credentials.clone()))
    .map(drop)
}

/// Adds the largest file ten times over, and returns that size.
fn add_tenfold_file(snapshot: &Path) -> Result<u64> {
    let files = fs::read_dir(snapshot)?.flatten();
    let largest =
        files.max_by_key(|file| file.metadata().map_or(0, |file| file.len())).context("the snapshot is empty")?;
    let mut large = fs::File::create(snapshot.join("oa-0-big-Data.db"))?;
    Ok((0..10).map(|_| io::copy(&mut fs::File::open(largest.path())?, &mut large)).sum::<io::Result<_>>()?)
}

fn rclone(server: &Server) -> Result<Command> {
    let (mut rclone, [(_, id), (_, secret)]) = (Command::new(tools::rclone()?), &server.credentials);
    rclone.args(["--config", "", "--s3-provider", "Minio", "--s3-endpoint", &server.endpoint]);
    rclone.envs([("RCLONE_S3_ACCESS_KEY_ID", id), ("RCLONE_S3_SECRET_ACCESS_KEY", secret)]);
    Ok(rclone)
}

/// With no limit on its bandwidth, and as many transfers as the others.
fn medusa(server: &Server, node: &Node, backup: &BackupName) -> Result<Command> {
    let (settings, keys) =
        (node.configuration.with_file_name("medusa.ini"), node.configuration.with_file_name("keys.ini"));
    let ([(_, id), (_, secret)], port) = (&server.credentials, server.endpoint.rsplit(':').next().unwrap_or_default());
    fs::write(&keys, format!("[default]\naws_access_key_id = {id}\naws_secret_access_key = {secret}\n"))?;
    let text = format!(
        "[cassandra]\nconfig_file = {}\nresolve_ip_addresses = False\nuse_sudo = False\n\
         [storage]\nstorage_provider = s3_compatible\nhost = 127.0.0.1\nport = {port}\nsecure = False\nregion = us-east-1\n\
         bucket_name = {BUCKET}\nprefix = medusa\nkey_file = {}\nfqdn = node\ntransfer_max_bandwidth =\nconcurrent_transfers = 4\n",
        node.configuration.display(),
        keys.display()
    );
    fs::write(&settings, text)?;
    let mut medusa = Command::new(tools::medusa()?);
    medusa.env("AWS_EC2_METADATA_DISABLED", "true").env("NO_PROXY", "*").arg("--config-file").arg(settings);
    medusa.args(["backup", "--use-existing-snapshot", "--keep-snapshot", "--backup-name", &backup.snapshot()]);
    Ok(medusa)
}
