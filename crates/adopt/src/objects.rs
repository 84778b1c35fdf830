//! The objects of one namespace, as JSON, so that what is saved and put back loses no field.

use std::time::Duration;

use kube::{
    Api, Client,
    api::{
        ApiResource, DeleteParams, DynamicObject, GroupVersionKind, ListParams, Patch, PatchParams, PostParams,
        Preconditions,
    },
};
use ringwright_api::json::items;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::Error;

/// The client has no read time-out of its own.
const DEADLINE: Duration = Duration::from_secs(30);

/// The kinds that an adoption reads or changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[allow(missing_docs, reason = "these are Kubernetes' own names")]
pub enum Kind {
    CassandraCluster,
    CassandraDatacenter,
    /// That of cass-operator.
    CassandraTask,
    ConfigMap,
    Deployment,
    K8ssandraCluster,
    NetworkPolicy,
    PersistentVolumeClaim,
    Pod,
    PodDisruptionBudget,
    PodMonitor,
    ScheduledTask,
    Secret,
    Service,
    StatefulSet,
}

impl Kind {
    fn resource(self) -> ApiResource {
        let (group, version) = match self {
            Self::CassandraCluster => ("ringwright.dev", "v1beta1"),
            Self::CassandraDatacenter => ("cassandra.datastax.com", "v1beta1"),
            Self::CassandraTask | Self::ScheduledTask => ("control.k8ssandra.io", "v1alpha1"),
            Self::K8ssandraCluster => ("k8ssandra.io", "v1alpha1"),
            Self::Deployment | Self::StatefulSet => ("apps", "v1"),
            Self::NetworkPolicy => ("networking.k8s.io", "v1"),
            Self::PodDisruptionBudget => ("policy", "v1"),
            Self::PodMonitor => ("monitoring.coreos.com", "v1"),
            Self::ConfigMap | Self::PersistentVolumeClaim | Self::Pod | Self::Secret | Self::Service => ("", "v1"),
        };
        ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, &format!("{self:?}")))
    }
}

pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub(crate) fn name(object: &Value) -> &str {
    text(&object["metadata"]["name"])
}

pub(crate) fn has_labels(object: &Value, labels: &Value) -> bool {
    labels.as_object().into_iter().flatten().all(|(key, value)| object["metadata"]["labels"][key] == *value)
}

/// Whether a label selector takes `object`.
pub(crate) fn selects(selector: &Value, object: &Value) -> bool {
    let holds = |rule: &Value| {
        let label = &object["metadata"]["labels"][text(&rule["key"])];
        match text(&rule["operator"]) {
            "In" => items(&rule["values"]).contains(label),
            "NotIn" => !items(&rule["values"]).contains(label),
            operator => label.is_null() != (operator == "Exists"),
        }
    };
    selector.is_object()
        && has_labels(object, &selector["matchLabels"])
        && items(&selector["matchExpressions"]).iter().all(holds)
}

/// One namespace of the API server. What does not exist is no error, and neither is a kind that does not.
#[derive(Clone)]
pub struct Namespace {
    pub(crate) client: Client,
    pub(crate) name: String,
}

/// There is no answer if the API server gives the `harmless` code.
async fn answer<T>(
    what: String,
    harmless: u16,
    request: impl Future<Output = kube::Result<T>>,
) -> Result<Option<T>, Error> {
    let cause = match tokio::time::timeout(DEADLINE, request).await {
        Ok(Ok(answer)) => return Ok(Some(answer)),
        Ok(Err(kube::Error::Api(status))) if status.code == harmless => return Ok(None),
        Ok(Err(kube::Error::Api(status))) => status.message,
        Ok(Err(error)) => error.to_string(),
        Err(_) => "the API server does not answer".to_owned(),
    };
    Err(Error::Failed(format!("cannot {what}: {cause}")))
}

impl Namespace {
    /// The namespace `name`.
    pub fn new(client: Client, name: impl Into<String>) -> Self {
        Self { client, name: name.into() }
    }

    fn api(&self, kind: Kind) -> Api<DynamicObject> {
        Api::namespaced_with(self.client.clone(), &self.name, &kind.resource())
    }

    pub(crate) async fn get(&self, kind: Kind, name: &str) -> Result<Option<Value>, Error> {
        Ok(answer(format!("read {kind:?} {name}"), 404, self.api(kind).get(name)).await?.map(|object| json!(object)))
    }

    /// Of Secrets, only the metadata is read.
    pub(crate) async fn list(&self, kind: Kind, labels: &str) -> Result<Vec<Value>, Error> {
        let (api, chosen) = (self.api(kind), ListParams::default().labels(labels));
        let all = async {
            Ok(match kind {
                Kind::Secret => api.list_metadata(&chosen).await?.iter().map(|object| json!(object)).collect(),
                _ => api.list(&chosen).await?.iter().map(|object| json!(object)).collect(),
            })
        };
        Ok(answer(format!("list each {kind:?}"), 404, all).await?.unwrap_or_default())
    }

    /// Returns whether it is new.
    pub(crate) async fn create(&self, kind: Kind, object: &Value, dry_run: bool) -> Result<bool, Error> {
        let (mut whole, resource) = (object.clone(), kind.resource());
        (whole["apiVersion"], whole["kind"]) = (json!(resource.api_version), json!(resource.kind));
        let (api, params) = (self.api(kind), PostParams { dry_run, ..PostParams::default() });
        let create =
            async { api.create(&params, &serde_json::from_value(whole).map_err(kube::Error::SerdeError)?).await };
        Ok(answer(format!("create {kind:?} {}", name(object)), 409, create).await?.is_some())
    }

    pub(crate) async fn patch(&self, kind: Kind, name: &str, patch: &Value) -> Result<(), Error> {
        let (api, params, change) = (self.api(kind), PatchParams::default(), Patch::Merge(patch));
        let send = async {
            if patch.get("status").is_some() {
                api.patch_status(name, &params, &change).await
            } else {
                api.patch(name, &params, &change).await
            }
        };
        answer(format!("change {kind:?} {name}"), 404, send).await.map(drop)
    }

    /// Returns once that very object has gone. What it owns stays.
    pub(crate) async fn delete(&self, kind: Kind, object: &Value) -> Result<(), Error> {
        let (name, uid) = (name(object), &object["metadata"]["uid"]);
        let params = if matches!(kind, Kind::StatefulSet | Kind::CassandraDatacenter) {
            DeleteParams::orphan()
        } else {
            DeleteParams::background()
        };
        let params =
            params.preconditions(Preconditions { uid: uid.as_str().map(str::to_owned), resource_version: None });
        let is_there = async || {
            Ok::<_, Error>(self.get(kind, name).await?.is_some_and(|present| present["metadata"]["uid"] == *uid))
        };
        if is_there().await? {
            answer(format!("delete {kind:?} {name}"), 404, self.api(kind).delete(name, &params)).await?;
        }
        let gone = async {
            while is_there().await? {
                tokio::time::sleep(Duration::from_millis(200)).await;
            }
            Ok(())
        };
        tokio::time::timeout(DEADLINE * 4, gone)
            .await
            .map_err(|_| Error::Failed(format!("{kind:?} {name} does not go; see its finalizers")))?
    }
}
