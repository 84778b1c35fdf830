//! HTTP on one connection, within the limits.

use std::time::Duration;

use axum::{
    Router,
    body::{Body, to_bytes},
    extract::{Request, State},
    http::StatusCode,
    middleware::{Next, from_fn_with_state},
    response::{IntoResponse, Response},
};
use hyper::{body::Body as _, server::conn::http1};
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    time::timeout,
};

const HEAD_BYTES: usize = 16 << 10;
const BODY_DEADLINE: Duration = Duration::from_secs(10);

pub(crate) async fn converse(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    routes: Router,
    patience: Duration,
    keep_alive: bool,
) {
    let mut builder = http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(patience).max_buf_size(HEAD_BYTES).keep_alive(keep_alive);
    // A client that breaks off or breaks a limit is no concern of ours.
    let _ = builder.serve_connection(TokioIo::new(stream), TowerToHyperService::new(routes)).await;
}

/// `routes`, which then see only whole requests with a body of at most `bytes`.
pub(crate) fn limited(routes: Router, bytes: usize) -> Router {
    routes.layer(from_fn_with_state(bytes, read_body))
}

async fn read_body(State(limit): State<usize>, request: Request, next: Next) -> Response {
    let too_large = || (StatusCode::PAYLOAD_TOO_LARGE, format!("a body may have {limit} bytes\n")).into_response();
    let (head, body) = request.into_parts();
    if body.size_hint().lower() > limit as u64 {
        return too_large();
    }
    match timeout(BODY_DEADLINE, to_bytes(body, limit)).await {
        Ok(Ok(bytes)) => next.run(Request::from_parts(head, Body::from(bytes))).await,
        Ok(Err(_)) => too_large(),
        Err(_) => StatusCode::REQUEST_TIMEOUT.into_response(),
    }
}
