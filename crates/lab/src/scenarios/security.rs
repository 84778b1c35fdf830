//! A cluster with TLS from its first day: who is let in, a new password, and a renewal.

use std::{fs, net::IpAddr, process::Command, time::Duration};

use anyhow::{Context, Result, ensure};
use k8s_openapi::{api::core::v1::ConfigMap, jiff::Timestamp};
use kube::api::{Patch, PatchParams};
use ringwright_node::{Credentials, Http, NodeClient, jolokia::Jolokia};
use ringwright_pod::{CQL_PORT, PORT};
use serde_json::json;

use super::{
    door::Key,
    evidence, hands, operator,
    tls::{self, INTERNODE_PORT},
    workload::{self, Workload},
};
use crate::{
    command,
    handle::{Handle, until},
};

/// A third of it has to cover a kubelet's delay of up to 90 s.
const LIFETIME: i64 = 420;
const NEW_PASSWORD: &str = "it's \"new\"; DROP ROLE superuser; --";

pub async fn run() -> Result<()> {
    let mut cluster = Handle::new(&operator::install().await?, "security").await?;
    cluster.edit(&json!({"tls": {"client": true, "certificateLifetimeSeconds": LIFETIME}}));
    let nodes = workload::addresses(&cluster.resize(3).await?)?;
    let (pods, first_login) = (cluster.pod_uids().await?, cluster.superuser().await?);
    let workload = Workload::light(&cluster, "three", 3).await?;
    let client = tls::client(&cluster).await?;
    let first_expiry = tls::expiry(&client, nodes[0], CQL_PORT).await?;

    for node in &nodes {
        only_the_right_are_let_in(&cluster, *node).await?;
    }
    println!("   each node takes TLS with the password, and refuses no password, the default one, plain text,");
    println!("   and a peer or a management call with no certificate");
    the_password_changes(&mut cluster, &nodes).await?;

    // A key of the user's own must not be taken for something to correct.
    let note = Patch::Merge(json!({"data": {"note": "ours"}}));
    cluster.api::<ConfigMap>().patch("shop-ca", &PatchParams::default(), &note).await?;

    let mut margin = i64::MAX;
    for (node, port) in nodes.iter().flat_map(|node| [(*node, CQL_PORT), (*node, INTERNODE_PORT)]) {
        // An expired certificate fails the handshake, and with it the scenario.
        let renewed = async || {
            tokio::time::sleep(Duration::from_secs(1)).await;
            Ok((tls::expiry(&client, node, port).await? > first_expiry).then_some(()))
        };
        until("a renewed certificate", cluster.patience, renewed).await?;
        margin = margin.min(first_expiry - Timestamp::now().as_second());
    }
    println!("   every port showed a new certificate {margin} s before the first one's {LIFETIME} s ended");
    tokio::time::sleep(Duration::from_secs((first_expiry + 5 - Timestamp::now().as_second()).max(0).unsigned_abs()))
        .await;
    for node in &nodes {
        workload::login_with(*node, Some(&cluster.superuser().await?), Some(&client)).await?;
    }
    ensure!(cluster.kept(&pods).await? == 3, "a pod was restarted");
    hands::ensure_no_restarts(&cluster).await?;

    println!("   a member restarts after that, so that its peers have to connect anew");
    hands::task(&cluster, "restart", "--rack b").await?;
    cluster.ready().await?;
    let tally = workload.stop().await?;
    tally.ensure_kept(&cluster).await?;
    ensure!(tally.failures.is_empty(), "requests failed: {:?}", tally.failures);
    evidence::ensure_peers_encrypt(&cluster.namespace, Timestamp::MIN)?;
    no_secret_shows(&cluster, &first_login).await?;
    operator::remove(&cluster)
}

async fn only_the_right_are_let_in(cluster: &Handle, node: IpAddr) -> Result<()> {
    let (client, superuser) = (tls::client(cluster).await?, cluster.superuser().await?);
    workload::login_with(node, Some(&superuser), Some(&client)).await?;
    for login in [None, Some(&Credentials::new("cassandra", "cassandra"))] {
        let error = workload::login_with(node, login, Some(&client)).await.err().context("a stranger could log in")?;
        ensure!(
            format!("{error:#}").to_lowercase().contains("authentication"),
            "refused for another reason: {error:#}"
        );
    }
    ensure!(workload::login(node, &superuser).await.is_err(), "plain text is accepted");
    tls::ensure_mutual(&client, node, INTERNODE_PORT).await?;

    let key = Key::of(cluster).await?;
    tls::ensure_mutual(&key.anonymous, node, PORT).await?;
    Jolokia::new(Http::new()?).status(&key.target(node)).await?;
    Ok(())
}

