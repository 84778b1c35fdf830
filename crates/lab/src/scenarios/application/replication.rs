//! A keyspace goes from two replicas to three under load.

use std::{process::Command, time::Duration};

use anyhow::{Result, ensure};
use k8s_openapi::jiff::Timestamp;
use scylla::{client::execution_profile::ExecutionProfile, statement::Consistency};
use serde_json::{Value, json};

use crate::{
    command::run,
    handle::{Handle, operator_binary, until},
    lab,
    scenarios::{
        declared::Declared,
        evidence, hands, operator, tls,
        workload::{self, LIGHT_RATE, Tally, Workload},
    },
};

const PODS: [&str; 3] = ["shop-dc1-a-0", "shop-dc1-b-0", "shop-dc1-c-0"];

pub async fn raise(cluster: &Handle, keyspace: &mut Declared) -> Result<()> {
    let session = workload::connect(cluster).await?;
    let mut writer = Workload::through(session, Some(cluster.clone()), "orders", 100, LIGHT_RATE).await?;
    writer.end_phase().await?;
    keyspace.manifest["spec"]["replicas"] = json!({"dc1": 3});
    keyspace.apply().await?;
    keyspace.stands("ChangeNotAllowed").await?;
    cluster.ready().await?;

    keyspace.manifest["spec"]["allowReplicationChange"] = json!(true);
    let (planned, before, since) = (plan(keyspace)?, writer.so_far(), Timestamp::now());
    keyspace.apply().await?;
    println!("   {}", keyspace.stands("Settled").await?);
    cluster.ready().await?;
    let taken = logged_since(cluster, since)?;
    ensure!(taken == planned && taken.len() == 3, "the plan was {planned:?}, and Cassandra has logged {taken:?}");
    writer.end_phase().await?;
    writer.stop().await?.ensure_intact(cluster).await?;
    read_each_alone(cluster, &before).await
}

/// The file has the keyspace alone, as an application's team would.
fn plan(keyspace: &Declared) -> Result<Vec<String>> {
    let file = lab::state_dir().join("keyspace.json");
    std::fs::write(&file, keyspace.manifest.to_string())?;
    let plan = |format| run(Command::new(operator_binary()?).args(["plan", "--live", "-o", format, "--to"]).arg(&file));
    plan("table")?.lines().for_each(|line| println!("     {line}"));
    let plan: Value = serde_json::from_str(&plan("json")?)?;
    let steps = ringwright_api::json::items(&plan["clusters"][0]["steps"]).iter();
    let mut actions: Vec<_> = steps.filter_map(|step| step["action"].as_str().map(str::to_owned)).collect();
    actions.dedup();
    Ok(actions)
}

/// The kinds of step in turn. A plan names a repair once for each node, and Cassandra once for each segment.
fn logged_since(cluster: &Handle, since: Timestamp) -> Result<Vec<&'static str>> {
    let signs = [("repairing keyspace orders ", "repair"), ("Creating replication strategy orders ", "alterKeyspace")];
    let mut log = evidence::cassandra_log(&cluster.namespace)?;
    log.sort();
    let lines = log.iter().filter(|(time, ..)| *time >= since);
    let mut steps: Vec<_> =
        lines.filter_map(|(.., line)| Some(signs.iter().find(|(sign, _)| line.contains(sign))?.1)).collect();
    steps.dedup();
    Ok(steps)
}

/// With the gossip of the other two stopped, no other replica can answer or mend a read.
async fn read_each_alone(cluster: &Handle, before: &Tally) -> Result<()> {
    let stopped = operator::Stopped::new().await?;
    let (login, trust) = (cluster.superuser().await?, tls::client(cluster).await?);
    for pod in PODS {
        let session = workload::login_with(hands::address(cluster, pod).await?, Some(&login), Some(&trust)).await?;
        let mut profile = session.get_default_execution_profile_handle().clone();
        let at = |level| -> ExecutionProfile { profile.pointee_to_builder().consistency(level).build() };
        let (two, one) = (at(Consistency::Two), at(Consistency::One));
        let others = |command: &str| {
            PODS.iter()
                .filter(|other| **other != pod)
                .try_for_each(|other| hands::in_pod(cluster, other, command).map(drop))
        };
        others("nodetool disablegossip")?;
        profile.map_to_another_profile(two);
        let is_alone = async || {
            session
                .query_unpaged("SELECT id FROM orders.rows WHERE id = 0", ())
                .await
                .err()
                .filter(|error| error.to_string().contains("alive: 1"))
        };
        until("it to be alone", Duration::from_secs(60), async || Ok(is_alone().await)).await?;
        profile.map_to_another_profile(one);
        let missing = before.missing_from(&session).await?;
        println!("   {pod} alone lacks {missing} of the {} rows from before the change", before.acknowledged.len());
        ensure!(missing == 0 && !before.acknowledged.is_empty(), "a new replica is incomplete");
        others("nodetool enablegossip")?;
    }
    drop(stopped);
    until("the ring to be whole", cluster.patience, async || Ok(hands::ensure_whole_ring(cluster).await.ok())).await
}
