//! The probes and the metrics.

use std::{
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
    str::FromStr,
    sync::Arc,
};

use anyhow::{Context, Result};
use axum::{
    Router,
    http::{StatusCode, header::CONTENT_TYPE},
    response::{IntoResponse, Response},
    routing::get,
};
use ringwright_engine::prometheus_client::{encoding::text::encode, registry::Registry};
use tokio::{net::TcpListener, sync::watch};

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// Where to listen: the first of these that can be bound.
#[derive(Clone)]
pub struct Address(Vec<SocketAddr>);

impl FromStr for Address {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let choices = match text.strip_prefix(':') {
            // On Linux the first takes IPv4 too, but a host may have IPv6 switched off.
            Some(port) => port
                .parse::<u16>()
                .ok()
                .map(|port| vec![(Ipv6Addr::UNSPECIFIED, port).into(), (Ipv4Addr::UNSPECIFIED, port).into()]),
            None => text.parse().ok().map(|address| vec![address]),
        };
        choices.map(Self).ok_or("write it as :8080, 127.0.0.1:8080 or [::1]:8080")
    }
}

/// Serves until the process ends. `obstacle` says why this replica could not work, if it could not.
pub async fn start(address: Address, registry: Arc<Registry>, obstacle: watch::Receiver<Option<String>>) -> Result<()> {
    let listener =
        TcpListener::bind(&address.0[..]).await.with_context(|| format!("cannot listen at {:?}", address.0))?;
    tracing::info!(address = %listener.local_addr()?, "listening");
    // A replica that stands by is ready: a rolling update would otherwise wait for it for ever.
    let ready = async move || match obstacle.borrow().as_deref() {
        Some(obstacle) => (StatusCode::SERVICE_UNAVAILABLE, format!("{obstacle}\n")),
        None => (StatusCode::OK, "ok\n".to_owned()),
    };
    let routes = Router::new()
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(ready))
        .route("/metrics", get(async move || metrics(&registry)));
    tokio::spawn(ringwright_server::serve(listener, routes, None));
    Ok(())
}

fn metrics(registry: &Registry) -> Response {
    let mut text = String::new();
    match encode(&mut text, registry) {
        Ok(()) => ([(CONTENT_TYPE, OPEN_METRICS)], text).into_response(),
        Err(_) => (StatusCode::INTERNAL_SERVER_ERROR, "cannot encode the metrics\n").into_response(),
    }
}
