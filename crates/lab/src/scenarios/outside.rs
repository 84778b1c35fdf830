//! A driver with no route to the pod network, through a rolling restart, a growth and a shrink.
//!
//! No cloud is here. A loop gives each Service of the type LoadBalancer an address, and the lab's own kube-proxy
//! forwards it. The driver runs in a network namespace that has a route to those addresses and to nothing else.

use std::{
    collections::BTreeSet,
    fs,
    net::IpAddr,
    process::{Child, Command, Stdio},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::core::v1::{Secret, Service};
use kube::{ResourceExt, api::Patch};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{
    declared::{Declared, PROGRAMS},
    hands, operator, workload,
};
use crate::{
    command::{run as run_command, run_line},
    control_plane::GATEWAY,
    handle::{Handle, until},
    lab, tools,
};

const SECRET: &str = "checkout-login";

/// A network namespace, which lasts as long as the process that holds it. `ip netns add` would mount over the pods' own.
struct Outside(Child);

impl Outside {
    async fn new() -> Result<Self> {
        ensure!(lab::is_inside(), "networks are made only inside the lab");
        let made = Self(Command::new("unshare").args(["--net", "cat"]).stdin(Stdio::piped()).spawn()?);
        let (holder, own) = (made.0.id(), fs::read_link("/proc/self/ns/net")?);
        let is_apart = async || Ok((fs::read_link(format!("/proc/{holder}/ns/net"))? != own).then_some(()));
        until("the network namespace", Duration::from_secs(10), is_apart).await?;
        run_line(&format!("ip link add outside0 up type veth peer name eth0 netns {holder}"))?;
        run_line("ip address add 192.0.2.1/30 dev outside0")?;
        for line in [
            "address add 192.0.2.2/30 dev eth0",
            "link set eth0 up",
            "link set lo up",
            "route add 198.51.100.0/24 via 192.0.2.1",
        ] {
            run_command(made.enter().arg("ip").args(line.split(' ')))?;
        }
        fs::write("/proc/sys/net/ipv4/ip_forward", "1")?;
        Ok(made)
    }

    fn enter(&self) -> Command {
        let mut command = Command::new("nsenter");
        command.args(["--net", "--target", &self.0.id().to_string()]);
        command
    }

    fn python(&self) -> Result<Command> {
        let mut python = self.enter();
        python.arg(tools::python_driver()?.join("bin/python"));
        Ok(python)
    }

    /// With `authorities`, the certificate also has to name the address.
    fn reaches(&self, address: &str, port: u16, authorities: Option<&str>) -> Result<bool> {
        let script = "import socket, ssl, sys\nplain = socket.create_connection((sys.argv[1], int(sys.argv[2])), 2)\n\
            for ca in sys.argv[3:]: ssl.create_default_context(cadata=ca).wrap_socket(plain, server_hostname=sys.argv[1])";
        Ok(self.python()?.args(["-c", script, address, &port.to_string()]).args(authorities).output()?.status.success())
    }
}

/// It ends when its input is closed, and so with this process.
struct Driver {
    process: Child,
    folder: TempDir,
}

impl Driver {
    async fn start(cluster: &Handle, outside: &Outside) -> Result<Self> {
        let (folder, secret) = (TempDir::new()?, cluster.api::<Secret>().get(SECRET).await?);
        let login = folder.path().join("login");
        fs::create_dir(&login)?;
        secret.data.iter().flatten().try_for_each(|(key, value)| fs::write(login.join(key), &value.0))?;
        PROGRAMS.iter().try_for_each(|(name, text)| fs::write(folder.path().join(name), text))?;
        let mut python = outside.python()?;
        python.args(["driver.py", "outside", "login"]).current_dir(&folder).stdin(Stdio::piped());
        python
            .stdout(fs::File::create(folder.path().join("said"))?)
            .stderr(fs::File::create(lab::state_dir().join("log/driver.log"))?);
        Ok(Self { process: python.spawn()?, folder })
    }

    fn last_word(&self) -> Result<Value> {
        let said = fs::read_to_string(self.folder.path().join("said"))?;
        Ok(said.lines().rev().find_map(|line| serde_json::from_str(line).ok()).unwrap_or_default())
    }

    /// Waits until it knows exactly the cluster's load balancers, and within a second has written through each.
    async fn uses_all(&self, cluster: &Handle, count: usize, after: &str) -> Result<()> {
        let (mut said, mut wanted) = (Value::Null, Value::Null);
        let outcome = until("the driver to use every node", Duration::from_secs(120), async || {
            let all = addresses(cluster).await?;
            (said, wanted) = (self.last_word()?, json!({"known": all, "coordinators": all}));
            Ok((said == wanted && all.len() == count).then_some(()))
        });
        outcome.await.with_context(|| format!("after {after}, it says {said} and not {wanted}"))?;
        println!("   after {after}, the driver writes through {}", said["known"]);
        Ok(())
    }
}

async fn balancers(cluster: &Handle) -> Result<Vec<(String, Value)>> {
    let all =
        cluster.api::<Service>().list(&Default::default()).await?.into_iter().map(|one| (one.name_any(), json!(one)));
    Ok(all.filter(|(_, service)| service["spec"]["type"] == "LoadBalancer").collect())
}

async fn addresses(cluster: &Handle) -> Result<BTreeSet<String>> {
    let address =
        |(_, service): &(_, Value)| Some(service["status"]["loadBalancer"]["ingress"][0]["ip"].as_str()?.to_owned());
    Ok(balancers(cluster).await?.iter().filter_map(address).collect())
}

/// Never ends, unless it fails.
async fn give_addresses(cluster: Handle) -> Result<()> {
    for number in 10..250 {
        let unserved = async || {
            Ok(balancers(&cluster).await?.into_iter().find(|(_, it)| it["status"]["loadBalancer"]["ingress"].is_null()))
        };
        let (name, _) = until("a Service to serve", Duration::from_secs(3600), unserved).await?;
        let status = json!({"status": {"loadBalancer": {"ingress": [{"ip": format!("198.51.100.{number}")}]}}});
        cluster.api::<Service>().patch_status(&name, &Default::default(), &Patch::Merge(status)).await?;
    }
    anyhow::bail!("the addresses have run out")
}

pub async fn run() -> Result<()> {
    let mut cluster = Handle::new(&operator::install().await?, "outside").await?;
    cluster
        .edit(&json!({"tls": {"client": true}, "repair": {"enabled": false}, "service": {"labels": {"team": "shop"}}}));
    let grants = json!([{"keyspace": "orders", "permissions": ["SELECT", "MODIFY"]}]);
    let role = Declared::role(&cluster, "checkout", &json!({"grants": grants}));
    role.apply().await?;
    cluster.resize(3).await?;
    workload::create_table(&workload::connect(&cluster).await?, "orders", 3).await?;
    role.stands("Settled").await?;

    let pods = cluster.pod_uids().await?;
    cluster.edit(&json!({"expose": {"type": "LoadBalancer", "annotations": {"example.com/scheme": "internal"}}, "rollout": {"trial": false}}));
    cluster.apply().await?;
    cluster
        .wait("it to ask for an address", |status| {
            status.condition("Ready").is_some_and(|it| it.message.contains("load balancer"))
        })
        .await?;
    tokio::time::sleep(Duration::from_secs(5)).await;
    ensure!(cluster.kept(&pods).await? == 3, "a member was restarted with no address to give");
    let giving = give_addresses(cluster.clone());
    tokio::select! {
        outcome = giving => outcome?,
        outcome = serve_outsiders(&mut cluster) => outcome?,
    }
    operator::remove(&cluster)?;
    host_port(&cluster).await
}

async fn serve_outsiders(cluster: &mut Handle) -> Result<()> {
    cluster.ready().await?;
    let (outside, all) = (Outside::new().await?, addresses(cluster).await?);
    let hosts =
        async || Ok(cluster.entry(SECRET, "externalHosts").await.ok().filter(|hosts| hosts.split(',').count() == 3));
    until("the Secret to have the addresses", Duration::from_secs(60), hosts).await?;
    let (first, authorities) = (all.first().context("there is no address")?, cluster.entry(SECRET, "ca.crt").await?);
    ensure!(outside.reaches(first, 9042, Some(&authorities))?, "the certificate does not name {first}");
    let pod = hands::address(cluster, "shop-dc1-a-0").await?.to_string();
    for (address, port) in [(&pod, 9042), (first, 7000), (first, 7199), (first, 8778), (first, 8779)] {
        ensure!(!outside.reaches(address, port, None)?, "{address}:{port} can be reached from outside");
    }
    let mut driver = Driver::start(cluster, &outside).await?;
    driver.uses_all(cluster, 3, "its start").await?;

    let pods = cluster.pod_uids().await?;
    cluster.edit(&json!({"config": {"cassandraYaml": {"tombstone_warn_threshold": 1111}}}));
    cluster.manifest["spec"]["service"] = json!({"annotations": {"example.com/owner": "shop"}});
    cluster.resize(3).await?;
    ensure!(
        cluster.kept(&pods).await? == 0 && addresses(cluster).await? == all,
        "the pods should be new, and the addresses not"
    );
    for (name, service) in balancers(cluster).await? {
        let (labels, notes) = (&service["metadata"]["labels"], &service["metadata"]["annotations"]);
        let follows = labels["team"].is_null()
            && notes["example.com/owner"] == "shop"
            && notes["example.com/scheme"] == "internal";
        ensure!(follows, "{name} has not followed the edit: {labels} {notes}");
    }
    driver.uses_all(cluster, 3, "a rolling restart").await?;
    cluster.resize(4).await?;
    driver.uses_all(cluster, 4, "a growth").await?;
    cluster.resize(3).await?;
    driver.uses_all(cluster, 3, "a shrink").await?;

    drop(driver.process.stdin.take());
    ensure!(driver.process.wait()?.success(), "the driver has failed; see driver.log");
    let tally = driver.last_word()?;
    println!("   {tally}");
    let (acknowledged, failed) =
        (tally["acknowledged"].as_u64().unwrap_or(0), ringwright_api::json::items(&tally["failures"]).len());
    ensure!(
        tally["lost"] == 0 && acknowledged > 0 && failed as u64 * 1000 <= acknowledged,
        "rows are lost, or over 0.1% of the requests failed"
    );
    Ok(())
}

/// The lab's workers share one address and map no ports, so this goes only as far as what the node tells its clients.
async fn host_port(earlier: &Handle) -> Result<()> {
    let mut cluster = Handle::new(&earlier.client, "host-port").await?;
    run_line(&format!(
        "kubectl label --overwrite namespace {} pod-security.kubernetes.io/enforce=privileged",
        cluster.namespace
    ))?;
    cluster.edit(&json!({"tls": {"client": true}, "expose": {"type": "HostPort"}}));
    cluster.resize(1).await?;
    let session = workload::connect(&cluster).await?;
    let told = workload::setting(&session, "broadcast_rpc_address").await?;
    ensure!(told.parse::<IpAddr>()? == IpAddr::from(GATEWAY), "clients are told {told}");
    let mut ports = Command::new("kubectl");
    let ports = run_command(ports.args(["get", "pods", "-n", &cluster.namespace, "-o", "jsonpath={..hostPort}"]))?;
    ensure!(ports == "9042", "the host ports are {ports}");
    println!("   with a host port, the node gives clients its worker's address");
    operator::remove(&cluster)
}
