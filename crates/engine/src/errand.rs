//! Turns one of the planner's calls into commands to a node.

use std::sync::{Arc, PoisonError};

use futures::StreamExt;
use k8s_openapi::api::core::v1::Secret;
use ringwright_node::{CqlAdmin, Job, NodeClient, NodeError, Operation, Scope, Target, cql::is_wrong_login};
use ringwright_planner::{
    HostId, Name, SYSTEM_AUTH,
    observation::{Peer, PeerState},
    step::Call,
};

use crate::{ask::CONCURRENT_CALLS, calls::JobName, objects::Kube};

/// Everything that one call needs.
pub(crate) struct Errand {
    pub nodes: Arc<dyn NodeClient>,
    pub admin: Arc<dyn CqlAdmin>,
    pub target: Target,
    pub host: HostId,
    /// Whether the nodes ask for a password, and we have none.
    pub lacks_login: bool,
    /// The nodes that may have cached a login.
    pub caches: Vec<(Arc<dyn NodeClient>, Target)>,
    /// Whether the spec lets a password travel without TLS.
    pub may_send_plain: bool,
    /// What the history of logins becomes once the newest is in force.
    pub history: Option<(Kube, Secret)>,
    pub job: JobName,
}

fn repair(scope: Scope) -> Operation {
    Operation::Repair { scope, primary: false }
}

impl Errand {
    pub async fn run(self, call: Call) -> Result<(), NodeError> {
        let address = self.target.address;
        match call {
            Call::Decommission { force } => {
                self.nodes.confirm(&self.target, self.host).await?;
                // Sent late, this could start while a dead member is being replaced.
                let is_unwell = |peer: &Peer| peer.state == PeerState::Joining || (peer.owner && !peer.alive);
                if self.nodes.ring(&self.target).await?.peers.iter().any(is_unwell) {
                    return Err(self.outdated());
                }
                self.nodes.run(&self.target, &Operation::Decommission { force }).await
            }
            Call::RepairAuth => self.each(vec![SYSTEM_AUTH.into()], repair).await,
            Call::Repair(keyspaces) => self.each(keyspaces, repair).await,
            Call::Cleanup(keyspaces) => self.each(keyspaces, Operation::Cleanup).await,
            Call::UpgradeSstables(keyspaces) => self.each(keyspaces, Operation::UpgradeSstables).await,
            Call::CheckSnapshot(tag) => {
                self.nodes.confirm(&self.target, self.host).await?;
                if self.nodes.snapshots(&self.target).await?.contains(&tag) {
                    let detail = format!("snapshot {tag} exists; clear it, or choose another name");
                    return Err(NodeError::Refused { node: address, detail });
                }
                Ok(())
            }
            Call::Run { operation: Operation::Assassinate(victim), .. } => {
                self.nodes.confirm(&self.target, self.host).await?;
                // Sent late, this could strike a node that has started at that address since.
                if self.nodes.ring(&self.target).await?.peers.iter().any(|peer| peer.address == victim) {
                    return Err(self.outdated());
                }
                self.nodes.run(&self.target, &Operation::Assassinate(victim)).await
            }
            Call::Run { operation, resume } => self.work(operation, resume).await,
            Call::SecureLogins => {
                self.prepare_login().await?;
                self.nodes.provide_default_role(&self.target).await?;
                self.secure().await?;
                let Some((kube, secret)) = &self.history else { return Ok(()) };
                let written = kube.replace(secret).await;
                written
                    .map(drop)
                    .map_err(|error| NodeError::OutcomeUnknown { node: address, detail: error.to_string() })
            }
            Call::ForgetPeers(hosts) => {
                self.prepare_login().await?;
                self.admin.forget_peers(&self.target, &hosts).await
            }
            Call::Replicate { keyspace, from, members, to, gateway } => {
                self.prepare_login().await?;
                let (keyspaces, ring) =
                    futures::try_join!(self.nodes.keyspaces(&self.target), self.nodes.ring(&self.target))?;
                if keyspaces.get(&keyspace) != Some(&from)
                    || ring.peers.iter().filter(|peer| peer.owner).count() != members
                {
                    return Err(self.outdated());
                }
                let mut target = self.target.clone();
                if let Some(gateway) = gateway {
                    (target.address, target.client_tls, target.door) = (gateway, None, false);
                    if !self.may_send_plain {
                        let detail = format!(
                            "it is someone else's, so the password would go to it in plain text; give {keyspace} the \
                             replication {to} yourself, or set spec.tls.allowPlainClients until the datacenter has joined"
                        );
                        return Err(NodeError::NotSent { node: gateway, detail });
                    }
                }
                self.admin.replicate(&target, &keyspace, &to).await
            }
            _ => Err(NodeError::Unsupported { backend: "engine's", operation: "make this call" }),
        }
    }

    /// A node can go on taking an old password, and refusing the new one, for as long as its caches last.
    async fn secure(&self) -> Result<(), NodeError> {
        self.invalidate_logins().await?;
        let outcome = self.admin.secure(&self.target).await;
        self.invalidate_logins().await?;
        if !outcome.as_ref().is_err_and(is_wrong_login) {
            return outcome;
        }
        // The password may have been set, and only its proof have met the cache.
        let mut target = self.target.clone();
        target.earlier_superusers.clear();
        self.admin.secure(&target).await?;
        self.invalidate_logins().await
    }

