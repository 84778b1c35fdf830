//! A client that writes at LOCAL_QUORUM and remembers what was acknowledged. The driver retries nothing.

use std::{
    collections::HashMap,
    net::{IpAddr, SocketAddr},
    sync::{Arc, Mutex, PoisonError},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use futures::TryStreamExt;
use k8s_openapi::jiff::Timestamp;
use ringwright_api::CassandraClusterStatus;
use ringwright_node::Credentials;
use ringwright_pod::CQL_PORT;
use rustls::ClientConfig;
use scylla::{
    client::{execution_profile::ExecutionProfile, session::Session, session_builder::SessionBuilder},
    cluster::metadata::PeriodicFetchMode,
    policies::{host_filter::AllowListHostFilter, load_balancing::DefaultPolicy, retry::FallthroughRetryPolicy},
    statement::Consistency,
};
use tokio::{sync::watch, task::JoinHandle};

use super::tls;
use crate::handle::{Handle, until};

/// A phase has at least this many seconds' worth of writes.
const PHASE_SECONDS: usize = 10;
const FULL_RATE: u32 = 100;
/// Leaves the processors to nodes that start and stream.
pub const LIGHT_RATE: u32 = 25;

pub fn addresses(status: &CassandraClusterStatus) -> Result<Vec<IpAddr>> {
    status
        .members
        .iter()
        .map(|member| Ok(member.address.as_ref().context("a member has no address")?.parse()?))
        .collect()
}

fn builder(node: IpAddr, credentials: &Credentials, datacenter: Option<&str>) -> SessionBuilder {
    let policy =
        datacenter.into_iter().fold(DefaultPolicy::builder(), |policy, name| policy.prefer_datacenter(name.to_owned()));
    let profile = ExecutionProfile::builder()
        .load_balancing_policy(policy.build())
        .consistency(Consistency::LocalQuorum)
        .retry_policy(Arc::new(FallthroughRetryPolicy));
    SessionBuilder::new()
        .known_node_addr(SocketAddr::new(node, CQL_PORT))
        .user(credentials.username(), credentials.expose_password())
        // By default the driver rereads the nodes only at an event, and misses one while its control connection moves.
        .periodic_metadata_fetch_mode(PeriodicFetchMode::FullMetadata)
        // The default is 60 s, in which a small ring can move to new addresses altogether.
        .cluster_metadata_refresh_interval(Duration::from_secs(10))
        .default_execution_profile_handle(profile.build().into_handle())
}

/// Connects to the whole ring, from one address that may be a Service's.
pub async fn connect_at(address: IpAddr, credentials: &Credentials) -> Result<Session> {
    Ok(builder(address, credentials, None).build().await?)
}

/// Logs in to this node and no other.
pub async fn login(node: IpAddr, credentials: &Credentials) -> Result<Session> {
    login_with(node, Some(credentials), None).await
}

pub async fn login_with(
    node: IpAddr,
    credentials: Option<&Credentials>,
    tls: Option<&Arc<ClientConfig>>,
) -> Result<Session> {
    let address = SocketAddr::new(node, CQL_PORT);
    let builder =
        credentials.map_or_else(|| SessionBuilder::new().known_node_addr(address), |login| builder(node, login, None));
    let only = Arc::new(AllowListHostFilter::new([address])?);
    let session = builder.host_filter(only).tls_context(tls.cloned()).build().await?;
    session.query_unpaged("SELECT key FROM system.local", ()).await?;
    Ok(session)
}

/// Fails unless `node` is up and turns these credentials away.
pub async fn ensure_refused(node: IpAddr, credentials: &Credentials) -> Result<()> {
    let error =
        login(node, credentials).await.err().with_context(|| format!("{} could log in", credentials.username()))?;
    ensure!(
        format!("{error:#}").to_lowercase().contains("authentication"),
        "the login failed for another reason: {error:#}"
    );
    Ok(())
}

/// Connects to the datacenter of the first member.
pub async fn connect(cluster: &Handle) -> Result<Session> {
    let status = cluster.status().await?.context("the cluster has no status")?;
    connect_to(cluster, &status.members.first().context("the cluster has no member")?.datacenter).await
}

pub async fn connect_to(cluster: &Handle, datacenter: &str) -> Result<Session> {
    let members = cluster.status().await?.context("the cluster has no status")?.members;
    let up = members.iter().find(|member| member.datacenter == datacenter && member.state == "Normal");
    let node = up.and_then(|member| member.address.as_ref()).context("no member is up")?.parse()?;
    let wanted = &cluster.manifest["spec"]["tls"];
    let needs_tls = wanted["client"] == true && wanted["allowPlainClients"] != true;
    let tls = if needs_tls { Some(tls::client(cluster).await?) } else { None };
    Ok(builder(node, &cluster.superuser().await?, Some(datacenter)).tls_context(tls).build().await?)
}

/// The value that the session's node runs with, of an entry of `cassandra.yaml`.
pub async fn setting(session: &Session, name: &str) -> Result<String> {
    let rows = session.query_unpaged("SELECT value FROM system_views.settings WHERE name = ?", (name,)).await?;
    Ok(rows.into_rows_result()?.single_row::<(String,)>()?.0)
}

/// Creates `<keyspace>.rows`, with `factor` replicas in every datacenter.
pub async fn create_table(session: &Session, keyspace: &str, factor: u32) -> Result<()> {
    let replication = format!("{{'class': 'NetworkTopologyStrategy', 'replication_factor': {factor}}}");
    session.query_unpaged(format!("CREATE KEYSPACE {keyspace} WITH replication = {replication}"), ()).await?;
    session.query_unpaged(format!("CREATE TABLE {keyspace}.rows (id bigint PRIMARY KEY, value blob)"), ()).await?;
    Ok(())
}

/// Bytes that follow from `id` and do not compress.
pub fn value(id: i64, bytes: usize) -> Vec<u8> {
    let mut value = vec![0; bytes];
    fastrand::Rng::with_seed(id.cast_unsigned()).fill(&mut value);
    value
}

/// What became of the requests so far.
#[derive(Clone, Default)]
pub struct Tally {
    keyspace: String,
    row_bytes: usize,
    pub acknowledged: Vec<i64>,
    pub failures: Vec<String>,
    /// How long each request took.
    pub latencies: Vec<Duration>,
    resent: usize,
}

impl Tally {
    /// How many acknowledged rows are now missing or different.
    pub async fn lost(&self, cluster: &Handle) -> Result<usize> {
        self.missing_from(&connect(cluster).await?).await
    }

    pub async fn missing_from(&self, session: &Session) -> Result<usize> {
        let rows = session.query_iter(format!("SELECT id, value FROM {}.rows", self.keyspace), ()).await?;
        let found: HashMap<i64, Vec<u8>> = rows.rows_stream::<(i64, Vec<u8>)>()?.try_collect().await?;
        Ok(self.acknowledged.iter().filter(|id| found.get(id) != Some(&value(**id, self.row_bytes))).count())
    }

    /// Whether at most 0.1% of the requests failed.
    pub fn few_failed(&self) -> bool {
        self.failures.len() * 1000 <= self.acknowledged.len() + self.failures.len()
    }

    /// For runs in which requests have to fail.
    pub async fn ensure_kept(&self, cluster: &Handle) -> Result<()> {
        let (keyspace, lost, failed) = (&self.keyspace, self.lost(cluster).await?, self.failures.len());
        let resent =
            if self.resent > 0 { format!(", sent again past a stopping node {}", self.resent) } else { String::new() };
        println!(
            "   {keyspace}: acknowledged {}, lost {lost}, failed requests {failed}{resent}",
            self.acknowledged.len()
        );
        ensure!(!self.acknowledged.is_empty() && lost == 0, "{lost} acknowledged rows of {keyspace} are lost");
        Ok(())
    }

    pub async fn ensure_intact(&self, cluster: &Handle) -> Result<()> {
        self.ensure_kept(cluster).await?;
        ensure!(self.few_failed(), "over 0.1% of the requests failed, the first with: {:?}", self.failures.first());
        Ok(())
    }
}

fn is_from_stopping_node(error: &scylla::errors::ExecutionError) -> bool {
    ["Server is shutting down", "Connection broken"].iter().any(|sign| error.to_string().contains(sign))
}

pub struct Workload {
    tally: Arc<Mutex<Tally>>,
    phase_start: usize,
    rate: u32,
    running: watch::Sender<()>,
    task: JoinHandle<()>,
}

impl Workload {
    /// Creates the keyspace, and writes up to 100 rows a second until it is stopped or dropped.
    pub async fn start(cluster: &Handle, keyspace: &str, factor: u32, row_bytes: usize) -> Result<Self> {
        let session = connect(cluster).await?;
        create_table(&session, keyspace, factor).await?;
        Self::through(session, Some(cluster.clone()), keyspace, row_bytes, FULL_RATE).await
    }

    /// Like [`Self::start`], with small rows at a quarter of the rate. A request whose coordinator is stopping is sent
    /// again, as any driver would by default; one that finds too few replicas is not.
    pub async fn light(cluster: &Handle, keyspace: &str, factor: u32) -> Result<Self> {
        let session = connect(cluster).await?;
        create_table(&session, keyspace, factor).await?;
        Self::through(session, Some(cluster.clone()), keyspace, 100, LIGHT_RATE).await
    }

    /// Writes to a table that exists. If `session` stops working, another is made from the status of `cluster`.
    pub async fn through(
        mut session: Session,
        cluster: Option<Handle>,
        keyspace: &str,
        row_bytes: usize,
        rate: u32,
    ) -> Result<Self> {
        let insert = session.prepare(format!("INSERT INTO {keyspace}.rows (id, value) VALUES (?, ?)")).await?;
        let tally = Arc::new(Mutex::new(Tally { keyspace: keyspace.to_owned(), row_bytes, ..Tally::default() }));
        let (running, stopped) = watch::channel(());
        let shared = Arc::clone(&tally);
        let task = tokio::spawn(async move {
            let mut pace = tokio::time::interval(Duration::from_secs(1) / rate);
            pace.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
            let mut failures_in_a_row = 0;
            for id in (0..1_000_000).take_while(|_| stopped.has_changed().is_ok()) {
                pace.tick().await;
                let send = || session.execute_unpaged(&insert, (id, value(id, row_bytes)));
                let sent = Instant::now();
                let (mut outcome, mut resent) = (send().await, 0);
                while rate == LIGHT_RATE && resent < 5 && outcome.as_ref().is_err_and(is_from_stopping_node) {
                    tokio::time::sleep(Duration::from_millis(100)).await;
                    (outcome, resent) = (send().await, resent + 1);
                }
                let took = sent.elapsed();
                failures_in_a_row = if outcome.is_ok() { 0 } else { failures_in_a_row + 1 };
                // Once every node has a new address, the driver knows of none.
                if failures_in_a_row % rate == rate - 1
                    && let Some(cluster) = &cluster
                    && let Ok(fresh) = connect(cluster).await
                {
                    session = fresh;
                }
                let mut tally = shared.lock().unwrap_or_else(PoisonError::into_inner);
                tally.resent += usize::from(resent > 0);
                tally.latencies.push(took);
                match outcome {
                    Ok(_) => tally.acknowledged.push(id),
                    Err(error) => tally.failures.push(format!("at {:.1}: {error}", Timestamp::now())),
                }
            }
        });
        Ok(Self { tally, phase_start: 0, rate, running, task })
    }

    /// Waits until the present phase has had its share of writes, and returns how many it had.
    pub async fn end_phase(&mut self) -> Result<usize> {
        let so_far = || self.tally.lock().unwrap_or_else(PoisonError::into_inner).acknowledged.len();
        let enough =
            async || Ok(Some(so_far()).filter(|total| total - self.phase_start >= PHASE_SECONDS * self.rate as usize));
        let total = until("enough acknowledged writes", Duration::from_secs(120), enough).await?;
        Ok(total - std::mem::replace(&mut self.phase_start, total))
    }

    pub fn so_far(&self) -> Tally {
        self.tally.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub async fn stop(self) -> Result<Tally> {
        drop(self.running);
        self.task.await?;
        Ok(self.tally.lock().unwrap_or_else(PoisonError::into_inner).clone())
    }
}
