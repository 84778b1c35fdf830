//! The transport that reaches a node at its own address.

use std::{error::Error, net::SocketAddr, time::Duration};

use async_trait::async_trait;

use crate::{Doors, NodeError, Request, Response, Target, Tcp, Transport};

/// HTTP straight to the node's address: through its [door](Target::door) if it has one, and otherwise plain.
#[derive(Clone)]
pub struct Http(reqwest::Client, Doors);

impl std::fmt::Debug for Http {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Http").finish_non_exhaustive()
    }
}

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
            // An open connection holds tens of kilobytes, so only clusters in which something moves keep theirs.
            .pool_idle_timeout(Duration::from_millis(500))
            // A decommission is silent for hours, and only this notices that its node has died.
            .tcp_keepalive(Duration::from_secs(10))
            .tcp_keepalive_interval(Duration::from_secs(5));
        let plain = builder.build().map_err(|error| NodeError::Setup(error.to_string()))?;
        Ok(Self(plain, Doors::new(Tcp::new)))
    }

    /// Its way through the doors, for other transports to share.
    pub fn doors(&self) -> &Doors {
        &self.1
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
    async fn send(&self, node: &Target, request: Request<'_>) -> Result<Response, NodeError> {
        if node.door {
            return self.1.send(node, request).await;
        }
        let url = format!("http://{}{}", SocketAddr::new(node.address, request.port), request.path);
        let method = request.method.parse().map_err(|_| NodeError::not_sent(node.address, "no such HTTP method"))?;
        let mut builder = self.0.request(method, url).timeout(request.deadline);
        if request.method != "GET" {
            builder = builder.header(reqwest::header::CONTENT_TYPE, "application/json").body(request.body);
        }
        if let Some(credentials) = request.credentials {
            builder = builder.basic_auth(credentials.username(), Some(credentials.expose_password()));
        }
        let mut reply = builder.send().await.map_err(|error| classify(node, &error))?;
        let mut body = Vec::new();
        while let Some(chunk) = reply.chunk().await.map_err(|error| classify(node, &error))? {
            if body.len() + chunk.len() > Response::MAX_BYTES {
                let limit = Response::MAX_BYTES >> 20;
                return Err(NodeError::unknown(node.address, format!("its reply is over {limit} MiB")));
            }
            body.extend_from_slice(&chunk);
        }
        Ok(Response::new(reply.status().as_u16(), body))
    }
}
