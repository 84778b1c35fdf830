//! HTTP over connections that a [`Dial`] opens, with or without mutual TLS.

use std::{
    collections::BTreeMap,
    net::{IpAddr, SocketAddr},
    sync::{Arc, Mutex, PoisonError},
    time::{Duration, Instant},
};

use async_trait::async_trait;
use http_body_util::{BodyExt, Full, Limited};
use hyper::{body::Bytes, client::conn::http1};
use hyper_util::rt::TokioIo;
use ringwright_pod::{CLOSED_HEADER, PORT};

use crate::{Dial, NodeError, Request, Response, Target, Tls, Transport};

/// A handshake with a JVM is dear.
const LONGEST_IDLE: Duration = Duration::from_secs(25);
/// One with a door is not, and an open connection holds tens of kilobytes.
const DOOR_IDLE: Duration = Duration::from_millis(500);

struct Connection {
    sender: http1::SendRequest<Full<Bytes>>,
    tls: Option<Tls>,
    used: Instant,
}

/// A transport to the one port that its [`Dial`] reaches. It sends no password.
pub struct Dialled {
    dial: Box<dyn Dial>,
    needs_tls: bool,
    longest_idle: Duration,
    /// A connection in use is taken out, so that a dropped call takes it along.
    idle: Mutex<BTreeMap<IpAddr, Connection>>,
}

impl Dialled {
    /// Plain HTTP.
    pub fn plain(dial: impl Dial + 'static) -> Self {
        Self { dial: Box::new(dial), needs_tls: false, longest_idle: LONGEST_IDLE, idle: Mutex::default() }
    }

    /// HTTPS with [`Target::management_tls`]. Nothing is sent to a target that has none.
    pub fn mutual_tls(dial: impl Dial + 'static) -> Self {
        Self { needs_tls: true, ..Self::plain(dial) }
    }

    async fn connect(&self, node: &Target) -> Result<Connection, NodeError> {
        let tls = node.management_tls.as_ref().filter(|_| self.needs_tls);
        if self.needs_tls && tls.is_none() {
            return Err(NodeError::no_certificate(node.address));
        }
        let kept = self.idle.lock().unwrap_or_else(PoisonError::into_inner).remove(&node.address);
        // Addresses are reused, and one cluster must not get the connection of another.
        let fits = |kept: &Connection| {
            kept.used.elapsed() < self.longest_idle && kept.tls.as_ref().zip(tls).is_none_or(|(a, b)| a.is_same(b))
        };
        if let Some(mut kept) = kept.filter(fits)
            && kept.sender.ready().await.is_ok()
        {
            return Ok(kept);
        }
        let stream = self.dial.dial(node).await?;
        let stream = match tls {
            Some(tls) => tls.secure(node.address, stream).await?,
            None => stream,
        };
        let handshake = http1::handshake(TokioIo::new(stream)).await;
        let (sender, driver) = handshake.map_err(|error| NodeError::not_sent(node.address, error.to_string()))?;
        // It ends when the sender is dropped.
        tokio::spawn(driver);
        Ok(Connection { sender, tls: tls.cloned(), used: Instant::now() })
    }

    async fn exchange(&self, node: &Target, request: Request<'_>) -> Result<Response, NodeError> {
        let message = http::Request::builder()
            .method(request.method)
            .uri(request.path)
            .header(http::header::HOST, SocketAddr::new(node.address, request.port).to_string())
            .header(http::header::CONTENT_TYPE, "application/json")
            .body(request.body.into())
            .map_err(|error| NodeError::not_sent(node.address, error.to_string()))?;
        let unknown = |error: &(dyn std::error::Error + 'static)| {
            let cause = std::iter::successors(Some(error), |&error| error.source()).last();
            NodeError::unknown(node.address, cause.unwrap_or(error).to_string())
        };
        let mut connection = self.connect(node).await?;
        let (head, body) = connection.sender.send_request(message).await.map_err(|error| unknown(&error))?.into_parts();
        let body = Limited::new(body, Response::MAX_BYTES).collect().await.map_err(|error| unknown(&*error))?;

        connection.used = Instant::now();
        let mut idle = self.idle.lock().unwrap_or_else(PoisonError::into_inner);
        idle.retain(|_, other| other.used.elapsed() < self.longest_idle);
        idle.insert(node.address, connection);
        let reply = Response::new(head.status.as_u16(), body.to_bytes().to_vec());
        match (head.headers.contains_key(CLOSED_HEADER), head.status) {
            (false, _) => Ok(reply),
            (true, http::StatusCode::SERVICE_UNAVAILABLE) => Err(NodeError::not_sent(node.address, reply.excerpt())),
            (true, _) => Err(NodeError::unknown(node.address, reply.excerpt())),
        }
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
        Self(Arc::new(Dialled { longest_idle: DOOR_IDLE, ..Dialled::mutual_tls(dial(PORT)) }))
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
