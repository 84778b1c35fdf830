//! HTTP over connections that a [`Dial`] opens, with or without mutual TLS.

use std::{net::SocketAddr, pin::pin, sync::Arc};

use async_trait::async_trait;
use http::{StatusCode, header};
use http_body_util::{BodyExt, Full, Limited};
use hyper::{body::Bytes, client::conn::http1};
use hyper_util::rt::TokioIo;
use ringwright_pod::{CLOSED_HEADER, PORT};

use crate::{Dial, NodeError, Request, Response, Stream, Target, Transport, pool::Pool};

/// A transport to the one port that its [`Dial`] reaches. It sends no password.
pub struct Dialled {
    dial: Box<dyn Dial>,
    needs_tls: bool,
    pool: Pool,
}

impl Dialled {
    /// Plain HTTP.
    pub fn plain(dial: impl Dial + 'static) -> Self {
        Self { dial: Box::new(dial), needs_tls: false, pool: Pool::new() }
    }

    /// HTTPS with [`Target::management_tls`]. Nothing is sent to a target that has none.
    pub fn mutual_tls(dial: impl Dial + 'static) -> Self {
        Self { needs_tls: true, ..Self::plain(dial) }
    }

    async fn exchange(&self, node: &Target, request: Request<'_>) -> Result<Response, NodeError> {
        let tls = node.management_tls.as_ref().filter(|_| self.needs_tls);
        if self.needs_tls && tls.is_none() {
            return Err(NodeError::no_certificate(node.address));
        }
        let can_repeat = request.method == "GET";
        let mut kept = self.pool.take(node.address, tls, can_repeat);
        loop {
            let was_kept = kept.is_some();
            let mut stream = match (kept.take(), tls) {
                (Some(stream), _) => stream,
                (None, Some(tls)) => Box::pin(tls.secure(node.address, self.dial.dial(node).await?)).await?,
                (None, None) => self.dial.dial(node).await?,
            };
            match converse(&mut stream, node, &request).await {
                // The address may have gone to another pod, with no word from the first.
                Err(_) if was_kept && can_repeat => {}
                Err(error) => return Err(error),
                Ok(reply) => {
                    if reply.headers().get(header::CONNECTION).is_none_or(|value| value != "close") {
                        self.pool.put(node.address, tls, stream);
                    }
                    return answer(node, reply);
                }
            }
        }
    }
}

/// HTTP only borrows the stream, since its buffers would be most of what an idle connection holds.
async fn converse(
    stream: &mut Box<dyn Stream>,
    node: &Target,
    request: &Request<'_>,
) -> Result<http::Response<Bytes>, NodeError> {
    let not_sent = |error: &dyn std::error::Error| NodeError::not_sent(node.address, error.to_string());
    let unknown = |error: &(dyn std::error::Error + 'static)| {
        let cause = std::iter::successors(Some(error), |&error| error.source()).last();
        NodeError::unknown(node.address, cause.unwrap_or(error).to_string())
    };
    let message = http::Request::builder()
        .method(request.method)
        .uri(request.path)
        .header(header::HOST, SocketAddr::new(node.address, request.port).to_string())
        .header(header::CONTENT_TYPE, "application/json")
        .body(Full::<Bytes>::from(request.body.clone()))
        .map_err(|error| not_sent(&error))?;
    let (mut sender, driver) = http1::handshake(TokioIo::new(stream)).await.map_err(|error| not_sent(&error))?;
    let mut reply = pin!(async {
        let (head, body) = sender.send_request(message).await.map_err(|error| unknown(&error))?.into_parts();
        let body = Limited::new(body, Response::MAX_BYTES).collect().await.map_err(|error| unknown(&*error))?;
        Ok(http::Response::from_parts(head, body.to_bytes()))
    });
    tokio::select! {
        biased;
        reply = &mut reply => reply,
        // It hands on its error, or the last of the reply, as it ends.
        _ = driver => reply.await,
    }
}

fn answer(node: &Target, reply: http::Response<Bytes>) -> Result<Response, NodeError> {
    let (head, body) = reply.into_parts();
    let reply = Response::new(head.status.as_u16(), body.into());
    match (head.headers.contains_key(CLOSED_HEADER), head.status) {
        (false, _) => Ok(reply),
        (true, StatusCode::SERVICE_UNAVAILABLE) => Err(NodeError::not_sent(node.address, reply.excerpt())),
        (true, _) => Err(NodeError::unknown(node.address, reply.excerpt())),
    }
}

#[async_trait]
impl Transport for Dialled {
    async fn send(&self, node: &Target, request: Request<'_>) -> Result<Response, NodeError> {
        let outcome = tokio::time::timeout(request.deadline, self.exchange(node, request)).await;
        outcome.unwrap_or_else(|_| Err(NodeError::unknown(node.address, "timed out")))
    }
}

/// The way through the pods' doors. Its clones share their connections.
#[derive(Clone)]
pub struct Doors(Arc<Dialled>);

impl Doors {
    /// `dial` gives a way to reach each port of a pod.
    pub fn new<D: Dial + 'static>(dial: impl Fn(u16) -> D) -> Self {
        Self(Arc::new(Dialled::mutual_tls(dial(PORT))))
    }

    /// A transport that uses `otherwise` for a node that has no [door](Target::door).
    pub fn or<T: Transport>(&self, otherwise: T) -> impl Transport + use<T> {
        DoorOr(self.clone(), otherwise)
    }

    pub(crate) async fn send(&self, node: &Target, request: Request<'_>) -> Result<Response, NodeError> {
        self.0.send(node, request).await
    }
}

struct DoorOr<T>(Doors, T);

#[async_trait]
impl<T: Transport> Transport for DoorOr<T> {
    async fn send(&self, node: &Target, request: Request<'_>) -> Result<Response, NodeError> {
        if node.door { self.0.send(node, request).await } else { self.1.send(node, request).await }
    }
}
