//! Reads what a pass needs beside the cached objects, and puts the goal together.

use std::sync::Arc;

use k8s_openapi::jiff;
use kube::{Api, core::DeserializeGuard};
use ringwright_api::{CassandraRole, CassandraTask, MAX_LIVE_NODES};
use ringwright_node::OperationKind;
use ringwright_planner::{Block, BlockReason, Goal, Timestamp};

use crate::{
    Error,
    cluster::Cluster,
    context::Context,
    error::During,
    ledger,
    memory::Memory,
    objects::{Kube, Objects, queue_of},
    pass::Pass,
    secrets::{Need, Secrets},
};

impl<'a> Pass<'a> {
    pub async fn read(
        context: &'a Context,
        kube: &'a Kube,
        cluster: &'a mut Cluster,
        objects: &'a Objects,
        memory: &'a Memory,
    ) -> Result<Self, Error> {
        let resolved = cluster.with_fragments(&kube.fragments(cluster).await?);
        let unresolved = resolved.map(|resolved| cluster.cluster = resolved).err();
        if let Some(hook) = &context.pod_hook {
            cluster.apply(hook);
        }
        let cluster = &*cluster;
        let (stored, mut secrets) = futures::try_join!(ledger::read(kube), Secrets::read(kube, cluster))?;
        secrets.drop_unused(cluster, objects, stored.as_ref().map(|stored| &stored.ledger));
        let keyring = secrets.keyring(kube, objects).await?;
        let goal = Goal::new();
        let pass = Self { context, kube, cluster, objects, memory, goal, stored, secrets, keyring };
        Ok(Self { goal: pass.goal(unresolved).await?, ..pass })
    }

    /// `unresolved` says why the ConfigMaps that the spec refers to cannot be used.
    async fn goal(&self, unresolved: Option<String>) -> Result<Goal, Error> {
        // During a change of backend, only what both can do.
        let backends = self.keyring.pods.values().map(|pod| pod.backend);
        let mut goal = backends.fold(self.memory.goal(self.cluster), Goal::with_backend);
        if self.keyring.pods.values().any(|pod| !pod.door && !OperationKind::Repair.runs_on(pod.backend)) {
            goal.unsupported.push(OperationKind::Repair);
        }
        if let Some(able) = self.context.backends.custom().map(|nodes| nodes.capabilities().operations) {
            goal.unsupported = OperationKind::ALL.iter().copied().filter(|kind| !able.contains(kind)).collect();
            goal.backends.clear();
        }

        let mut required =
            self.secrets.logins().filter(|login| login.need(self.ledger(), self.objects) == Need::Required);
        let unusable = required.find_map(|login| login.credentials().err());
        let too_large = (goal.size() > MAX_LIVE_NODES).then(|| {
            format!("spec.datacenters: the operator runs at most {MAX_LIVE_NODES} nodes in a cluster; use fewer")
        });
        let invalid = |problem| Block::new(BlockReason::InvalidSpec, problem);
        goal.refusal = unresolved.map(invalid).or(goal.refusal).or(too_large.map(invalid)).or(unusable);
        goal.new_password = !self.keyring.earlier_superusers.is_empty();

        if let Some((policy, backup)) = goal.backup.as_mut().zip(self.cluster.spec.backup.as_ref()) {
            let due = backup.last_time(jiff::Timestamp::now()).and_then(|time| time.as_millisecond().try_into().ok());
            policy.due_at = Timestamp(due.unwrap_or(0));
        }

        let hidden = self.hidden_tasks().await?;
        goal.tasks = queue_of(self.objects.tasks.values().chain(&hidden))
            .iter()
            .map(|task| task.request(self.cluster))
            .collect();
        goal.keyspaces = self.objects.keyspaces.values().map(|keyspace| keyspace.request()).collect();
        let hidden = self.hidden_roles().await?;
        goal.roles = self.objects.roles.values().chain(&hidden).map(|role| role.request(self.cluster)).collect();
        Ok(goal)
    }

    /// The managed roles whose resources the cache lacks, but that do exist. The planner could drop them.
    async fn hidden_roles(&self) -> Result<Vec<Arc<CassandraRole>>, Error> {
        let mut hidden = Vec::new();
        let managed =
            self.ledger().into_iter().flat_map(|ledger| &ledger.roles).filter(|_| self.cluster.foreign.is_none());
        for (name, record) in managed {
            if self.objects.roles.get(&*record.resource).is_none_or(|role| role.spec.name != **name) {
                let role = self.kube.get::<CassandraRole>(&record.resource).await?;
                hidden.extend(
                    role.filter(|role| role.spec.cluster == self.kube.names.resource() && role.spec.name == **name)
                        .map(Arc::new),
                );
            }
        }
        Ok(hidden)
    }

    /// The tasks that the ledger has begun and the cache lacks, but that do exist. The planner would cancel them.
    async fn hidden_tasks(&self) -> Result<Vec<Arc<CassandraTask>>, Error> {
        let is = |task: &CassandraTask, id: &str| task.metadata.uid.as_deref() == Some(id);
        let begun = self.ledger().into_iter().flat_map(|ledger| &ledger.tasks).map(|run| run.id.to_string());
        let missing: Vec<_> = begun.filter(|id| !self.objects.tasks.values().any(|task| is(task, id))).collect();
        // An embedder gives its tasks itself, and their CRD may not be installed.
        if missing.is_empty() || self.cluster.foreign.is_some() {
            return Ok(Vec::new());
        }
        let api =
            Api::<DeserializeGuard<CassandraTask>>::namespaced(self.kube.client.clone(), self.kube.names.namespace());
        let all = api.list(&Default::default()).await.during("list the tasks".to_owned())?;
        let readable = all.into_iter().filter_map(|guard| guard.0.ok());
        Ok(readable.filter(|task| missing.iter().any(|id| is(task, id))).map(Arc::new).collect())
    }
}
