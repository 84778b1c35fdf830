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
/// A kubelet takes up to 90 s to deliver a certificate.
const NOTICED: Duration = Duration::from_secs(150);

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

    fn stop(mut self) -> Result<()> {
        drop(self.process.stdin.take());
        ensure!(self.process.wait()?.success(), "the driver has failed; see driver.log");
        let tally = self.last_word()?;
        println!("   {tally}");
        let (acknowledged, failed) =
            (tally["acknowledged"].as_u64().unwrap_or(0), ringwright_api::json::items(&tally["failures"]).len());
        ensure!(
            tally["lost"] == 0 && acknowledged > 0 && failed as u64 * 1000 <= acknowledged,
            "rows are lost, or over 0.1% of the requests failed"
        );
        Ok(())
    }

    /// Waits until it knows exactly the cluster's load balancers, and within a second has written through each.
    async fn uses_all(&self, cluster: &Handle, count: usize, after: &str) -> Result<()> {
        let (mut said, mut wanted) = (Value::Null, Value::Null);
        let outcome = until("the driver to use every node", NOTICED, async || {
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

/// Makes the cluster, with a table and a role that may write to it.
async fn start(cluster: &mut Handle, nodes: u32) -> Result<()> {
    cluster.edit(&json!({"tls": {"client": true}, "repair": {"enabled": false}}));
    let grants = json!([{"keyspace": "orders", "permissions": ["SELECT", "MODIFY"]}]);
    let role = Declared::role(cluster, "checkout", &json!({"grants": grants}));
    role.apply().await?;
    cluster.resize(nodes).await?;
    workload::create_table(&workload::connect(cluster).await?, "orders", nodes).await?;
    role.stands("Settled").await.map(drop)
}

async fn ensure_only_cql(cluster: &Handle, outside: &Outside, exposed: &str) -> Result<()> {
    let authorities = cluster.entry(SECRET, "ca.crt").await?;
    let is_named = async || Ok(outside.reaches(exposed, 9042, Some(&authorities))?.then_some(()));
    until("a certificate that names the address", NOTICED, is_named).await?;
    let pod = hands::address(cluster, "shop-dc1-a-0").await?.to_string();
    for (address, port) in [(&*pod, 9042), (exposed, 7000), (exposed, 7199), (exposed, 8778), (exposed, 8779)] {
        ensure!(!outside.reaches(address, port, None)?, "{address}:{port} can be reached from outside");
    }
    Ok(())
}

pub async fn run() -> Result<()> {
    let (mut cluster, outside) = (Handle::new(&operator::install().await?, "outside").await?, Outside::new().await?);
    cluster.edit(&json!({"service": {"labels": {"team": "shop"}}}));
    start(&mut cluster, 3).await?;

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
        outcome = serve_outsiders(&mut cluster, &outside) => outcome?,
    }
    operator::remove(&cluster)?;
    host_port(&cluster, &outside).await
}

async fn serve_outsiders(cluster: &mut Handle, outside: &Outside) -> Result<()> {
    cluster.ready().await?;
    let all = addresses(cluster).await?;
    let hosts =
        async || Ok(cluster.entry(SECRET, "externalHosts").await.ok().filter(|hosts| hosts.split(',').count() == 3));
    until("the Secret to have the addresses", Duration::from_secs(60), hosts).await?;
    ensure_only_cql(cluster, outside, all.first().context("there is no address")?).await?;

    let driver = Driver::start(cluster, outside).await?;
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

    driver.stop()
}

/// The lab's workers share one address, so there is only one node.
async fn host_port(earlier: &Handle, outside: &Outside) -> Result<()> {
    let mut cluster = Handle::new(&earlier.client, "host-port").await?;
    run_line(&format!(
        "kubectl label --overwrite namespace {} pod-security.kubernetes.io/enforce=privileged",
        cluster.namespace
    ))?;
    cluster.edit(&json!({"expose": {"type": "HostPort"}}));
    start(&mut cluster, 1).await?;
    let worker = IpAddr::from(GATEWAY).to_string();
    run_command(outside.enter().args(["ip", "route", "add", &worker, "via", "192.0.2.1"]))?;
    ensure_only_cql(&cluster, outside, &worker).await?;
    let driver = Driver::start(&cluster, outside).await?;
    let expected = json!({"known": [worker], "coordinators": [worker]});
    until("the driver to use the worker", NOTICED, async || Ok((driver.last_word()? == expected).then_some(())))
        .await?;
    println!("   with a host port, the driver writes through {worker}");
    driver.stop()?;
    operator::remove(&cluster)
}
