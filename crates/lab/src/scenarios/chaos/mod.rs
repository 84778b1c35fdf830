//! Random edits meet random faults, while clients write and delete. See `docs/chaos.md`.

mod api_server;
mod clients;
mod control;
mod cut;
mod history;
mod journal;
mod ring;
mod schedule;
mod survey;
mod table;
mod verdict;

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use fastrand::Rng;
use k8s_openapi::jiff::Timestamp;
use serde_json::json;
use tokio::time::sleep;

use self::{clients::Clients, journal::Journal, survey::Surveyor};
use super::{evidence, operator, workload};
use crate::handle::Handle;

/// The options of this scenario.
#[derive(Clone, Copy, clap::Args)]
pub struct Settings {
    /// For `chaos`: what its edits, faults and requests follow from.
    #[arg(long, value_name = "N", default_value_t = 1)]
    pub seed: u64,
    /// For `chaos`: how long edits and faults go on.
    #[arg(long, value_name = "M", default_value_t = 10, value_parser = clap::value_parser!(u32).range(1..))]
    pub minutes: u32,
}

pub async fn run(Settings { seed, minutes }: Settings) -> Result<()> {
    let mut cluster = create().await?;
    let (surveyor, mut random) = (Surveyor::new(&cluster).await?, Rng::with_seed(seed));
    let clients = Clients::start(&cluster, random.fork()).await?;
    let (journal, since, watched) = (Journal::begin(), Timestamp::now(), cluster.clone());
    println!("   seed {seed}, {minutes} minutes, from {since:.0}, in the namespace {}", cluster.namespace);

    let faults = tokio::select! {
        outcome = ring::run(&mut cluster, &surveyor, &journal, random.fork()) => outcome,
        outcome = control::run(&watched.client, &journal, random.fork()) => outcome,
        outcome = narrate(&watched, &journal) => outcome,
        () = sleep(Duration::from_mins(minutes.into())) => Ok(()),
    };
    // Each fault has been lifted by now. The next scenario needs these two, whatever became of this one.
    let ended = Instant::now();
    api_server::await_ready(&cluster.client).await?;
    control::revive_operator(&cluster.client).await?;
    journal.say("edits and faults have ended");
    println!("   {}", journal.totals());
    faults?;

    // The last edit may have been cut short.
    cluster.apply().await?;
    let status = cluster.ready().await?;
    println!("   Ready {} s after the faults ended", ended.elapsed().as_secs());
    let record = clients.stop().await?;
    println!("   steps begun: {}", steps(&cluster, since)?);
    let verdicts = [
        verdict::ensure_data(&cluster, &record).await.context("the data"),
        verdict::ensure_ring(&cluster, &surveyor, &status).await.context("the ring"),
        verdict::ensure_spec(&cluster, &status).await.context("the spec"),
    ];
    verdicts.iter().filter_map(|verdict| verdict.as_ref().err()).for_each(|error| println!("   wrong: {error:#}"));
    verdicts.into_iter().collect::<Result<()>>()?;
    operator::remove(&cluster)
}

async fn create() -> Result<Handle> {
    let mut cluster = Handle::new(&operator::install().await?, "chaos").await?;
    // Edits pile up behind faults, and one wait may have to outlast them all.
    cluster.patience = Duration::from_mins(15);
    cluster.edit(&json!({"config": {"cassandraYaml": {
        // By default a killed node forgets its last acknowledged writes, which no operator could prevent.
        "commitlog_sync": "batch",
        // Hints would cover for a repair or a hand-over that was left out.
        "hinted_handoff_enabled": false,
        "dynamic_snitch": false,
        "stream_throughput_outbound": "1MiB/s",
        "stream_entire_sstables": false,
        ring::SETTING: 1000,
    }}}));
    cluster.resize(*schedule::SIZES.start()).await?;
    table::create(&workload::connect(&cluster).await?).await?;
    Ok(cluster)
}

/// Prints what the status says, whenever that changes.
async fn narrate(cluster: &Handle, journal: &Journal) -> Result<()> {
    let mut said = String::new();
    loop {
        sleep(Duration::from_secs(2)).await;
        let status = cluster.status().await.ok().flatten();
        if let Some(ready) = status.as_ref().and_then(|status| status.condition("Ready")).filter(|r| r.message != said)
        {
            said.clone_from(&ready.message);
            journal.say(format!("      {said}"));
        }
    }
}

/// How often each kind of step was begun, by the audit log and Cassandra's own.
fn steps(cluster: &Handle, since: Timestamp) -> Result<String> {
    let mut counts = BTreeMap::<String, usize>::new();
    for step in evidence::steps_taken(&cluster.namespace, since)? {
        *counts.entry(step.split(' ').next().unwrap_or_default().to_owned()).or_default() += 1;
    }
    Ok(counts.iter().map(|(step, count)| format!("{step} {count}")).collect::<Vec<_>>().join(", "))
}
