//! Node calls, which run detached from the pass that starts them. Their results are hints, and may be lost.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, OnceLock, PoisonError},
};

use ringwright_node::{Credentials, NodeClient, NodeError, Operation, Roles, Scope, Target};
use ringwright_planner::{HostId, Ledger, SYSTEM_AUTH, observation::CallState, step::Call};
use tokio::{sync::Notify, task::AbortHandle};

/// A call in this process. Dropping it stops the listening, not the node's work.
struct Started {
    result: Arc<OnceLock<Result<(), String>>>,
    task: AbortHandle,
}

impl Drop for Started {
    fn drop(&mut self) {
        self.task.abort();
    }
}

#[derive(Default)]
pub(crate) struct Calls {
    started: Mutex<BTreeMap<u64, Started>>,
    ended: Arc<Notify>,
}

impl Calls {
    pub fn start(&self, serial: u64, call: impl Future<Output = Result<(), NodeError>> + Send + 'static) {
        let result = Arc::new(OnceLock::new());
        let (cell, ended) = (Arc::clone(&result), Arc::clone(&self.ended));
        let task = tokio::spawn(async move {
            let outcome = call.await.map_err(|error| error.to_string());
            cell.get_or_init(|| outcome);
            ended.notify_one();
        });
        self.started
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .insert(serial, Started { result, task: task.abort_handle() });
    }

    pub fn states(&self) -> BTreeMap<u64, CallState> {
        let state = |call: &Started| match (call.task.is_finished(), call.result.get()) {
            (_, Some(Ok(()))) => CallState::Succeeded,
            (_, Some(Err(error))) => CallState::Failed(error.clone()),
            (true, None) => CallState::Failed("the call was cut short".to_owned()),
            (false, None) => CallState::Running,
        };
        self.started
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .iter()
            .map(|(serial, call)| (*serial, state(call)))
            .collect()
    }

    /// Forgets the calls that `ledger`, which has just been stored, no longer asks about.
    pub fn prune(&self, ledger: &Ledger) {
        let wanted = |serial: &u64| ledger.attempts.iter().any(|attempt| attempt.call == *serial);
        self.started.lock().unwrap_or_else(PoisonError::into_inner).retain(|serial, _| wanted(serial));
    }

    pub async fn ended(&self) {
        self.ended.notified().await;
    }
}

/// Everything that one call needs.
pub(crate) struct Errand {
    pub nodes: Arc<dyn NodeClient>,
    pub roles: Arc<dyn Roles>,
    pub target: Target,
    pub host: HostId,
    pub superuser: Result<Credentials, NodeError>,
}

impl Errand {
    pub async fn run(self, call: Call) -> Result<(), NodeError> {
        let address = self.target.address;
        match call {
            Call::Decommission { force } => self.command(Operation::Decommission { force }).await,
            Call::RepairAuth => {
                self.command(Operation::Repair { scope: Scope::new(SYSTEM_AUTH), primary: false }).await
            }
            Call::Cleanup(keyspaces) => {
                for keyspace in keyspaces {
                    self.command(Operation::Cleanup(Scope::new(keyspace))).await?;
                }
                Ok(())
            }
            Call::SecureLogins => {
                let superuser = self.login().await?;
                self.nodes.provide_default_role(&self.target).await?;
                self.roles.secure(address, &superuser).await
            }
            Call::ReplicateAuth { from, members, to } => {
                let superuser = self.login().await?;
                let (keyspaces, ring) =
                    futures::try_join!(self.nodes.keyspaces(&self.target), self.nodes.ring(&self.target))?;
                if keyspaces.get(SYSTEM_AUTH) != Some(&from)
                    || ring.peers.iter().filter(|peer| peer.owner).count() != members
                {
                    return Err(NodeError::NotSent {
                        node: address,
                        detail: "the ring has changed since this was decided".into(),
                    });
                }
                self.roles.replicate(address, &superuser, SYSTEM_AUTH, &to).await
            }
            _ => Err(NodeError::Unsupported { backend: "engine's", operation: "make this call" }),
        }
    }

    async fn command(&self, operation: Operation) -> Result<(), NodeError> {
        self.nodes.confirm(&self.target, self.host).await?;
        self.nodes.run(&self.target, &operation).await
    }

    async fn login(&self) -> Result<Credentials, NodeError> {
        self.nodes.confirm(&self.target, self.host).await?;
        self.superuser.clone()
    }
}

#[cfg(test)]
mod tests {
    use ringwright_node::{MockNodeClient, MockRoles};

    use super::*;

    fn errand(nodes: MockNodeClient) -> Errand {
        Errand {
            nodes: Arc::new(nodes),
            roles: Arc::new(MockRoles::new()),
            target: Target::new([127, 0, 0, 1].into()),
            host: HostId::from_u128(1),
            superuser: Ok(Credentials::new("u", "p")),
        }
    }

    fn refusal(node: &Target) -> NodeError {
        NodeError::Refused { node: node.address, detail: "no".into() }
    }

    #[tokio::test]
    async fn no_command_reaches_a_node_that_is_another_host() {
        for call in
            [Call::Decommission { force: true }, Call::Cleanup(vec!["k".into()]), Call::RepairAuth, Call::SecureLogins]
        {
            let mut nodes = MockNodeClient::new();
            nodes.expect_confirm().once().returning(|node, _| Err(refusal(node)));
            nodes.expect_run().never();
            assert!(errand(nodes).run(call).await.is_err());
        }
    }

    #[tokio::test]
    async fn a_cleanup_fails_if_any_keyspace_does() {
        let mut nodes = MockNodeClient::new();
        nodes.expect_confirm().times(2).returning(|_, _| Ok(()));
        nodes.expect_run().times(2).returning(|node, operation| match operation {
            Operation::Cleanup(scope) if &*scope.keyspace == "a" => Ok(()),
            _ => Err(refusal(node)),
        });
        assert!(errand(nodes).run(Call::Cleanup(vec!["a".into(), "b".into(), "c".into()])).await.is_err());
    }
}
