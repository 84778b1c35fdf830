//! Reads a launcher's `/state`.

use async_trait::async_trait;
use ringwright_planner::launch::{LauncherState, PORT};

use crate::{
    Launchers, NodeError, Target, Transport,
    http::{READ_DEADLINE, Request, decode},
};

/// Reads launchers over HTTP.
#[doc(hidden)]
pub struct LauncherClient(Box<dyn Transport>);

impl LauncherClient {
    /// A client that sends through `transport`.
    pub fn new(transport: impl Transport + 'static) -> Self {
        Self(Box::new(transport))
    }
}

#[async_trait]
impl Launchers for LauncherClient {
    async fn state(&self, node: &Target) -> Result<LauncherState, NodeError> {
        let reply = self.0.send(node, Request::new("GET", PORT, "/state", READ_DEADLINE)).await?;
        decode(node, "launcher's state", &reply.accepted(node)?)
    }
}
