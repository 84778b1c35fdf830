//! What an adoption has changed, and the commands that go on from there. Each can be repeated after an interruption.

use std::time::Duration;

use ringwright_api::json::items;
use ringwright_api::{
    CassandraCluster,
    names::{self, Names},
};
use ringwright_planner::{BlockReason, observation::INHERITED};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    Error, Kind, Namespace, Source,
    objects::{name, text},
};

pub(crate) const FINALIZER: &str = "finalizer.cassandra.datastax.com";
pub(crate) const QUIET_UNTIL: &str = "2200-01-01T00:00:00Z";
const LABEL: &str = "ringwright.dev/adoption";
const KEY: &str = "record.json";
const MANAGED_BY: &str = "app.kubernetes.io/managed-by";
const POLL: Duration = Duration::from_millis(500);
/// A pass of cass-operator that had begun can undo its pause.
const LAST_PASS: Duration = Duration::from_secs(3);

/// Everything that the command changes. It is stored in the ConfigMap `<name>-adoption` before the first change.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Record {
    /// What was adopted.
    pub sources: Vec<Source>,
    /// The resource as it was first written.
    pub cluster: CassandraCluster,
    /// The name and UID of each `CassandraDatacenter`.
    pub owners: Vec<Value>,
    /// The changes that make the former manager let go.
    pub releases: Vec<Edit>,
    /// The StatefulSets.
    pub sets: Vec<Set>,
    /// The changes to claims, Services and what the pods mount.
    pub edits: Vec<Edit>,
    /// The disruption budgets that ours takes the place of.
    pub budgets: Vec<Value>,
    /// The NetworkPolicies that are added.
    pub policies: Vec<Value>,
}

/// A merge patch of one object.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[allow(missing_docs, reason = "the last takes the patch back")]
pub struct Edit {
    pub kind: Kind,
    pub name: String,
    pub patch: Value,
    pub undo: Value,
}

/// One of the former manager's StatefulSets.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Set {
    /// As it was.
    pub saved: Value,
    /// The name of its template's revision.
    pub revision: Value,
    /// The labels and annotations that it and its pods get.
    pub marks: Value,
    /// The pod template that the operator goes back to.
    pub template: Value,
}

impl Set {
    fn pods(&self) -> impl Iterator<Item = String> {
        (0..self.saved["spec"]["replicas"].as_u64().unwrap_or(0))
            .map(|ordinal| format!("{}-{ordinal}", name(&self.saved)))
    }
}

pub(crate) fn made_by_us(names: &Names, name: &str) -> Value {
    json!({"name": name, "labels": {names::CLUSTER: names.resource(), MANAGED_BY: "ringwright"}})
}

fn is_marked(object: &Value) -> bool {
    object["metadata"]["labels"][names::CLUSTER].is_string()
}

fn is_inherited(pod: &Value) -> bool {
    !is_marked(pod) || pod["metadata"]["annotations"][names::REVISION] == INHERITED
}

fn is_ready(pod: &Value) -> bool {
    let is_true = |one: &Value| one["type"] == "Ready" && one["status"] == "True";
    pod["metadata"]["deletionTimestamp"].is_null() && items(&pod["status"]["conditions"]).iter().any(is_true)
}

/// The resource's condition of this `kind`, if it is about its present spec.
fn condition<'r>(resource: &'r Value, kind: &str) -> &'r Value {
    let is_current = resource["status"]["observedGeneration"] == resource["metadata"]["generation"];
    items(&resource["status"]["conditions"])
        .iter()
        .find(|one| is_current && one["type"] == kind)
        .unwrap_or(&Value::Null)
}

impl Record {
    /// The record of an adoption of `source` that has begun, and has not been finalized or rolled back.
    ///
    /// # Errors
    /// Here and below, if Kubernetes refuses or does not answer, or the adoption is not at the right point.
    pub async fn find(namespace: &Namespace, source: &Source) -> Result<Option<Self>, Error> {
        let read = |map: &Value| {
            serde_json::from_str(text(&map["data"][KEY]))
                .map_err(|error| Error::Failed(format!("ConfigMap {} cannot be read: {error}", name(map))))
        };
        let all: Result<Vec<Self>, _> = namespace.list(Kind::ConfigMap, LABEL).await?.iter().map(read).collect();
        Ok(all?.into_iter().find(|record| record.sources.contains(source)))
    }

    /// The operator reads each former template under the name of its StatefulSet.
    pub(crate) async fn store(&self, namespace: &Namespace) -> Result<(), Error> {
        let names = self.cluster.names();
        let templates = self.sets.iter().map(|set| (name(&set.saved), set.template.to_string()));
        let data: Value = templates.chain([(KEY, json!(self).to_string())]).collect();
        let map = json!({"metadata": {"name": names.adoption(), "labels": {names::CLUSTER: names.resource(), LABEL: "true"}}, "data": data});
        let is_new = namespace.create(Kind::ConfigMap, &map, false).await?;
        is_new.then_some(()).ok_or_else(|| {
            Error::refused(format!(
                "ConfigMap {} is another adoption's; choose another name with --name",
                names.adoption()
            ))
        })
    }

