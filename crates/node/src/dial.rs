//! Ways to open a connection to one port of a node.

use std::{net::SocketAddr, time::Duration};

use async_trait::async_trait;
use ringwright_pod::{CQL_PORT, CQL_PROTOCOL, PORT};
use socket2::{SockRef, TcpKeepalive};
use tokio::net::TcpStream;

use crate::{NodeError, Stream, Target};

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
        // A decommission is silent for hours, and only this notices that its node has died.
        let probes = TcpKeepalive::new().with_time(Duration::from_secs(10)).with_interval(Duration::from_secs(5));
        let stream = stream.and_then(|stream| {
            stream.set_nodelay(true).and(SockRef::from(&stream).set_tcp_keepalive(&probes)).map(|()| stream)
        });
        Ok(Box::new(stream.map_err(|error| NodeError::not_sent(node.address, format!("port {}: {error}", self.0)))?))
    }
}

/// Reaches the CQL port through the pod's door, where it has one.
#[derive(Clone, Copy, Debug)]
pub struct CqlPort<D> {
    door: D,
    direct: D,
}

impl<D: Dial> CqlPort<D> {
    /// `dial` gives a way to reach each port of a pod.
    pub fn new(dial: impl Fn(u16) -> D) -> Self {
        Self { door: dial(PORT), direct: dial(CQL_PORT) }
    }
}

#[async_trait]
impl<D: Dial> Dial for CqlPort<D> {
    async fn dial(&self, node: &Target) -> Result<Box<dyn Stream>, NodeError> {
        if !node.door {
            return self.direct.dial(node).await;
        }
        let tls = node.management_tls.as_ref().ok_or_else(|| NodeError::no_certificate(node.address))?;
        tls.secure_for(node.address, self.door.dial(node).await?, vec![CQL_PROTOCOL.to_vec()]).await
    }
}
