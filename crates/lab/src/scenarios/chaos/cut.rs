//! Cuts a worker off from everything else in the lab.

use std::{
    net::{IpAddr, SocketAddr},
    time::Duration,
};

use anyhow::{Result, ensure};
use k8s_openapi::api::core::v1::Pod;
use kube::{Api, Client, api::ListParams};
use ringwright_pod::PORT;
use tokio::net::TcpStream;

use crate::scenarios::hands::{self, Frozen, nft};

const TABLE: &str = "bridge chaos";

/// The worker's pods run on, but reach only each other. It is connected again when this is dropped.
pub struct Cut {
    /// The workers share one address, so no filter could tell this kubelet's packets from the others'.
    _kubelet: Frozen,
    pods: Vec<IpAddr>,
}

impl Cut {
    pub async fn off(client: &Client, worker: &str) -> Result<Self> {
        let kubelet = Frozen::new(hands::kubelet(worker)?)?;
        let there = ListParams::default().fields(&format!("spec.nodeName={worker}"));
        let pods = Api::<Pod>::all(client.clone()).list(&there).await?;
        let pods: Vec<_> = pods.iter().filter_map(|pod| pod.status.as_ref()?.pod_ip.as_ref()?.parse().ok()).collect();
        ensure!(!pods.is_empty(), "no pod on {worker} has an address");

        let set = format!("{{ {} }}", pods.iter().map(IpAddr::to_string).collect::<Vec<_>>().join(", "));
        let rules = format!("ip saddr {set} ip daddr != {set} drop; ip daddr {set} ip saddr != {set} drop;");
        let chain = |hook| format!("chain {hook} {{ type filter hook {hook} priority 0; {rules} }};");
        nft(&format!("table {TABLE} {{ {} }}", ["input", "forward", "output"].map(chain).join(" ")))?;
        Ok(Self { _kubelet: kubelet, pods })
    }

    /// Fails if a pod answers at all, be it with a refusal.
    pub async fn ensure_silent(&self) -> Result<()> {
        for pod in &self.pods {
            let connection = TcpStream::connect(SocketAddr::new(*pod, PORT));
            let answer = tokio::time::timeout(Duration::from_millis(500), connection).await;
            ensure!(answer.is_err(), "{pod} should be cut off, but a connection to it gave {answer:?}");
        }
        Ok(())
    }
}

impl Drop for Cut {
    fn drop(&mut self) {
        if let Err(error) = nft(&format!("delete table {TABLE}")) {
            eprintln!("cannot connect the worker again: {error:#}");
        }
    }
}
