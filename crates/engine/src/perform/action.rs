//! Carries out the planner's actions. Each write fails on any object but the one that the decision was made from.

use std::sync::Arc;

use futures::StreamExt;
use k8s_openapi::api::core::v1::{Namespace, Pod};
use kube::{
    Api, ResourceExt,
    api::{DeleteParams, EvictParams},
};
use ringwright_api::{Backend, names, pod::DEFAULT_USER};
use ringwright_planner::{
    BlockReason, Observation, RackId, Slot, Uid,
    step::{Action, Call, NodeCall},
};
use ringwright_pod::{Roster, Ticket};
use serde_json::json;

use crate::{
    Error,
    error::During,
    objects::{ByName, Object, preconditions},
    observe::objects::template_series,
    pace::Pace,
    pass::Pass,
    perform::call::Caller,
    render,
    secrets::History,
};

const CONCURRENT_WRITES: usize = 16;

/// Each is made whatever becomes of the others.
async fn together(writes: Vec<impl Future<Output = Result<(), Error>>>) -> Result<(), Error> {
    let outcomes: Vec<_> = futures::stream::iter(writes).buffer_unordered(CONCURRENT_WRITES).collect().await;
    outcomes.into_iter().collect()
}

fn find<'a, K: Object>(of_kind: &'a ByName<K>, name: &str, uid: Option<&Uid>) -> Result<&'a K, Error> {
    let is_meant = |object: &&Arc<K>| uid.is_none_or(|uid| object.uid() == Some(uid.to_string()));
    of_kind.get(name).filter(is_meant).map(|object| &**object).ok_or_else(|| Error::Outdated(name.to_owned()))
}

