//! `ringwright adopt` on real Cassandra, under a client that knows only the old Service.

mod former;

use std::{collections::BTreeSet, net::IpAddr, process::Command, time::Duration};

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::apps::v1::StatefulSet;
use kube::api::Patch;
use ringwright_api::CassandraCluster;
use ringwright_node::Credentials;
use scylla::{
    client::session::Session,
    statement::{Consistency, Statement},
};
use serde_json::{Value, json};

use super::{
    backup, evidence, hands, operator,
    workload::{self, LIGHT_RATE, Workload},
};
use crate::{
    command,
    control_plane::GATEWAY,
    handle::{Handle, operator_binary, until},
    rig::inherited::lacks_launcher,
    stores::Server,
    tools,
};

/// Names the sources to adopt, with commas between them. The default is both.
const CHOICE: &str = "RINGWRIGHT_SOURCES";
const SOURCES: [&str; 2] = ["plain", "bitnami"];

pub async fn run() -> Result<()> {
    let choice = std::env::var(CHOICE).unwrap_or_default();
    let chosen = crate::choice::chosen(CHOICE, &choice, SOURCES.iter(), |name| name)?;
    for source in chosen.unwrap_or_else(|| SOURCES.iter().collect()) {
        println!("   {source}");
        let mut cluster = Handle::new(&operator::install().await?, "adopt").await?;
        cluster.manifest["metadata"]["name"] = json!("db");
        if *source == "plain" {
            plain(&cluster).await?
        } else {
            bitnami(&cluster).await?
        }
        operator::remove(&cluster)?;
    }
    Ok(())
}

async fn adopt(cluster: &Handle, words: &str) -> Result<String> {
    let mut command = Command::new("timeout");
    command.arg(cluster.patience.as_secs().to_string()).arg(operator_binary()?);
    command.args(["adopt", "-n", &cluster.namespace]).args(words.split_whitespace());
    tokio::task::spawn_blocking(move || command::run(&mut command)).await?
}

/// What an adoption must leave as it is.
#[derive(Debug, PartialEq)]
struct Identity {
    /// Each pod's host ID, datacenter, rack, cluster name and tokens.
    nodes: Vec<String>,
    claims: Vec<(String, Option<String>)>,
}

impl Identity {
    async fn of(cluster: &Handle, login: &Credentials) -> Result<Self> {
        const LOCAL: &str = "SELECT JSON host_id, data_center, rack, cluster_name, tokens FROM system.local";
        let mut nodes = Vec::new();
        for ordinal in 0..former::SIZE {
            let session = workload::login(hands::address(cluster, &format!("db-{ordinal}")).await?, login).await?;
            nodes.push(session.query_unpaged(LOCAL, ()).await?.into_rows_result()?.single_row::<(String,)>()?.0);
        }
        Ok(Self { nodes, claims: cluster.claims().await? })
    }
}

/// A client of the old Service.
struct Client {
    service: IpAddr,
    login: Credentials,
    before: Identity,
    writer: Workload,
}

async fn connect(service: IpAddr, login: &Credentials) -> Result<Session> {
    until("a whole ring behind the Service", Duration::from_secs(90), async || {
        let Ok(session) = workload::connect_at(service, login).await else { return Ok(None) };
        let nodes = session.get_cluster_state().get_nodes_info().iter().filter(|node| node.is_connected()).count();
        Ok((nodes >= former::SIZE).then_some(session))
    })
    .await
}

impl Client {
    async fn start(cluster: &Handle, service: IpAddr, login: Credentials) -> Result<Self> {
        let session = connect(service, &login).await?;
        workload::create_table(&session, "three", 3).await?;
        let mut writer = Workload::through(session, None, "three", 100, LIGHT_RATE).await?;
        writer.end_phase().await?;
        Ok(Self { service, before: Identity::of(cluster, &login).await?, login, writer })
    }

    /// A new connection through the Service has to find every row.
    async fn ensure_undisturbed(&self, cluster: &Handle) -> Result<()> {
        let (tally, session) = (self.writer.so_far(), workload::connect_at(self.service, &self.login).await?);
        let (lost, now) = (tally.missing_from(&session).await?, Identity::of(cluster, &self.login).await?);
        println!("   acknowledged {}, lost {lost}, failed requests {}", tally.acknowledged.len(), tally.failures.len());
        ensure!(lost == 0 && tally.failures.is_empty(), "the client noticed: {:?}", tally.failures.first());
        ensure!(now == self.before, "{:?} became {now:?}", self.before);
        ensure!(!has_streamed(cluster)?, "a node has streamed");
        Ok(())
    }
}

/// Every stream has a pod of ours at one end, since only those have restarted.
fn has_streamed(cluster: &Handle) -> Result<bool> {
    Ok(evidence::cassandra_log(&cluster.namespace)?.iter().any(|(.., line)| line.contains("[Stream #")))
}

async fn inherited_pods(cluster: &Handle) -> Result<usize> {
    Ok(cluster.pods().await?.iter().filter(|pod| lacks_launcher(pod)).count())
}

async fn adopt_one(cluster: &Handle, source: &str) -> Result<()> {
    adopt(cluster, &format!("{source} --apply")).await?;
    cluster.blocked("RolloutPaused").await?;
    ensure!(inherited_pods(cluster).await? == former::SIZE - 1, "it has not paused after one node");
    Ok(())
}

