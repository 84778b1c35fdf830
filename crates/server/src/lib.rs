//! The HTTP server behind every port that Ringwright opens. It is shared between Ringwright's own programs, and may
//! change in any release.
//!
//! Until a connection has shown a certificate it is a stranger's, and strangers can use up neither memory nor each
//! other's place.
//!
//! | Limit | Strangers | With a certificate |
//! |---|---|---|
//! | Connections | 256; the address with the most loses its oldest | 256 |
//! | A request's head | 16 KiB, in 5 s | 16 KiB, in 30 s |
//! | A request's body | None | 1 MiB, in 10 s |
//! | A connection's life | One request, and 30 s | Until the client goes |

mod door;
mod strangers;

use std::{convert::Infallible, time::Duration};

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
    net::{TcpListener, TcpStream},
    task::JoinSet,
    time::timeout,
};

pub use self::door::{Door, Keys};
use self::{door::Admitted, strangers::Strangers};

const HEAD_BYTES: usize = 16 << 10;
const FIRST_WORD: Duration = Duration::from_secs(5);
/// A scrape of a node with many tables can take most of this.
const STRANGERS_STAY: Duration = Duration::from_secs(30);
const BODY_DEADLINE: Duration = Duration::from_secs(10);
/// The first byte of every TLS handshake, and of no HTTP request.
const TLS_HANDSHAKE: u8 = 0x16;

/// Serves `open` to anyone, in plain text, and `door` to those with a certificate. Dropping it ends every connection.
pub async fn serve(listener: TcpListener, open: Router, door: Option<Door>) -> Infallible {
    let (open, mut strangers, mut connections) = (limited(open, 0), Strangers::default(), JoinSet::new());
    loop {
        while connections.try_join_next().is_some() {}
        let Ok((stream, from)) = listener.accept().await else {
            // There may be no file descriptor left, until a connection ends.
            tokio::time::sleep(Duration::from_millis(50)).await;
            continue;
        };
        let (displaced, open, door) = (strangers.admit(from.ip()), open.clone(), door.clone());
        connections.spawn(async move {
            let admitted = tokio::select! {
                greeted = timeout(STRANGERS_STAY, greet(stream, open, door)) => greeted.ok().flatten(),
                _ = displaced => None,
            };
            if let Some(admitted) = admitted {
                admitted.serve().await;
            }
        });
        // Those that were displaced have to close before the next is taken.
        tokio::task::yield_now().await;
    }
}

/// Answers a stranger, or returns a connection that has shown its certificate.
async fn greet(stream: TcpStream, open: Router, door: Option<Door>) -> Option<Admitted> {
    stream.set_nodelay(true).ok()?;
    let mut first = [0];
    timeout(FIRST_WORD, stream.peek(&mut first)).await.ok()?.ok()?;
    if first == [TLS_HANDSHAKE] {
        return timeout(FIRST_WORD, door?.admit(stream)).await.ok()?;
    }
    converse(stream, open, FIRST_WORD, false).await;
    None
}

async fn converse(stream: impl AsyncRead + AsyncWrite + Unpin, routes: Router, patience: Duration, keep_alive: bool) {
    let mut builder = http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(patience).max_buf_size(HEAD_BYTES).keep_alive(keep_alive);
    // A client that breaks off or breaks a limit is no concern of ours.
    let _ = builder.serve_connection(TokioIo::new(stream), TowerToHyperService::new(routes)).await;
}

/// `routes`, which then see only whole requests with a body of at most `bytes`.
fn limited(routes: Router, bytes: usize) -> Router {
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
