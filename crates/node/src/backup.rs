//! Gives orders to a pod's `backup` container.

use std::time::Duration;

use ringwright_pod::{
    PORT,
    backup::{Answer, Order, PATH, Progress, Reply},
};
use tokio::time::Instant;

use crate::{
    NodeError, Target, Transport,
    http::{Request, decode},
};

const DEADLINE: Duration = Duration::from_secs(30);
/// The kubelet has started a container again by then, and the job goes on where it stood.
const RESTART: Duration = Duration::from_secs(60);

/// A client for the containers that reach the store.
pub struct BackupClient(Box<dyn Transport>);

impl BackupClient {
    /// A client that sends through `transport`.
    pub fn new(transport: impl Transport + 'static) -> Self {
        Self(Box::new(transport))
    }

    /// Waits until the job has ended, and passes its progress on. Dropping this does not stop the job.
    ///
    /// # Errors
    /// If the job fails, or the container stays out of reach.
    pub async fn run(&self, node: &Target, order: &Order, tell: impl Fn(Progress)) -> Result<Answer, NodeError> {
        let mut heard = Instant::now();
        loop {
            let reply = match self.0.send(node, Request::new("POST", PORT, PATH, DEADLINE).with_json(order)).await {
                Err(_) if heard.elapsed() < RESTART => {
                    tokio::time::sleep(Duration::from_secs(1)).await;
                    continue;
                }
                reply => reply?.accepted(node)?,
            };
            let Reply { progress, outcome } = decode(node, "backup container's answer", &reply)?;
            heard = Instant::now();
            tell(progress);
            if let Some(outcome) = outcome {
                return outcome.map_err(|error| NodeError::refused(node.address, error));
            }
        }
    }
}