    async fn resource(&self, namespace: &Namespace) -> Result<Option<Value>, Error> {
        namespace.get(Kind::CassandraCluster, self.cluster.names().resource()).await
    }

    /// Makes every change, and then creates the resource.
    pub async fn hand_over(&self, namespace: &Namespace) -> Result<(), Error> {
        let names = self.cluster.names();
        if self.resource(namespace).await?.is_some() {
            return Ok(());
        }
        self.release(namespace).await?;
        for policy in &self.policies {
            namespace.create(Kind::NetworkPolicy, policy, false).await?;
        }
        for set in &self.sets {
            // From here on it replaces no pod, and takes no claim with it.
            let spec = json!({
                "updateStrategy": {"type": "OnDelete", "rollingUpdate": null},
                "persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Retain", "whenScaled": "Retain"},
                "template": set.template,
            });
            namespace.patch(Kind::StatefulSet, name(&set.saved), &json!({"metadata": set.marks, "spec": spec})).await?;
            for pod in set.pods() {
                if namespace.get(Kind::Pod, &pod).await?.is_some_and(|pod| !is_marked(&pod)) {
                    namespace.patch(Kind::Pod, &pod, &json!({"metadata": set.marks})).await?;
                }
            }
        }
        for edit in &self.edits {
            namespace.patch(edit.kind, &edit.name, &edit.patch).await?;
        }
        for budget in &self.budgets {
            if let Some(theirs) =
                namespace.get(Kind::PodDisruptionBudget, name(budget)).await?.filter(|one| !is_marked(one))
            {
                namespace.delete(Kind::PodDisruptionBudget, &theirs).await?;
            }
        }
        let spec = json!({"minAvailable": self.sets.iter().flat_map(Set::pods).count().saturating_sub(1), "selector": {"matchLabels": names.labels()}});
        namespace
            .create(
                Kind::PodDisruptionBudget,
                &json!({"metadata": made_by_us(&names, &names.budget()), "spec": spec}),
                false,
            )
            .await?;
        namespace.create(Kind::CassandraCluster, &json!(self.cluster), false).await.map(drop)
    }

    /// Returns only once the former manager is seen to stay paused, and could delete no claim.
    async fn release(&self, namespace: &Namespace) -> Result<(), Error> {
        for _ in 0..5 {
            for edit in &self.releases {
                namespace.patch(edit.kind, &edit.name, &edit.patch).await?;
            }
            let mut is_paused = true;
            for owner in &self.owners {
                tokio::time::sleep(LAST_PASS).await;
                is_paused &= namespace.get(Kind::CassandraDatacenter, name(owner)).await?.is_none_or(|found| {
                    found["status"]["quietPeriod"] == QUIET_UNTIL
                        && items(&found["metadata"]["finalizers"]).iter().all(|one| one != FINALIZER)
                });
            }
            if is_paused {
                return Ok(());
            }
        }
        Err(Error::refused(
            "cass-operator keeps taking the datacenter back; scale its Deployment to 0, and run this again",
        ))
    }

    /// Ends the pause after the first member, or a roll-back that has not handed the cluster back yet.
    pub async fn resume(&self, namespace: &Namespace) -> Result<(), Error> {
        let resource = self.resource(namespace).await?.filter(|resource| resource["spec"]["adoption"].is_object());
        let resource =
            resource.ok_or_else(|| Error::refused("the command that was run last has not ended; run it again"))?;
        let patch = json!({"spec": {"adoption": {"rollBack": null}, "rollout": {"canary": null, "paused": null}}});
        namespace.patch(Kind::CassandraCluster, name(&resource), &patch).await
    }

    /// Gives up the way back, and deletes cass-operator's resources. What they own stays.
    pub async fn finalize(&self, namespace: &Namespace) -> Result<(), Error> {
        let resource = self
            .resource(namespace)
            .await?
            .ok_or_else(|| Error::refused("the cluster has not been handed over; run this with --apply"))?;
        let (adoption, blocked) = (&resource["spec"]["adoption"], condition(&resource, "Blocked"));
        let pods = namespace.list(Kind::Pod, &format!("{}={}", names::CLUSTER, name(&resource))).await?;
        let is_due = blocked["reason"] == json!(BlockReason::Adopting)
            && adoption["rollBack"] != true
            && !pods.iter().any(is_inherited);
        if adoption.is_object() && !is_due {
            return Err(Error::refused(format!(
                "not every member serves in a pod of ours yet: {}",
                text(&condition(&resource, "Ready")["message"])
            )));
        }
        self.release(namespace).await?;
        namespace
            .patch(
                Kind::CassandraCluster,
                name(&resource),
                &json!({"spec": {"adoption": null, "rollout": {"canary": null}}}),
            )
            .await?;
        for owner in &self.owners {
            namespace.delete(Kind::CassandraDatacenter, owner).await?;
        }
        self.forget(namespace).await
    }

    async fn forget(&self, namespace: &Namespace) -> Result<(), Error> {
        let Some(map) = namespace.get(Kind::ConfigMap, &self.cluster.names().adoption()).await? else { return Ok(()) };
        namespace.delete(Kind::ConfigMap, &map).await
    }

    /// Has the operator make the pods again as they were, waits for that, and hands them back. `tell` gets its news.
    pub async fn roll_back(&self, namespace: &Namespace, mut tell: impl FnMut(&str)) -> Result<(), Error> {
        for owner in &self.owners {
            let found = namespace.get(Kind::CassandraDatacenter, name(owner)).await?;
            if found.is_none_or(|found| found["metadata"]["uid"] != owner["metadata"]["uid"]) {
                return Err(Error::refused(format!(
                    "CassandraDatacenter {} has been deleted, so there is nothing to go back to; use --resume and --finalize",
                    name(owner)
                )));
            }
        }
        if let Some(resource) = self.resource(namespace).await? {
            if !resource["spec"]["adoption"].is_object() {
                return Err(Error::refused("the adoption has been finalized; run this with --finalize to end that"));
            }
            namespace
                .patch(Kind::CassandraCluster, name(&resource), &json!({"spec": {"adoption": {"rollBack": true}}}))
                .await?;
            while !self.has_former_pods(namespace).await? {
                tell(text(&condition(&self.resource(namespace).await?.unwrap_or_default(), "Ready")["message"]));
                tokio::time::sleep(POLL).await;
            }
            namespace.delete(Kind::CassandraCluster, &resource).await?;
        }
        self.hand_back(namespace).await
    }

    /// A pod that never was ours need not be ready, and no operator need be running.
    async fn has_former_pods(&self, namespace: &Namespace) -> Result<bool, Error> {
        for set in &self.sets {
            let present = namespace.get(Kind::StatefulSet, name(&set.saved)).await?;
            let was_ours =
                present.as_ref().is_some_and(|set| set["metadata"]["annotations"][names::STORAGE].is_string());
            if present.is_some_and(|set| !is_inherited(&set["spec"]["template"])) {
                return Ok(false);
            }
            for pod in set.pods() {
                let pod = namespace.get(Kind::Pod, &pod).await?;
                if was_ours && pod.is_none_or(|pod| !is_inherited(&pod) || !is_ready(&pod)) {
                    return Ok(false);
                }
            }
        }
        Ok(true)
    }

    async fn hand_back(&self, namespace: &Namespace) -> Result<(), Error> {
        let names = self.cluster.names();
        let ours = format!("{}={},{MANAGED_BY}=ringwright", names::CLUSTER, names.resource());
        // Without its ledger, an operator that has yet to hear of this changes nothing more.
        for kind in [Kind::ConfigMap, Kind::Secret, Kind::Service, Kind::PodDisruptionBudget] {
            for object in namespace.list(kind, &ours).await? {
                namespace.delete(kind, &object).await?;
            }
        }
        for budget in &self.budgets {
            namespace.create(Kind::PodDisruptionBudget, budget, false).await?;
        }
        // The Services select by the old labels before the pods lose ours.
        for edit in self.edits.iter().rev() {
            namespace.patch(edit.kind, &edit.name, &edit.undo).await?;
        }
        for set in &self.sets {
            restore(namespace, set).await?;
        }
        for policy in &self.policies {
            if let Some(twin) = namespace.get(Kind::NetworkPolicy, name(policy)).await? {
                namespace.delete(Kind::NetworkPolicy, &twin).await?;
            }
        }
        for edit in self.releases.iter().rev() {
            namespace.patch(edit.kind, &edit.name, &edit.undo).await?;
        }
        self.forget(namespace).await
    }
}

async fn restore(namespace: &Namespace, set: &Set) -> Result<(), Error> {
    match namespace.get(Kind::StatefulSet, name(&set.saved)).await? {
        Some(present) if is_marked(&present) => namespace.delete(Kind::StatefulSet, &present).await?,
        Some(_) => return Ok(()),
        None => {}
    }
    let mut metadata = set.marks.clone();
    let maps = metadata.as_object_mut().into_iter().flatten().filter_map(|(_, map)| map.as_object_mut());
    maps.flat_map(|map| map.values_mut()).for_each(|value| *value = Value::Null);
    // With any other, the StatefulSet would restart the pods once more.
    metadata["labels"]["controller-revision-hash"] = set.revision.clone();
    for pod in set.pods() {
        namespace.patch(Kind::Pod, &pod, &json!({"metadata": metadata})).await?;
    }
    let is_new = namespace.create(Kind::StatefulSet, &set.saved, false).await?;
    is_new.then_some(()).ok_or_else(|| {
        Error::Failed(format!("something has made StatefulSet {} again; run this once more", name(&set.saved)))
    })
}
