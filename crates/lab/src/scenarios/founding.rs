//! A ring whose nodes all start together, on the tokens that the planner has chosen.

use std::time::Instant;

use anyhow::{Context, Result, ensure};
use ringwright_node::Credentials;
use serde_json::{Value, json};

use super::{evidence, hands, operator, workload};
use crate::{command::run_line, handle::Handle, lab};

pub async fn run() -> Result<()> {
    lab::load_cassandra(lab::OLD_CASSANDRA_VERSION)?;
    for (version, grows) in [(lab::CASSANDRA_VERSION, true), (lab::OLD_CASSANDRA_VERSION, false)] {
        let (mut cluster, start) = (Handle::new(&operator::install().await?, "founding").await?, Instant::now());
        cluster.edit(
            &json!({"version": version, "repair": {"enabled": false}, "config": {"cassandraYaml": {"num_tokens": 16}}}),
        );
        let status = cluster.resize(3).await?;
        println!("   {version}: 3 nodes were Ready after {} s", start.elapsed().as_secs());
        hands::ensure_whole_ring(&cluster).await?;
        let streamed = evidence::cassandra_log(&cluster.namespace)?
            .into_iter()
            .find(|(.., line)| line.contains("Executing streaming plan"));
        ensure!(streamed.is_none(), "a founder has streamed: {streamed:?}");
        for node in workload::addresses(&status)? {
            workload::login(node, &cluster.superuser().await?).await?;
            workload::ensure_refused(node, &Credentials::new("cassandra", "cassandra")).await?;
        }
        let writer = workload::Workload::light(&cluster, "one", 1).await?;
        ensure_even(&cluster, 5.0)?;
        if grows {
            cluster.resize(4).await?;
            ensure_even(&cluster, 15.0)?;
        }
        writer.stop().await?.ensure_intact(&cluster).await?;
        operator::remove(&cluster)?;
    }
    Ok(())
}

/// Goes by the ownership that Cassandra reports, with one replica.
fn ensure_even(cluster: &Handle, percent: f64) -> Result<()> {
    let status: Value = serde_json::from_str(&run_line(&format!(
        "ringwright status shop -n {} --keyspace one -o json",
        cluster.namespace
    ))?)?;
    let nodes = status["clusters"][0]["nodes"].as_array().context("the status has no nodes")?;
    let shares: Vec<_> =
        nodes.iter().map(|node| node["owns"].as_f64()).collect::<Option<_>>().context("a share is unknown")?;
    let worst = shares.iter().map(|share| (share * shares.len() as f64 - 1.0).abs() * 100.0).fold(0.0, f64::max);
    println!("   {} nodes own {shares:.4?}, at most {worst:.2}% from even", shares.len());
    ensure!(!shares.is_empty() && worst <= percent, "that is over {percent}%");
    Ok(())
}
