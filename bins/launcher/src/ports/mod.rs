//! Every port that the launcher opens. Whatever else the operator adds to the pod listens on loopback, behind these.

mod door;
mod open;
mod relay;
mod vitals;

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use anyhow::{Context, Result};
use axum::{Router, http::HeaderValue};
use base64::{Engine as _, engine::general_purpose::STANDARD};
use ringwright_pod::{
    AGENT_METRICS_PORT, CQL_PORT, CQL_PROTOCOL, MANAGEMENT_API_PORT, PORT, PROMETHEUS_PORT, SIDECAR_PORT, inner,
};
use ringwright_server::{Door, serve};
use ringwright_vocabulary::Backend;
use tokio::net::TcpListener;

use crate::{addresses::Record, board::Board, management_api, pod::Pod};

/// Returns the door, which is shut until it gets its keys, and the ports that something else has opened.
pub async fn start(pod: &Pod, board: &Board, record: &Record, jolokia_login: String) -> Result<(Door, Vec<u16>)> {
    let mut login = HeaderValue::try_from(format!("Basic {}", STANDARD.encode(jolokia_login)))?;
    login.set_sensitive(true);
    let open = open::readiness(pod.address, board.clone()).merge(open::vitals(vitals::Vitals::new(pod, login.clone())));
    let routes = door::routes(pod, board.clone(), record.clone(), login);
    let door = Door::new(routes, CQL_PROTOCOL, (pod.address, CQL_PORT).into());
    let listen = async |address: IpAddr, port, open, door: Option<&Door>| {
        let listener =
            TcpListener::bind((address, port)).await.with_context(|| format!("cannot listen on port {port}"))?;
        tokio::spawn(serve(listener, open, door.cloned()));
        anyhow::Ok(())
    };
    // A forwarded port arrives on loopback.
    let any = if pod.address.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
    listen(any, PORT, open, Some(&door)).await?;
    if pod.config.prometheus {
        listen(pod.address, PROMETHEUS_PORT, open::metrics(inner::METRICS), None).await?;
    }
    let mut taken = Vec::new();
    match pod.config.backend {
        Backend::Jolokia => {}
        Backend::ManagementApi => {
            listen(any, MANAGEMENT_API_PORT, Router::new(), Some(&door)).await?;
            if !management_api::has_own_metrics(pod) {
                listen(any, AGENT_METRICS_PORT, open::metrics(inner::AGENT_METRICS), None).await?;
            }
        }
        // With this address taken, a sidecar that ignores its argument cannot listen on every address.
        Backend::Icarus => {
            taken.extend(
                listen(pod.address, SIDECAR_PORT, Router::new(), Some(&door)).await.err().map(|_| SIDECAR_PORT),
            );
        }
    }
    Ok((door, taken))
}
