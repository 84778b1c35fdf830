//! Someone with no credentials, in a pod of another namespace of the lab.

use std::{
    fs::File,
    net::{IpAddr, Ipv4Addr},
    os::fd::AsFd,
    time::Duration,
};

use anyhow::{Context, Result, anyhow, ensure};
use futures::StreamExt;
use k8s_openapi::api::core::v1::Pod;
use kube::{Client, ResourceExt};
use ringwright_node::Credentials;
use ringwright_pod::{INTERNODE_PORT, STATE_PATH};
use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};
use rustls::ClientConfig;
use serde_json::json;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    runtime::Runtime,
    task::JoinHandle,
    time::timeout,
};

use super::{
    door::{self, Key},
    hands, tls,
};
use crate::{
    handle::{Handle, until},
    lab,
};

const PATIENCE: Duration = Duration::from_secs(10);

/// Threads in a pod's network namespace.
pub struct Stranger(Option<Runtime>);

impl Stranger {
    pub async fn start(client: &Client) -> Result<Self> {
        let home = Handle::new(client, "stranger").await?;
        let pod = json!({
            "metadata": {"name": "stranger"},
            "spec": {
                "terminationGracePeriodSeconds": 0,
                "securityContext": {"runAsNonRoot": true, "runAsUser": 1, "seccompProfile": {"type": "RuntimeDefault"}},
                "containers": [{
                    "name": "stranger", "image": lab::BUSYBOX_IMAGE,
                    "env": [{"name": "POD", "valueFrom": {"fieldRef": {"fieldPath": "metadata.uid"}}}],
                    "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
                }],
            },
        });
        // A new namespace has no service account at first.
        let pod = until("a pod", PATIENCE, async || Ok(home.create::<Pod>(pod.clone()).await.ok())).await?;
        Self::within(&pod).await
    }

    /// Shares the network of `pod`, as a side container does, as soon as one of its processes runs.
    pub async fn within(pod: &Pod) -> Result<Self> {
        let uid = pod.uid().context("the pod has no UID")?;
        let network = until("the pod to run", Duration::from_secs(120), async || {
            let is_its = |_: &str, environment: &str| environment.contains(&format!("={uid}\0"));
            let process = hands::processes(is_its)?.pop();
            Ok(process.and_then(|process| File::open(format!("/proc/{}/ns/net", process.as_raw_pid())).ok()))
        });
        let network = network.await?;
        // A thread starts in the namespace of the one that makes it.
        let runtime = std::thread::spawn(move || {
            move_into_link_name_space(network.as_fd(), Some(LinkNameSpaceType::Network))?;
            anyhow::Ok(tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?)
        });
        Ok(Self(Some(runtime.join().map_err(|_| anyhow!("cannot enter the pod's network"))??)))
    }

    pub fn spawn<T: Send + 'static>(&self, work: impl Future<Output = T> + Send + 'static) -> Result<JoinHandle<T>> {
        Ok(self.0.as_ref().context("the stranger has gone")?.spawn(work))
    }
}

impl Drop for Stranger {
    fn drop(&mut self) {
        self.0.take().into_iter().for_each(Runtime::shutdown_background);
    }
}

/// Every TCP port of a pod that takes a connection, in order.
pub async fn open_ports(pod: IpAddr) -> Vec<u16> {
    let tries = futures::stream::iter(1..=u16::MAX)
        .map(|port| async move { TcpStream::connect((pod, port)).await.ok().map(|_| port) });
    tries.buffered(64).filter_map(std::future::ready).collect().await
}

/// Sends `request` in plain text, and returns what comes back until the other side ends the connection.
pub async fn exchange(pod: IpAddr, port: u16, request: &[u8]) -> Result<String> {
    let (mut stream, mut reply) = (TcpStream::connect((pod, port)).await?, Vec::new());
    // A server may hang up on a request before it has all of it.
    let _ = stream.write_all(request).await;
    let _ = timeout(PATIENCE, stream.read_to_end(&mut reply)).await.context("the connection stays open")?;
    Ok(String::from_utf8_lossy(&reply).into_owned())
}

/// Fails unless the port refuses TLS with no certificate, and with one from another CA.
pub async fn ensure_certificate_needed(trusting: &std::sync::Arc<ClientConfig>, pod: IpAddr, port: u16) -> Result<()> {
    let own = rcgen::generate_simple_self_signed(["stranger".to_owned()])?;
    tls::ensure_mutual(trusting, pod, port).await?;
    tls::ensure_mutual(&door::showing(trusting, &own.cert.pem(), &own.signing_key.serialize_pem())?, pod, port).await
}

pub async fn ensure_door_is_shut(key: &Key, pod: IpAddr, port: u16) -> Result<()> {
    for path in [STATE_PATH, "/jolokia/version", "/api/v0/metadata/endpoints", "/operations"] {
        let reply = exchange(pod, port, format!("GET {path} HTTP/1.1\r\nHost: pod\r\n\r\n").as_bytes()).await?;
        ensure!(reply.starts_with("HTTP/1.1 404"), "{pod}:{port} answers {path} in plain text: {reply}");
    }
    ensure_certificate_needed(&key.anonymous, pod, port).await
}

/// Whether the node accepts the opening of a connection between peers, in plain text.
pub async fn is_taken_for_peer(node: IpAddr) -> Result<bool> {
    // The magic number; message version 12 and small messages; and an address with a port.
    let mut hello = vec![0xca, 0x55, 0x2d, 0xfa, 12, 12, 12, 2, 6];
    hello.extend(Ipv4Addr::LOCALHOST.octets().into_iter().chain(INTERNODE_PORT.to_be_bytes()));
    hello.extend(crc32fast::hash(&[&[0xfa, 0x2d, 0x55, 0xca], &hello[..]].concat()).to_be_bytes());
    let mut stream = TcpStream::connect((node, INTERNODE_PORT)).await?;
    stream.write_all(&hello).await?;
    // The answer starts with the node's newest message version.
    Ok(matches!(timeout(PATIENCE, stream.read_u32()).await?, Ok(12..=15)))
}

/// Whether the node lets this login in, or nothing if the port is closed. It takes no driver, and so is quick.
pub async fn is_let_in(node: IpAddr, port: u16, login: &Credentials) -> Option<bool> {
    const READY: u8 = 0x02;
    const AUTH_SUCCESS: u8 = 0x10;
    let mut stream = timeout(Duration::from_millis(200), TcpStream::connect((node, port))).await.ok()?.ok()?;
    let mut ask = async |opcode: u8, body: &[u8]| {
        stream.write_all(&[&[4, 0, 0, 0, opcode], &(body.len() as u32).to_be_bytes()[..], body].concat()).await?;
        let mut head = [0; 5];
        stream.read_exact(&mut head).await?;
        let mut reply = vec![0; stream.read_u32().await?.min(1 << 16) as usize];
        stream.read_exact(&mut reply).await.map(|_| head[4])
    };
    let token = format!("\0{}\0{}", login.username(), login.expose_password());
    let token = [&(token.len() as u32).to_be_bytes(), token.as_bytes()].concat();
    let is_in = async {
        std::io::Result::Ok(
            ask(0x01, b"\0\x01\0\x0bCQL_VERSION\0\x053.0.0").await? == READY
                || ask(0x0f, &token).await? == AUTH_SUCCESS,
        )
    };
    Some(matches!(timeout(PATIENCE, is_in).await, Ok(Ok(true))))
}
