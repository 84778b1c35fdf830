//! Turns one of the planner's calls into commands to a node.

use std::sync::Arc;

use futures::StreamExt;
use k8s_openapi::api::core::v1::Secret;
use ringwright_node::{
    CqlAdmin, Credentials, Job, NodeClient, NodeError, Operation, Target,
    cql::{Cql, is_wrong_login},
};
use ringwright_planner::{
    HostId,
    precondition::{self, Answers, Precondition, Question},
    step::Call,
};

use super::store::StoreAccess;
use crate::{calls::CallNotes, objects::Kube, observe::nodes::CONCURRENT_CALLS};

/// Everything that one call needs.
pub(crate) struct Caller {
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
    pub job: CallNotes,
    /// For a call about a role that logs in.
    pub role_login: Option<Credentials>,
    /// For the calls of a backup or a restore.
    pub store: Option<StoreAccess>,
}

impl Caller {
    pub async fn run(self, serial: u64, call: Call, requires: Vec<Precondition>) -> Result<(), NodeError> {
        let address = self.target.address;
        self.confirm().await?;
        self.check(&requires).await?;
        match call {
            Call::Check => Ok(()),
            Call::Backup(backup) => Box::pin(self.back_up(&backup)).await,
            Call::Restore(restore) => Box::pin(self.restore(&restore, serial)).await,
            Call::Run { operation, resume } => self.work(operation, resume).await,
            Call::FollowRepair(job) => self.follow(Job(job)).await,
            // With a backend that cannot tell, nothing is gained by waiting.
            Call::AwaitRepairs => match self.nodes.await_repairs(&self.target).await {
                Err(NodeError::Unsupported { .. }) => Ok(()),
                outcome => outcome,
            },
            Call::AbortRepairs => self.nodes.abort_repairs(&self.target).await,
            Call::RunEach(operations) => {
                for (index, operation) in operations.iter().enumerate() {
                    // The last may have taken hours.
                    if index > 0 {
                        self.confirm().await?;
                    }
                    self.nodes.run(&self.target, operation).await?;
                }
                Ok(())
            }
            Call::SecureLogins
            | Call::ForgetPeers(_)
            | Call::AlterKeyspace { .. }
            | Call::CreateKeyspace { .. }
            | Call::Role(_)
                if self.lacks_login =>
            {
                Err(NodeError::Withheld { node: address, detail: "the superuser's Secret is unusable".into() })
            }
            Call::SecureLogins => {
                self.nodes.provide_default_role(&self.target).await?;
                self.secure().await?;
                let Some((kube, secret)) = &self.history else { return Ok(()) };
                let written = kube.replace(secret).await;
                written
                    .map(drop)
                    .map_err(|error| NodeError::OutcomeUnknown { node: address, detail: error.to_string() })
            }
            Call::CreateKeyspace { keyspace, replication } => {
                Cql::new().create_keyspace(&self.target, &keyspace, &replication).await
            }
            Call::Role(change) => Cql::new().change_role(&self.target, &change, self.role_login).await,
            Call::ForgetPeers(hosts) => self.admin.forget_peers(&self.target, &hosts).await,
            Call::AlterKeyspace { keyspace, to, gateway } => {
                let mut target = self.target.clone();
                if let Some(gateway) = gateway {
                    (target.address, target.client_tls, target.door) = (gateway, None, false);
                    if !self.may_send_plain {
                        let detail = format!(
                            "it is someone else's, so the password would go to it in plain text; give {keyspace} the \
                             replication {to} yourself, or set spec.tls.allowPlainClients until the datacenter has joined"
                        );
                        return Err(NodeError::Withheld { node: gateway, detail });
                    }
                }
                self.admin.replicate(&target, &keyspace, &to).await
            }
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

    pub async fn confirm(&self) -> Result<(), NodeError> {
        self.nodes.confirm(&self.target, self.host).await
    }

    async fn check(&self, requires: &[Precondition]) -> Result<(), NodeError> {
        let mut answers = Answers::default();
        for question in requires.iter().map(Precondition::question) {
            match question {
                Question::Ring => answers.ring = self.nodes.ring(&self.target).await?,
                Question::Keyspaces => answers.keyspaces = self.nodes.keyspaces(&self.target).await?,
                Question::Snapshots => answers.snapshots = self.nodes.snapshots(&self.target).await?,
            }
        }
        precondition::check(requires, &answers)
            .map_err(|detail| NodeError::Withheld { node: self.target.address, detail })
    }

    async fn work(&self, operation: Operation, resume: Option<String>) -> Result<(), NodeError> {
        if let Some(name) = resume {
            match self.follow(Job(name)).await {
                Err(NodeError::OutcomeUnknown { .. }) => self.confirm().await?,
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
        self.job.set(job.0.clone());
        self.nodes.follow(&self.target, &job).await
    }
}

#[cfg(test)]
mod tests {
    use ringwright_node::{MockCqlAdmin, MockNodeClient, Scope};
    use ringwright_planner::{
        SYSTEM_AUTH,
        observation::{Peer, PeerState},
    };

    use super::*;

    fn caller(nodes: MockNodeClient) -> Caller {
        Caller {
            nodes: Arc::new(nodes),
            admin: Arc::new(MockCqlAdmin::new()),
            target: Target::new([127, 0, 0, 1].into()),
            host: HostId::from_u128(1),
            lacks_login: false,
            caches: Vec::new(),
            may_send_plain: false,
            history: None,
            job: CallNotes::default(),
            store: None,
            role_login: None,
        }
    }

    fn cleanup(keyspaces: &[&str]) -> Call {
        Call::RunEach(keyspaces.iter().map(|name| Operation::Cleanup(Scope::new(*name))).collect())
    }

    fn refusal(node: &Target) -> NodeError {
        NodeError::Refused { node: node.address, detail: "no".into() }
    }

    #[tokio::test]
    async fn no_command_reaches_a_node_that_is_another_host() {
        for call in [Operation::Decommission { force: true }.into(), cleanup(&["k"]), Call::SecureLogins] {
            let mut nodes = MockNodeClient::new();
            nodes.expect_confirm().once().returning(|node, _| Err(refusal(node)));
            nodes.expect_run().never();
            assert!(caller(nodes).run(1, call, Vec::new()).await.is_err());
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
            let call = Call::Run {
                operation: Operation::Repair { scope: Scope::new("k"), primary: false },
                resume: Some("7".into()),
            };
            assert_eq!(caller(nodes).run(1, call, Vec::new()).await, Ok(()));
        }
    }

    #[tokio::test]
    async fn someone_elses_node_gets_the_password_in_plain_text_only_if_the_spec_allows_that() {
        let (replication, gateway) = (ringwright_planner::Replication::Simple(1), [127, 0, 0, 2].into());
        for may_send_plain in [false, true] {
            let (mut nodes, mut admin) = (MockNodeClient::new(), MockCqlAdmin::new());
            nodes.expect_confirm().returning(|_, _| Ok(()));
            let sent = admin.expect_replicate().withf(move |node, _, _| node.address == gateway);
            sent.times(usize::from(may_send_plain)).return_const(Ok(()));
            let call =
                Call::AlterKeyspace { keyspace: SYSTEM_AUTH.into(), to: replication.clone(), gateway: Some(gateway) };
            let caller = Caller { admin: Arc::new(admin), may_send_plain, ..caller(nodes) };
            assert_eq!(caller.run(1, call, Vec::new()).await.is_ok(), may_send_plain);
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
            nodes.expect_start().times(usize::from(is_sent)).return_const(Ok(None));
            let call = Operation::Assassinate(victim).into();
            let outcome = caller(nodes).run(1, call, vec![Precondition::NobodyAt(victim)]).await;
            let withheld = "nothing was sent to 127.0.0.1: the ring has changed since this was decided";
            assert_eq!(outcome.map_err(|error| error.to_string()).err().as_deref(), (!is_sent).then_some(withheld));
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
        assert!(caller(nodes).run(1, cleanup(&["a", "b", "c"]), Vec::new()).await.is_err());
    }
}