async fn adopt_all(cluster: &Handle, source: &str, client: &Client) -> Result<()> {
    adopt_one(cluster, source).await?;
    adopt(cluster, &format!("{source} --resume")).await?;
    cluster.blocked("Adopting").await?;
    // Repair begins once it is final, and that may stream.
    client.ensure_undisturbed(cluster).await?;
    adopt(cluster, &format!("{source} --finalize")).await?;
    cluster.ready().await?;
    ensure!(inherited_pods(cluster).await? == 0, "a pod is not ours");
    Ok(())
}

async fn edit(cluster: &Handle, change: impl FnOnce(&mut Value)) -> Result<()> {
    let api = cluster.api::<CassandraCluster>();
    let mut spec = json!(api.get("db").await?.spec);
    change(&mut spec);
    api.patch("db", &Default::default(), &Patch::Merge(json!({"spec": spec}))).await?;
    cluster.ready().await.map(drop)
}

async fn plain(cluster: &Handle) -> Result<()> {
    const SOURCE: &str = "statefulset/db";
    let service = former::start_plain(cluster).await?;
    let client = Client::start(cluster, service, Credentials::new("", "")).await?;
    let set = async || anyhow::Ok(cluster.api::<StatefulSet>().get("db").await?);
    let before = set().await?;
    println!("{}", adopt(cluster, SOURCE).await?);
    ensure!(set().await?.metadata == before.metadata, "it has changed something without --apply");

    println!("   one node, and back");
    adopt_one(cluster, SOURCE).await?;
    adopt(cluster, &format!("{SOURCE} --roll-back")).await?;
    ensure!(set().await?.spec == before.spec && inherited_pods(cluster).await? == former::SIZE, "it is not as it was");
    connect(service, &client.login).await?;
    client.ensure_undisturbed(cluster).await?;

    println!("   all nodes");
    adopt_all(cluster, SOURCE, &client).await?;
    let tally = client.writer.stop().await?;
    ensure!(tally.failures.is_empty(), "requests failed: {:?}", tally.failures.first());

    println!("   passwords are turned on");
    edit(cluster, |spec| spec["authentication"] = json!({"enabled": true})).await?;
    workload::ensure_refused(hands::address(cluster, "db-0").await?, &Credentials::new("cassandra", "cassandra"))
        .await?;
    let lost = tally.missing_from(&workload::connect_at(service, &cluster.superuser().await?).await?).await?;
    ensure!(lost == 0, "{lost} rows are lost");
    Ok(())
}

/// Cassandra's own default has one replica of the roles, which `adopt` must refuse.
async fn replicate_roles(cluster: &Handle, service: IpAddr, source: &str) -> Result<()> {
    let session = connect(service, &Credentials::new("cassandra", "cassandra")).await?;
    session.query_unpaged(format!("ALTER ROLE cassandra WITH PASSWORD = '{}'", former::PASSWORD), ()).await?;
    let mut said = String::new();
    let refused = until("a refusal that names system_auth", Duration::from_secs(30), async || {
        said = adopt(cluster, source).await.err().context("one replica of the roles was accepted")?.to_string();
        Ok(said.contains("keyspace system_auth has no quorum").then_some(()))
    });
    refused.await.with_context(|| said)?;
    let mut mend = Statement::new("SELECT * FROM system_auth.roles");
    mend.set_consistency(Consistency::All);
    let three = "ALTER KEYSPACE system_auth WITH replication = {'class': 'SimpleStrategy', 'replication_factor': 3}";
    session.query_unpaged(three, ()).await?;
    Ok(session.query_unpaged(mend, ()).await.map(drop)?)
}

async fn bitnami(cluster: &Handle) -> Result<()> {
    const SOURCE: &str = "release/db";
    let service = former::start_like_bitnami(cluster).await?;
    replicate_roles(cluster, service, SOURCE).await?;
    let client = Client::start(cluster, service, Credentials::new("cassandra", former::PASSWORD)).await?;
    adopt_all(cluster, SOURCE, &client).await?;
    ensure!(hands::in_pod(cluster, "db-0", "id -u")?.trim() == "1001", "the pod has another user");
    let uninstalled = command::run(tools::helm()?.args(["uninstall", "db", "-n", &cluster.namespace]));
    ensure!(uninstalled.is_err_and(|error| error.to_string().contains("not found")), "Helm still has the release");

    println!("   a backup, and a fourth node");
    let store = Server::minio(GATEWAY.into()).await?;
    let fields = backup::store_for(cluster, &store).await?;
    edit(cluster, |spec| spec["backup"] = fields).await?;
    edit(cluster, |spec| spec["datacenters"][0]["racks"][0]["size"] = json!(former::SIZE + 1)).await?;
    hands::task(cluster, "backup", "").await?;
    let hosts: BTreeSet<_> = cluster.hosts().await?.into_values().collect();
    ensure!(hosts.len() == former::SIZE + 1 && has_streamed(cluster)?, "no node has joined by streaming");
    let tally = client.writer.stop().await?;
    let lost = tally.missing_from(&workload::connect_at(service, &client.login).await?).await?;
    let (backup, failed) = (backup::last_backup(cluster).await?, tally.failures.len());
    println!("   backup {backup}; acknowledged {}, lost {lost}, failed requests {failed}", tally.acknowledged.len());
    ensure!(lost == 0 && tally.few_failed(), "the client noticed: {:?}", tally.failures.first());
    Ok(())
}