impl Pass<'_> {
    pub async fn perform(&self, action: &Action, seen: &Observation) -> Result<Pace, Error> {
        let (kube, objects) = (self.kube, self.objects);
        let set = |rack| find(&objects.stateful_sets, &kube.names.stateful_set(rack), None);
        let pod = |slot, uid| find(&objects.pods, &kube.names.pod(slot), uid);
        match action {
            Action::PublishRoster(roster) => self.publish_roster(roster).await?,
            Action::ApplyRack { rack, replicas } => self.apply_rack(rack, *replicas).await?,
            Action::HandBackRack { rack, replicas } => self.hand_back_rack(rack, *replicas).await?,
            // No watch has the trial's pod.
            Action::StartTrial(rack) => return self.start_trial(rack).await.map(|()| Pace::Recorded),
            Action::EndTrial => return self.end_trial().await.map(|()| Pace::Recorded),
            Action::GenerateLogin(resource) => {
                return self.generate_login(resource, seen).await.map(|()| Pace::Recorded);
            }
            Action::RevertRack(rack) => {
                let previous = render::previous_template(set(rack)?);
                let previous = previous.ok_or_else(|| Error::Outdated(kube.names.stateful_set(rack)))?;
                kube.replace(&render::with_template(set(rack)?, previous, None, true)).await?;
            }
            Action::ScaleRack { rack, replicas } => {
                kube.patch(set(rack)?, json!({"spec": {"replicas": replicas}})).await?
            }
            Action::DeleteRack(rack) => kube.delete(set(rack)?).await?,
            Action::ReleaseRack(rack) => kube.delete_with(set(rack)?, DeleteParams::orphan()).await?,
            Action::SetBudget { min_available } => match objects.budgets.get(&kube.names.budget()) {
                Some(budget) => kube.patch(&**budget, json!({"spec": {"minAvailable": min_available}})).await?,
                None => kube.create(&render::budget(self.cluster, *min_available)).await.map(drop)?,
            },
            Action::ExpandClaim { claim, bytes, .. } => {
                let request = json!({"spec": {"resources": {"requests": {"storage": bytes.to_string()}}}});
                kube.patch(find(&objects.claims, &claim.name, Some(&claim.uid))?, request).await?;
            }
            Action::RestartPods(pods) => {
                let pods = pods.iter().map(|(slot, uid)| pod(slot, Some(uid))).collect::<Result<Vec<_>, _>>()?;
                together(pods.into_iter().map(|pod| kube.delete(pod)).collect()).await?;
            }
            Action::AbandonPod { slot, pod: uid } => {
                kube.delete_with(pod(slot, Some(uid))?, DeleteParams::background().grace_period(0)).await?;
            }
            Action::GiveTicket { slot, ticket } => self.give(slot, ticket).await?,
            Action::GiveTickets(all) => {
                together(all.iter().map(|(slot, ticket)| self.give(slot, ticket)).collect()).await?
            }
            Action::RecreatePod { slot, pod: uid } => kube.delete(pod(slot, Some(uid))?).await?,
            Action::RestartPod { slot, pod: uid } => self.evict(pod(slot, Some(uid))?).await?,
            Action::DeleteClaim(proof) => {
                kube.delete(find(&objects.claims, &proof.claim().name, Some(&proof.claim().uid))?).await?
            }
            Action::Calls(calls) => {
                calls.iter().try_for_each(|call| self.start_call(seen, call))?;
                return Ok(Pace::Recorded);
            }
        }
        Ok(Pace::Wrote)
    }

    async fn give(&self, slot: &Slot, ticket: &Ticket) -> Result<(), Error> {
        let annotation = json!({"metadata": {"annotations": {names::TICKET: json!(ticket).to_string()}}});
        self.kube.patch(find(&self.objects.pods, &self.kube.names.pod(slot), None)?, annotation).await
    }

    async fn publish_roster(&self, roster: &Roster) -> Result<(), Error> {
        let wanted = render::roster(self.cluster, roster);
        match self.objects.config_maps.get(&wanted.name_any()) {
            Some(present) => self.kube.patch(&**present, json!({"data": wanted.data})).await,
            None => self.kube.create(&wanted).await.map(drop),
        }
    }

    async fn apply_rack(&self, rack: &RackId, replicas: u32) -> Result<(), Error> {
        let present = self.objects.stateful_sets.get(&self.kube.names.stateful_set(rack));
        let mut settings = self.cluster.spec.rack_settings(rack);
        // Claim templates cannot be edited, and the pods have to mount the claims that exist.
        if let Some(storage) = present.and_then(|present| render::storage_of(present)) {
            settings.storage = storage;
        }
        let config = render::config(self.cluster, rack, &settings);
        if !self.objects.config_maps.contains_key(&config.name_any()) {
            return self.kube.create(&config).await.map(drop);
        }
        let (image, user) = (&self.context.launcher_image, self.user().await?);
        let wanted = render::stateful_set(self.cluster, rack, &settings, replicas, image, user)?;
        let Some(present) = present else { return self.kube.create(&wanted).await.map(drop) };
        let Some(template) = render::template_of(&wanted) else { return Ok(()) };
        let series = |template| template_series(&self.kube.names, self.objects, rack, template);
        let is_upgrade = render::template_of(present).and_then(series).is_some_and(|old| Some(old) != series(template));
        self.kube
            .replace(&render::with_template(present, template.clone(), replicas.try_into().ok(), is_upgrade))
            .await
            .map(drop)
    }

    async fn hand_back_rack(&self, rack: &RackId, replicas: u32) -> Result<(), Error> {
        let former = render::former_template(&self.kube.names, self.objects, rack)?;
        if let Some(present) = self.objects.stateful_sets.get(&self.kube.names.stateful_set(rack)) {
            return self.kube.replace(&render::with_template(present, former, None, false)).await.map(drop);
        }
        let (settings, image) = (self.cluster.spec.rack_settings(rack), &self.context.launcher_image);
        let ours = render::stateful_set(self.cluster, rack, &settings, replicas, image, DEFAULT_USER)?;
        self.kube.create(&render::with_template(&ours, former, None, false)).await.map(drop)
    }

    /// OpenShift admits only the users of a range that it gives each namespace. Pods that run already keep their user.
    pub(super) async fn user(&self) -> Result<i64, Error> {
        let user_of = |pod: &Arc<Pod>| pod.spec.as_ref()?.security_context.as_ref()?.run_as_user;
        if self.objects.pods.values().any(|pod| user_of(pod) == Some(DEFAULT_USER)) {
            return Ok(DEFAULT_USER);
        }
        let namespace = match Api::<Namespace>::all(self.kube.client.clone()).get(self.kube.names.namespace()).await {
            // A role that was written for an earlier release does not allow this.
            Err(kube::Error::Api(status)) if status.code == 403 => return Ok(DEFAULT_USER),
            namespace => namespace.during("read the namespace")?,
        };
        let range = namespace.annotations().get("openshift.io/sa.scc.uid-range");
        Ok(range.and_then(|range| range.split(['/', '-']).next()?.parse().ok()).unwrap_or(DEFAULT_USER))
    }

    /// An eviction, unlike a deletion, respects disruption budgets.
    async fn evict(&self, pod: &Pod) -> Result<(), Error> {
        let delete_options = Some(DeleteParams::default().preconditions(preconditions(pod)));
        let name = pod.name_any();
        let evicted =
            self.kube.api::<Pod>().evict(&name, &EvictParams { delete_options, ..EvictParams::default() }).await;
        match evicted {
            // This is also the answer for a pod that two budgets select.
            Err(kube::Error::Api(status)) if status.code == 500 => Err(Error::blocked(
                BlockReason::WriteRefused,
                format!("Kubernetes refuses to evict Pod {name}: {}", status.message),
            )),
            evicted => evicted.map(drop).during(format!("evict Pod {name}")),
        }
    }

    fn start_call(
        &self,
        seen: &Observation,
        NodeCall { slot, host, serial, call, requires, .. }: &NodeCall,
    ) -> Result<(), Error> {
        let reader = self.reader();
        let target = seen.pods.get(slot).and_then(|pod| reader.target(slot, pod));
        let (mut target, nodes) = target.ok_or_else(|| Error::Outdated(self.kube.names.pod(slot)))?;
        target.keeps_default_role = self.goal.keeps_default_role;
        let (job, tls) = (self.memory.calls.unnamed_job(), self.cluster.spec.tls.clone().unwrap_or_default());
        // Behind every door there is Jolokia, whatever the backend.
        let jolokia = self.context.backends.get(Backend::Jolokia);
        let serving = seen.pods.iter().filter(|(_, pod)| *call == Call::SecureLogins && pod.node.is_some());
        let caches = serving.filter_map(|(slot, pod)| reader.target(slot, pod));
        let caches = caches.map(|(node, own)| (Arc::clone(if node.door { jolokia } else { own }), node)).collect();
        let settled = self.secrets.history.as_ref().and_then(History::settled);
        let login =
            if let Call::Role(change) = call { self.memory.roles.last().zip(Some(&change.resource)) } else { None };
        let caller = Caller {
            role_login: login.and_then(|(reading, resource)| Some(reading.logins.get(resource)?.credentials.clone())),
            store: self.store_access(call),
            nodes: Arc::clone(if call.is_repair() || matches!(call, Call::Backup(_) | Call::Restore(_)) {
                reader.fullest(&target, nodes)
            } else {
                nodes
            }),
            admin: Arc::clone(&self.context.admin),
            target,
            host: *host,
            lacks_login: self.secrets.superuser.is_some() && self.keyring.superuser.is_none(),
            caches,
            may_send_plain: tls.client == Some(false) || tls.allow_plain_clients == Some(true),
            history: settled.map(|secret| (self.kube.clone(), secret)),
            job: job.clone(),
        };
        self.memory.calls.start(*serial, job, caller.run(*serial, call.clone(), requires.clone()));
        Ok(())
    }
}
