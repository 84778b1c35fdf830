//! CQL, to one node at a time: for roles, and for what a backend cannot do by itself.
//!
//! This speaks the little of the native protocol that it needs. A driver would discover the whole ring for each node,
//! accept replies of any size, and log in again by itself to whichever pod has an address next.

mod gaps;
mod heartbeats;
mod ring;
pub(crate) mod roles;
mod sessions;
mod wire;

use std::{net::SocketAddr, time::Duration};

use async_trait::async_trait;
pub use gaps::WithCql;
use ringwright_planner::launch::CQL_PORT;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpStream,
};

use crate::{Credentials, NodeError, Target};

const DEFAULT_ROLE: &str = "cassandra";

fn default_login() -> Credentials {
    Credentials::new(DEFAULT_ROLE, DEFAULT_ROLE)
}

/// These statements take no bound values, so text goes in as a literal.
fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

fn identifier(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// A connection's bytes, in both directions.
pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

/// Reaches a node's CQL port.
#[async_trait]
pub trait Dial: Send + Sync {
    /// Opens a connection. [`NodeError::NotSent`] means that the node does not accept clients.
    async fn dial(&self, node: &Target) -> Result<Box<dyn Stream>, NodeError>;
}

/// Plain TCP, straight to the node's address.
#[derive(Clone, Copy, Debug)]
pub struct Tcp(u16);

impl Tcp {
    /// Dials this port.
    pub fn new(port: u16) -> Self {
        Self(port)
    }
}

/// Dials Cassandra's default port.
impl Default for Tcp {
    fn default() -> Self {
        Self(CQL_PORT)
    }
}

#[async_trait]
impl Dial for Tcp {
    async fn dial(&self, node: &Target) -> Result<Box<dyn Stream>, NodeError> {
        let connect = TcpStream::connect(SocketAddr::new(node.address, self.0));
        let outcome = tokio::time::timeout(Duration::from_secs(2), connect).await;
        let stream = outcome.unwrap_or_else(|_| Err(std::io::ErrorKind::TimedOut.into()));
        let stream = stream.and_then(|stream| stream.set_nodelay(true).map(|()| stream));
        Ok(Box::new(stream.map_err(|error| NodeError::not_sent(node.address, format!("CQL: {error}")))?))
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn quotes_in_a_name_or_password_stay_data() {
        assert_eq!(super::literal("x' AND LOGIN = 'y"), "'x'' AND LOGIN = ''y'");
        assert_eq!(super::identifier("a\".\"b"), "\"a\"\".\"\"b\"");
    }
}
