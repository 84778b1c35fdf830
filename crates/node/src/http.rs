//! HTTP with a deadline and a size limit on every call.

use std::{error::Error, net::SocketAddr, time::Duration};

use async_trait::async_trait;

use crate::{NodeError, Target};

/// The deadline of a call that only reads.
pub(crate) const READ_DEADLINE: Duration = Duration::from_secs(5);
/// The gossip state of 1,000 nodes is about 1 MiB.
const MAX_REPLY_BYTES: usize = 16 << 20;

const WRONG_CREDENTIALS: &str = "wrong management credentials (a node keeps those that it started with)";

/// Carries a request to a node's port.
#[async_trait]
pub trait Transport: Send + Sync {
    /// Sends `body` as a POST or, without one, a GET. Returns the body of a successful reply.
    async fn send(
        &self,
        node: &Target,
        port: u16,
        path: &str,
        body: Option<Vec<u8>>,
        deadline: Duration,
    ) -> Result<Vec<u8>, NodeError>;
}

/// Plain HTTP, straight to the node's address.
#[derive(Clone, Debug)]
pub struct Http(reqwest::Client);

impl Http {
    /// A client with its own connection pool.
    ///
    /// # Errors
    /// If the HTTP library cannot start.
    pub fn new() -> Result<Self, NodeError> {
        let builder = reqwest::Client::builder()
            .no_proxy()
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(Duration::from_secs(2))
            // The JDK's server drops a connection that has been idle for 30 s.
            .pool_idle_timeout(Duration::from_secs(25))
            // A decommission is silent for hours, and only this notices that its node has died.
            .tcp_keepalive(Duration::from_secs(10))
            .tcp_keepalive_interval(Duration::from_secs(5));
        builder.build().map(Self).map_err(|error| NodeError::Setup(error.to_string()))
    }
}

fn classify(node: &Target, error: &reqwest::Error) -> NodeError {
    let causes = std::iter::successors(Some(error as &dyn Error), |&error| error.source());
    let detail = if error.is_timeout() {
        "timed out".to_owned()
    } else {
        causes.last().map(ToString::to_string).unwrap_or_default()
    };
    if error.is_connect() {
        NodeError::NotSent { node: node.address, detail }
    } else {
        NodeError::unknown(node.address, detail)
    }
}

#[async_trait]
impl Transport for Http {
    async fn send(
        &self,
        node: &Target,
        port: u16,
        path: &str,
        body: Option<Vec<u8>>,
        deadline: Duration,
    ) -> Result<Vec<u8>, NodeError> {
        let url = format!("http://{}{path}", SocketAddr::new(node.address, port));
        let mut request = match body {
            Some(body) => self.0.post(url).header(reqwest::header::CONTENT_TYPE, "application/json").body(body),
            None => self.0.get(url),
        };
        if let Some(credentials) = &node.credentials {
            request = request.basic_auth(credentials.username(), Some(credentials.expose_password()));
        }
        let mut reply = request.timeout(deadline).send().await.map_err(|error| classify(node, &error))?;
        let mut bytes = Vec::new();
        while let Some(chunk) = reply.chunk().await.map_err(|error| classify(node, &error))? {
            if bytes.len() + chunk.len() > MAX_REPLY_BYTES {
                return Err(NodeError::unknown(
                    node.address,
                    format!("its reply is over {} MiB", MAX_REPLY_BYTES >> 20),
                ));
            }
            bytes.extend_from_slice(&chunk);
        }
        match reply.status() {
            status if status.is_success() => Ok(bytes),
            reqwest::StatusCode::UNAUTHORIZED => Err(NodeError::refused(node.address, WRONG_CREDENTIALS)),
            status => {
                let text: String = String::from_utf8_lossy(&bytes).chars().take(200).collect();
                Err(NodeError::refused(node.address, format!("HTTP {status} {text}")))
            }
        }
    }
}
