//! Talks to launchers.

use std::collections::BTreeMap;

use async_trait::async_trait;
use ringwright_planner::HostId;
use ringwright_pod::{LauncherState, LocalSnapshot, NOTICE_PATH, Notice, PORT, SNAPSHOTS_PATH, STATE_PATH};

use crate::{
    Launchers, NodeError, Target, Transport,
    http::{READ_DEADLINE, Request, decode},
};

/// Reads launchers over HTTP.
pub struct LauncherClient(Box<dyn Transport>);

impl LauncherClient {
    /// A client that sends through `transport`.
    pub fn new(transport: impl Transport + 'static) -> Self {
        Self(Box::new(transport))
    }

    /// Tells a member's launcher of a new address, and returns its host ID if it agrees.
    ///
    /// # Errors
    /// If it does not.
    pub async fn notify(&self, node: &Target, notice: &Notice) -> Result<HostId, NodeError> {
        let request = Request::new("POST", PORT, NOTICE_PATH, READ_DEADLINE).with_json(&serde_json::json!(notice));
        decode(node, "launcher's answer", &self.0.send(node, request).await?.accepted(node)?)
    }
}

#[async_trait]
impl Launchers for LauncherClient {
    async fn state(&self, node: &Target) -> Result<LauncherState, NodeError> {
        let reply = self.0.send(node, Request::new("GET", PORT, STATE_PATH, READ_DEADLINE)).await?;
        decode(node, "launcher's state", &reply.accepted(node)?)
    }

    async fn snapshots(&self, node: &Target) -> Result<BTreeMap<String, LocalSnapshot>, NodeError> {
        let reply = self.0.send(node, Request::new("GET", PORT, SNAPSHOTS_PATH, READ_DEADLINE * 12)).await?;
        decode(node, "launcher's snapshots", &reply.accepted(node)?)
    }
}
