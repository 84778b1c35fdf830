//! A way to a pod for whoever has only a kubeconfig.

use std::time::Duration;

use async_trait::async_trait;
use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use ringwright_node::{Dial, NodeError, Stream, Target};

const FORWARD_DEADLINE: Duration = Duration::from_secs(10);

/// Reaches one port of any pod, through the API server and the kubelet.
pub struct Forward(Api<Pod>, u16);

impl Forward {
    /// Reaches `port` of whichever of `pods` a target names.
    pub fn new(pods: Api<Pod>, port: u16) -> Self {
        Self(pods, port)
    }
}

#[async_trait]
impl Dial for Forward {
    async fn dial(&self, node: &Target) -> Result<Box<dyn Stream>, NodeError> {
        // Unlike a closed port, this says nothing about the node, and must not pass for one that is not serving.
        let failed = |cause: &dyn std::fmt::Display| {
            NodeError::Setup(format!("the nodes are reached through pods/portforward: {cause}"))
        };
        let ports = [self.1];
        let forward = self.0.portforward(node.pod.as_deref().unwrap_or_default(), &ports);
        let forward = tokio::time::timeout(FORWARD_DEADLINE, forward).await.map_err(|error| failed(&error))?;
        let stream = forward.map_err(|error| failed(&error))?.take_stream(self.1);
        Ok(Box::new(stream.ok_or_else(|| failed(&"no stream was opened"))?))
    }
}
