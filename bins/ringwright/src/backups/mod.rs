//! `ringwright backups`: what is in a store, and whether it can be restored.

#[cfg(unix)]
mod jobs;
#[cfg(unix)]
mod serve;
#[cfg(unix)]
mod ship;
mod snapshots;
mod store;

use std::time::Duration;

use indicatif::{BinaryBytes, ProgressBar, ProgressStyle};
use ringwright_backup::{BackupId, BackupName, Error, Meter, Repository};
use serde_json::{Value, json};

use crate::{
    exit::{Outcome, Stop, print},
    inert,
    plan::table,
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the backups that are whole, and the times that each can be brought to. This needs no key.
    List {
        #[command(flatten)]
        store: store::Args,
        /// How they are printed.
        #[arg(long, short, value_enum, default_value = "text")]
        output: Format,
    },
    /// Read a backup back in full, and check it against its hashes.
    Verify {
        #[command(flatten)]
        store: store::Args,
        /// The backup's ID. The default is the latest of each cluster.
        #[arg(long, value_name = "ID")]
        backup: Option<BackupId>,
    },
    /// List the snapshots on the disks of a cluster's nodes, with their sizes.
    Snapshots(snapshots::Args),
    /// Run as the `backup` container of a Cassandra pod.
    #[cfg(unix)]
    #[command(hide = true)]
    Serve,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        match error {
            Error::Settings(_) | Error::NotFound(_) | Error::Key(_) => Self::BadInput(error.into()),
            _ => Self::Unknown(error.into()),
        }
    }
}

pub async fn run(command: Command) -> Result<Outcome, Stop> {
    match command {
        Command::List { store, output } => {
            let (repository, backups) = store.open().await?;
            list(&repository, &backups, output).await
        }
        Command::Verify { store, backup } => {
            let (repository, backups) = store.open().await?;
            let clusters = backups.chunk_by(|a, b| a.cluster == b.cluster);
            let chosen: Vec<_> =
                clusters.filter_map(|own| own.iter().rfind(|one| backup.is_none_or(|id| id == one.id))).collect();
            if chosen.is_empty() {
                let which = backup.map(|id| format!(" {id}")).unwrap_or_default();
                return Err(Stop::BadInput(anyhow::anyhow!("there is no backup{which} in that store")));
            }
            let mut worst = Outcome::Fine;
            for backup in chosen {
                worst = worst.max(verify(&repository, backup).await?);
            }
            Ok(worst)
        }
        Command::Snapshots(args) => snapshots::run(&args).await,
        #[cfg(unix)]
        Command::Serve => serve::run().await.map(|()| Outcome::Fine).map_err(Stop::Unknown),
    }
}

async fn list(repository: &Repository, backups: &[BackupName], output: Format) -> Result<Outcome, Stop> {
    let (mut rows, mut objects, mut damage) = (Vec::new(), Vec::<Value>::new(), Vec::new());
    let mut windows = Vec::new();
    for own in backups.chunk_by(|a, b| a.cluster == b.cluster) {
        windows.extend(repository.windows(own).await?);
    }
    for (backup @ BackupName { cluster, id }, window) in backups.iter().zip(windows) {
        let commit = match repository.commit_of(backup).await {
            // It has expired since it was listed.
            Err(Error::NotFound(_)) => continue,
            Err(error @ Error::Damaged(_)) => {
                damage.push(error.to_string());
                continue;
            }
            commit => commit?,
        };
        let (nodes, encrypted) = (commit.hosts.len(), commit.key.is_some());
        objects.push(json!({
            "id": id, "cluster": cluster, "resource": commit.resource, "series": commit.series, "nodes": nodes,
            "bytes": commit.bytes, "addedBytes": commit.added, "encrypted": encrypted,
            "window": window.map(|window| json!({"from": window.from.to_string(), "to": window.to.to_string()})),
        }));
        let [bytes, added] = [commit.bytes, commit.added].map(|bytes| BinaryBytes(bytes).to_string());
        let encrypted = if encrypted { "yes" } else { "no" }.to_owned();
        let row = [
            id.to_string(),
            commit.resource,
            commit.series,
            nodes.to_string(),
            bytes,
            added,
            encrypted,
            cluster.to_string(),
            window.map_or("-".to_owned(), |window| window.to_string()),
        ];
        rows.push(row.map(|cell| inert::line(&cell)));
    }
    print(&match output {
        Format::Json => format!("{:#}", json!({"backups": objects, "damaged": damage})),
        Format::Text if rows.is_empty() => "There is no backup in that store.".to_owned(),
        Format::Text => table(
            ["ID", "RESOURCE", "SERIES", "NODES", "SIZE", "ADDED", "ENCRYPTED", "CLUSTER", "POINT IN TIME"],
            rows.into_iter(),
        )
        .to_string(),
    })?;
    damage.iter().for_each(|error| eprintln!("error: {}", inert::line(error)));
    Ok(if damage.is_empty() { Outcome::Fine } else { Outcome::BlockedOrViolated })
}

async fn verify(repository: &Repository, backup: &BackupName) -> Result<Outcome, Stop> {
    // The bar draws on standard error, and only if that is a terminal.
    let style = ProgressStyle::with_template("{bar:30} {binary_bytes} of {binary_total_bytes}, {eta} left");
    let (bar, meter) =
        (ProgressBar::new(0).with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar())), Meter::default());
    let mut reading = std::pin::pin!(repository.verify(backup, &meter));
    let outcome = loop {
        if let Ok(outcome) = tokio::time::timeout(Duration::from_millis(250), &mut reading).await {
            break outcome;
        }
        bar.set_length(meter.progress().total);
        bar.set_position(meter.progress().done);
    };
    bar.finish_and_clear();
    let (verdict, outcome) = match outcome {
        Ok(()) => (format!("all {} are as they were stored", BinaryBytes(meter.progress().total)), Outcome::Fine),
        Err(error @ Error::Damaged(_)) => (error.to_string(), Outcome::BlockedOrViolated),
        Err(error) => return Err(error.into()),
    };
    print(&inert::line(&format!("{} of cluster {}: {verdict}", backup.id, backup.cluster))).map(|()| outcome)
}
