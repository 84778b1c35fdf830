//! What anybody may ask for. However often they do, Cassandra is asked only so often.

use std::{net::IpAddr, sync::Arc, time::Duration};

use axum::{
    Router,
    body::{Body, Bytes, to_bytes},
    http::{Request, StatusCode, header::CONTENT_TYPE},
    routing::get,
};
use tokio::{
    sync::Mutex,
    time::{Instant, timeout},
};

use super::{relay::relay, vitals::Vitals};
use crate::{board::Board, sockets::accepts_clients};

const PROBE_PAUSE: Duration = Duration::from_millis(250);
const SCRAPE_PAUSE: Duration = Duration::from_secs(5);
const SCRAPE_DEADLINE: Duration = Duration::from_secs(25);
const SCRAPE_BYTES: usize = 64 << 20;

/// An answer that is shared until `pause` has passed since it came.
#[derive(Clone)]
struct Recent<T> {
    pause: Duration,
    last: Arc<Mutex<Option<(Instant, T)>>>,
}

impl<T: Clone + Send + 'static> Recent<T> {
    fn new(pause: Duration) -> Self {
        Self { pause, last: Arc::default() }
    }

    async fn get(&self, ask: impl Future<Output = T> + Send + 'static) -> Option<T> {
        let mut last = Arc::clone(&self.last).lock_owned().await;
        if let Some((_, answer)) = last.as_ref().filter(|(at, _)| at.elapsed() < self.pause) {
            return Some(answer.clone());
        }
        // Detached, or a client that hung up each time would have a new question asked each time.
        let asking = tokio::spawn(async move {
            let answer = ask.await;
            last.insert((Instant::now(), answer)).1.clone()
        });
        asking.await.ok()
    }
}

pub fn readiness(address: IpAddr, board: Board) -> Router {
    let recent = Recent::new(PROBE_PAUSE);
    let ready = async move || {
        let state = board.read();
        let probe = async move { tokio::task::spawn_blocking(move || accepts_clients(address)).await.unwrap_or(false) };
        if state.started.is_some() && recent.get(probe).await == Some(true) {
            return (StatusCode::OK, "ready".to_owned());
        }
        (
            StatusCode::SERVICE_UNAVAILABLE,
            state.waiting.unwrap_or_else(|| "Cassandra does not accept clients".to_owned()),
        )
    };
    Router::new().route("/ready", get(ready))
}

pub fn vitals(vitals: Vitals) -> Router {
    let (recent, vitals) = (Recent::new(SCRAPE_PAUSE), Arc::new(vitals));
    let metrics = async move || {
        let text =
            recent.get(async move { timeout(SCRAPE_DEADLINE, vitals.read()).await.ok().flatten() }).await.flatten();
        text.map(|text| ([(CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], text))
            .ok_or(StatusCode::SERVICE_UNAVAILABLE)
    };
    Router::new().route("/metrics", get(metrics))
}

/// Serves what the exporter on `port` of loopback does. Nothing of a stranger's request reaches Cassandra's JVM.
pub fn metrics(port: u16) -> Router {
    let recent = Recent::new(SCRAPE_PAUSE);
    let metrics = async move || {
        let text =
            recent.get(async move { timeout(SCRAPE_DEADLINE, scrape(port)).await.ok().flatten() }).await.flatten();
        text.map(|text| ([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text))
            .ok_or(StatusCode::SERVICE_UNAVAILABLE)
    };
    Router::new().route("/metrics", get(metrics))
}

async fn scrape(port: u16) -> Option<Bytes> {
    let reply = relay(port, Request::get("/metrics").body(Body::empty()).ok()?).await;
    reply.status().is_success().then_some(())?;
    to_bytes(reply.into_body(), SCRAPE_BYTES).await.ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn many_requests_share_one_question() {
        let recent = Recent::new(Duration::from_secs(3600));
        let answers = futures::future::join_all((0..50).map(|number| recent.get(async move { number }))).await;
        assert_eq!(answers, [Some(0); 50]);
    }
}