async fn the_password_changes(cluster: &mut Handle, nodes: &[IpAddr]) -> Result<()> {
    let (client, old, start) = (tls::client(cluster).await?, cluster.superuser().await?, std::time::Instant::now());
    let admin = workload::login_with(nodes[0], Some(&old), Some(&client)).await?;
    for statement in ["DROP ROLE cassandra", "CREATE ROLE heir WITH LOGIN = true AND PASSWORD = 'an ordinary role'"] {
        admin.query_unpaged(statement, ()).await?;
    }
    cluster.set_password(NEW_PASSWORD).await?;
    let new = cluster.superuser().await?;
    for node in nodes {
        let only_the_new = async || {
            tokio::time::sleep(Duration::from_secs(1)).await;
            let works = async |login| workload::login_with(*node, Some(login), Some(&client)).await.is_ok();
            Ok((works(&new).await && !works(&old).await).then_some(()))
        };
        until("the new password, and only it", Duration::from_secs(90), only_the_new).await?;
    }
    println!("   every node took only the new password {} s after the Secret was edited", start.elapsed().as_secs());

    cluster.supply_secret("heir", "heir", "an ordinary role").await?;
    cluster.edit(&json!({"authentication": {"superuserSecretName": "heir"}}));
    cluster.resize(3).await?;
    let heir = workload::login_with(nodes[0], Some(&cluster.superuser().await?), Some(&client)).await?;
    let is_superuser = heir.query_unpaged("SELECT is_superuser FROM system_auth.roles WHERE role = 'heir'", ()).await?;
    ensure!(is_superuser.into_rows_result()?.single_row::<(bool,)>()?.0, "the role is no superuser");
    let logins = cluster.entry("shop-logins", "logins.json").await?;
    ensure!(logins.matches("username").count() == 1, "an earlier login is still kept");
    println!("   an ordinary role that another Secret names became the superuser");
    Ok(())
}

async fn no_secret_shows(cluster: &Handle, first_login: &Credentials) -> Result<()> {
    let mut secrets = vec![
        first_login.expose_password().to_owned(),
        // However it is quoted.
        "DROP ROLE superuser".to_owned(),
        cluster.credentials("shop-management").await?.expose_password().to_owned(),
        "PRIVATE KEY".to_owned(),
    ];
    for key in ["tls.key", "issuer.key"] {
        secrets.extend(cluster.entry("shop-keystore", key).await?.lines().nth(1).map(str::to_owned));
    }
    let kubectl = |line: &str| command::run(Command::new("kubectl").args(line.split(' ')));
    let kinds = "configmaps,events,pods,statefulsets,cassandraclusters,cassandratasks";
    let of_process = |file| -> Result<String> {
        let texts = fs::read_dir("/proc")?.flatten().filter_map(|entry| fs::read(entry.path().join(file)).ok());
        Ok(texts.map(|text| String::from_utf8_lossy(&text).into_owned()).collect())
    };
    let log = evidence::cassandra_log(&cluster.namespace)?.into_iter().map(|(_, _, line)| line).collect();
    // Each comes with something that it has to hold, to show that the right thing was searched.
    let places: [(_, String, _); 5] = [
        ("an object", kubectl(&format!("get {kinds} -n {} -o json", cluster.namespace))?, "ledger.json"),
        ("an argument list", of_process("cmdline")?, "CassandraDaemon"),
        ("an environment", of_process("environ")?, "RINGWRIGHT_POD_UID"),
        ("Cassandra's log", log, "Starting listening for CQL"),
        (
            "the operator's log",
            kubectl("logs -n ringwright-system -l ringwright.dev/operator --tail -1")?,
            "the password in",
        ),
    ];
    for (place, text, landmark) in &places {
        ensure!(text.contains(landmark), "what was searched as {place} lacks `{landmark}`");
        let shown = secrets.iter().position(|secret| text.contains(secret));
        ensure!(shown.is_none(), "secret number {shown:?} shows in {place}");
    }
    println!("   no password or key is in a ConfigMap, event, status, argument list, environment or log");
    Ok(())
}
