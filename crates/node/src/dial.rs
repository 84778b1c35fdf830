//! Ways to open a connection to one port of a node.

use std::{net::SocketAddr, time::Duration};

use async_trait::async_trait;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpStream,
};

use crate::{NodeError, Target};

/// A connection's bytes, in both directions.
pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

/// Reaches one port of any node.
#[async_trait]
pub trait Dial: Send + Sync {
    /// Opens a connection. [`NodeError::NotSent`] means that nothing listens there.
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

#[async_trait]
impl Dial for Tcp {
    async fn dial(&self, node: &Target) -> Result<Box<dyn Stream>, NodeError> {
        let connect = TcpStream::connect(SocketAddr::new(node.address, self.0));
        let outcome = tokio::time::timeout(Duration::from_secs(2), connect).await;
        let stream = outcome.unwrap_or_else(|_| Err(std::io::ErrorKind::TimedOut.into()));
        let stream = stream.and_then(|stream| stream.set_nodelay(true).map(|()| stream));
        Ok(Box::new(stream.map_err(|error| NodeError::not_sent(node.address, format!("port {}: {error}", self.0)))?))
    }
}