    async fn invalidate_logins(&self) -> Result<(), NodeError> {
        let calls: Vec<_> = self.caches.iter().map(|(nodes, node)| nodes.invalidate_logins(node)).collect();
        let outcomes: Vec<_> = futures::stream::iter(calls).buffer_unordered(CONCURRENT_CALLS).collect().await;
        outcomes.into_iter().filter(|outcome| !matches!(outcome, Err(NodeError::Unsupported { .. }))).collect()
    }

    fn outdated(&self) -> NodeError {
        NodeError::NotSent { node: self.target.address, detail: "the ring has changed since this was decided".into() }
    }

    async fn each(&self, keyspaces: Vec<Name>, operation: fn(Scope) -> Operation) -> Result<(), NodeError> {
        for keyspace in keyspaces {
            self.command(operation(Scope::new(keyspace))).await?;
        }
        Ok(())
    }

    async fn work(&self, operation: Operation, resume: Option<String>) -> Result<(), NodeError> {
        self.nodes.confirm(&self.target, self.host).await?;
        if let Some(name) = resume {
            match self.follow(Job(name)).await {
                Err(NodeError::OutcomeUnknown { .. }) => self.nodes.confirm(&self.target, self.host).await?,
                known => return known,
            }
        }
        if let Operation::Snapshot { tag, .. } = &operation {
            self.nodes.run(&self.target, &Operation::ClearSnapshot { tag: tag.clone(), keyspaces: Vec::new() }).await?;
        }
        match self.nodes.start(&self.target, &operation).await? {
            Some(job) => self.follow(job).await,
            None => Ok(()),
        }
    }

    async fn follow(&self, job: Job) -> Result<(), NodeError> {
        *self.job.lock().unwrap_or_else(PoisonError::into_inner) = Some(job.0.clone());
        self.nodes.follow(&self.target, &job).await
    }

    async fn command(&self, operation: Operation) -> Result<(), NodeError> {
        self.nodes.confirm(&self.target, self.host).await?;
        self.nodes.run(&self.target, &operation).await
    }

    async fn prepare_login(&self) -> Result<(), NodeError> {
        if self.lacks_login {
            return Err(NodeError::NotSent {
                node: self.target.address,
                detail: "the superuser's Secret is unusable".into(),
            });
        }
        self.nodes.confirm(&self.target, self.host).await
    }
}

#[cfg(test)]
mod tests {
    use ringwright_node::{MockCqlAdmin, MockNodeClient};

    use super::*;

    fn errand(nodes: MockNodeClient) -> Errand {
        Errand {
            nodes: Arc::new(nodes),
            admin: Arc::new(MockCqlAdmin::new()),
            target: Target::new([127, 0, 0, 1].into()),
            host: HostId::from_u128(1),
            lacks_login: false,
            caches: Vec::new(),
            may_send_plain: false,
            history: None,
            job: JobName::default(),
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
    async fn a_job_is_followed_again_and_run_again_only_if_the_node_has_forgotten_it() {
        for (forgotten, starts) in [(false, 0), (true, 1)] {
            let mut nodes = MockNodeClient::new();
            nodes.expect_confirm().returning(|_, _| Ok(()));
            nodes.expect_follow().once().returning(move |node, _| match forgotten {
                true => Err(NodeError::OutcomeUnknown { node: node.address, detail: "no such job".into() }),
                false => Ok(()),
            });
            nodes.expect_start().times(starts).returning(|_, _| Ok(None));
            let call = Call::Run { operation: repair(Scope::new("k")), resume: Some("7".into()) };
            assert_eq!(errand(nodes).run(call).await, Ok(()));
        }
    }

    #[tokio::test]
    async fn someone_elses_node_gets_the_password_in_plain_text_only_if_the_spec_allows_that() {
        let (replication, gateway) = (ringwright_planner::Replication::Simple(1), [127, 0, 0, 2].into());
        for may_send_plain in [false, true] {
            let (mut nodes, mut admin) = (MockNodeClient::new(), MockCqlAdmin::new());
            nodes.expect_confirm().returning(|_, _| Ok(()));
            nodes.expect_ring().returning(|_| Ok(Default::default()));
            nodes.expect_keyspaces().return_const(Ok([(SYSTEM_AUTH.into(), replication.clone())].into()));
            let sent = admin.expect_replicate().withf(move |node, _, _| node.address == gateway);
            sent.times(usize::from(may_send_plain)).return_const(Ok(()));
            let (from, to) = (replication.clone(), replication.clone());
            let call = Call::Replicate { keyspace: SYSTEM_AUTH.into(), from, members: 0, to, gateway: Some(gateway) };
            let errand = Errand { admin: Arc::new(admin), may_send_plain, ..errand(nodes) };
            assert_eq!(errand.run(call).await.is_ok(), may_send_plain);
        }
    }

    #[tokio::test]
    async fn an_address_is_assassinated_only_by_a_member_that_knows_nobody_there() {
        let (victim, other) = ([127, 0, 0, 2].into(), [127, 0, 0, 3].into());
        for (known, is_sent) in [(victim, false), (other, true)] {
            let mut nodes = MockNodeClient::new();
            nodes.expect_confirm().once().returning(|_, _| Ok(()));
            let peer = Peer::new(HostId::from_u128(2), known, PeerState::Normal, true, true);
            nodes.expect_ring().return_const(Ok([peer].into_iter().collect()));
            nodes.expect_run().times(usize::from(is_sent)).return_const(Ok(()));
            let call = Call::Run { operation: Operation::Assassinate(victim), resume: None };
            assert_eq!(errand(nodes).run(call).await.is_ok(), is_sent);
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
