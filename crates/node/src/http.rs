//! HTTP with a deadline and a size limit on every call.

use std::time::Duration;

use async_trait::async_trait;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::{Serialize, de::DeserializeOwned};

use crate::{Credentials, NodeError, Target};

/// The deadline of a call that only reads.
pub(crate) const READ_DEADLINE: Duration = Duration::from_secs(5);

const WRONG_CREDENTIALS: &str = "wrong management credentials (a node keeps those that it started with)";

/// One request to a node's port.
#[derive(Debug)]
#[non_exhaustive]
pub struct Request<'a> {
    /// `GET`, `POST`, `PUT` or `DELETE`.
    pub method: &'static str,
    /// The port.
    pub port: u16,
    /// The path and query. They hold no secret.
    pub path: &'a str,
    /// JSON, or nothing.
    pub body: Vec<u8>,
    /// For basic authentication. Only a backend that checks them is given them.
    pub credentials: Option<&'a Credentials>,
    /// How long the whole exchange may take.
    pub deadline: Duration,
}

impl<'a> Request<'a> {
    pub(crate) fn new(method: &'static str, port: u16, path: &'a str, deadline: Duration) -> Self {
        Self { method, port, path, body: Vec::new(), credentials: None, deadline }
    }

    pub(crate) fn with_json(self, body: &impl Serialize) -> Self {
        // Only a map with keys that are not text can fail, and we send none.
        Self { body: serde_json::to_vec(body).unwrap_or_default(), ..self }
    }
}

/// A node's answer, successful or not.
#[derive(Debug)]
pub struct Response {
    pub(crate) status: u16,
    pub(crate) body: Vec<u8>,
}

impl Response {
    /// The largest body that a transport should accept. The gossip state of 1,000 nodes is about 1 MiB.
    pub const MAX_BYTES: usize = 16 << 20;

    /// Pairs an HTTP status with its body.
    pub fn new(status: u16, body: Vec<u8>) -> Self {
        Self { status, body }
    }

    /// The start of the body, for a message.
    pub(crate) fn excerpt(&self) -> String {
        String::from_utf8_lossy(&self.body).trim().chars().take(300).collect()
    }

    /// The body of a success.
    pub(crate) fn accepted(self, node: &Target) -> Result<Vec<u8>, NodeError> {
        match self.status {
            200..300 => Ok(self.body),
            401 => Err(NodeError::refused(node.address, WRONG_CREDENTIALS)),
            status => Err(NodeError::refused(node.address, format!("HTTP {status} {}", self.excerpt()))),
        }
    }
}

/// Reads a reply as JSON. `what` names it in the error.
pub(crate) fn decode<T: DeserializeOwned>(node: &Target, what: &str, body: &[u8]) -> Result<T, NodeError> {
    serde_json::from_slice(body).map_err(|error| {
        // The error may quote a value of any length.
        let cause: String = error.to_string().chars().take(200).collect();
        NodeError::unknown(node.address, format!("its {what} cannot be read: {cause}"))
    })
}

/// Makes `text` one value of a query, or one segment of a path.
pub(crate) fn encode(text: &str) -> String {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');
    utf8_percent_encode(text, RESERVED).to_string()
}

/// Carries a request to a node's port.
#[async_trait]
pub trait Transport: Send + Sync {
    /// Returns whatever the node answers. An error means that there was no answer.
    async fn send(&self, node: &Target, request: Request<'_>) -> Result<Response, NodeError>;
}
