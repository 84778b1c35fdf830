//! Reads all that an adoption depends on, and changes nothing.

use std::collections::BTreeMap;

use k8s_openapi::ByteString;
use ringwright_api::json::items;
use ringwright_api::names::{is_dns_label, is_object_name};
use ringwright_node::Credentials;
use serde::Deserialize;
use serde_json::Value;

use crate::{
    Error, Kind, Namespace, Node, Pods, Source,
    objects::{name, text},
};

pub(crate) const RELEASE: &str = "meta.helm.sh/release-name";
const BITNAMI_KEY: &str = "cassandra-password";
const LISTED: [Kind; 11] = [
    Kind::CassandraCluster,
    Kind::ConfigMap,
    Kind::Deployment,
    Kind::NetworkPolicy,
    Kind::PersistentVolumeClaim,
    Kind::Pod,
    Kind::PodDisruptionBudget,
    Kind::PodMonitor,
    Kind::Secret,
    Kind::Service,
    Kind::StatefulSet,
];

/// A running cluster, as it was found.
#[derive(Clone, Debug, Default)]
pub struct Survey {
    /// Where it is.
    pub namespace: String,
    /// What runs it.
    pub sources: Vec<Source>,
    /// The namespace's objects, and any `K8ssandraCluster` that a source belongs to.
    pub objects: BTreeMap<Kind, Vec<Value>>,
    /// A superuser's login, with the Secret that it is from.
    pub login: Option<(String, Credentials)>,
    /// The answer of each pod, by its name.
    pub nodes: BTreeMap<String, Result<Node, String>>,
}

impl Survey {
    /// `login_secret` has the `username` and `password` of a superuser, where the source's own Secret will not do.
    ///
    /// # Errors
    /// If the API server cannot be read, or that Secret cannot.
    pub async fn take(
        namespace: &Namespace,
        sources: Vec<Source>,
        login_secret: Option<&str>,
        pods: &impl Pods,
    ) -> Result<Self, Error> {
        let mut survey = Self { namespace: namespace.name.clone(), sources, ..Self::default() };
        let has_operator = survey.sources.iter().any(|source| matches!(source, Source::Datacenter(_)));
        let more =
            [Kind::CassandraDatacenter, Kind::CassandraTask, Kind::ScheduledTask].into_iter().filter(|_| has_operator);
        for kind in LISTED.into_iter().chain(more) {
            survey.objects.insert(kind, namespace.list(kind, "").await?);
        }
        for labels in survey.datacenters().map(|one| one["metadata"]["labels"].clone()).collect::<Vec<_>>() {
            let [owner, home] = ["name", "namespace"].map(|part| text(&labels[format!("k8ssandra.io/cluster-{part}")]));
            if is_object_name(owner) && is_dns_label(home) {
                let found = Namespace::new(namespace.client.clone(), home).get(Kind::K8ssandraCluster, owner).await?;
                survey.objects.entry(Kind::K8ssandraCluster).or_default().extend(found);
            }
        }
        survey.login = survey.find_login(namespace, login_secret).await?;
        for pod in survey.pods().cloned().collect::<Vec<_>>() {
            let answer = pods.ask(&pod, survey.login.as_ref().map(|(_, login)| login)).await;
            survey.nodes.insert(name(&pod).to_owned(), answer);
        }
        Ok(survey)
    }

    async fn find_login(
        &self,
        namespace: &Namespace,
        stated: Option<&str>,
    ) -> Result<Option<(String, Credentials)>, Error> {
        let spec = self.pods().next().map_or(&Value::Null, |pod| &pod["spec"]);
        let variables = || items(&spec["containers"]).iter().flat_map(|container| items(&container["env"]));
        let variable = |wanted: &str| variables().find(|one| one["name"] == wanted).unwrap_or(&Value::Null);
        let from_variable = &variable("CASSANDRA_PASSWORD")["valueFrom"]["secretKeyRef"];
        let mounted = items(&spec["volumes"]).iter().flat_map(|volume| {
            items(&volume["projected"]["sources"])
                .iter()
                .map(|one| &one["secret"]["name"])
                .chain([&volume["secret"]["secretName"]])
        });
        let own = self.datacenters().map(|one| self.superuser_secret(one));
        let bitnami = mounted
            .map(|secret| (text(secret), BITNAMI_KEY))
            .chain([(text(&from_variable["name"]), text(&from_variable["key"]))]);
        let places: Vec<_> = match stated {
            Some(secret) => vec![(secret, "password")],
            None => own.map(|secret| (secret, "password")).chain(bitnami).collect(),
        };
        for (secret, key) in places.into_iter().filter(|(secret, _)| is_object_name(secret)) {
            let data = namespace.get(Kind::Secret, secret).await?.unwrap_or_default()["data"].take();
            let user = entry(&data, "username")
                .unwrap_or_else(|| variable("CASSANDRA_USER")["value"].as_str().unwrap_or("cassandra").to_owned());
            if let Some(password) = entry(&data, key) {
                return Ok(Some((secret.to_owned(), Credentials::new(user, password))));
            }
        }
        stated.map_or(Ok(None), |secret| {
            Err(Error::refused(format!("Secret {secret} does not exist, or has no `password`; create it")))
        })
    }

    /// cass-operator notes on each Secret which datacenters use it, so its name need not be worked out.
    fn superuser_secret<'s>(&'s self, datacenter: &'s Value) -> &'s str {
        let user = format!("\"{}/{}\"", self.namespace, name(datacenter));
        let is_used = |secret: &&Value| {
            name(secret).ends_with("-superuser")
                && text(&secret["metadata"]["annotations"]["cassandra.datastax.com/watched-by"]).contains(&user)
        };
        datacenter["spec"]["superuserSecretName"]
            .as_str()
            .or_else(|| self.all(Kind::Secret).iter().find(is_used).map(name))
            .unwrap_or_default()
    }

    pub(crate) fn all(&self, kind: Kind) -> &[Value] {
        self.objects.get(&kind).map_or(&[], Vec::as_slice)
    }

    pub(crate) fn find(&self, kind: Kind, wanted: &str) -> Option<&Value> {
        self.all(kind).iter().find(|object| name(object) == wanted)
    }

    pub(crate) fn datacenters(&self) -> impl Iterator<Item = &Value> {
        self.all(Kind::CassandraDatacenter)
            .iter()
            .filter(|one| self.sources.contains(&Source::Datacenter(name(one).to_owned())))
    }

    /// An operator's names have changed between its releases, so its objects are found by their owner.
    pub(crate) fn runs(&self, source: &Source, set: &Value) -> bool {
        match source {
            Source::Datacenter(wanted) => {
                self.find(Kind::CassandraDatacenter, wanted).is_some_and(|owner| is_owned_by(set, owner))
            }
            Source::Release(wanted) => set["metadata"]["annotations"][RELEASE] == **wanted,
            Source::StatefulSet(wanted) => name(set) == wanted,
        }
    }

    pub(crate) fn sets(&self) -> impl Iterator<Item = &Value> {
        self.all(Kind::StatefulSet).iter().filter(|set| self.sources.iter().any(|source| self.runs(source, set)))
    }

    pub(crate) fn pods(&self) -> impl Iterator<Item = &Value> {
        self.all(Kind::Pod).iter().filter(|pod| self.sets().any(|set| is_owned_by(pod, set)))
    }
}

pub(crate) fn is_owned_by(object: &Value, owner: &Value) -> bool {
    items(&object["metadata"]["ownerReferences"]).iter().any(|one| one["uid"] == owner["metadata"]["uid"])
}

fn entry(data: &Value, key: &str) -> Option<String> {
    String::from_utf8(ByteString::deserialize(data.get(key)?).ok()?.0).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_that_a_secret_lacks_is_no_empty_text() {
        let data = serde_json::json!({BITNAMI_KEY: "c2VjcmV0"});
        assert_eq!([BITNAMI_KEY, "username"].map(|key| entry(&data, key)), [Some("secret".to_owned()), None]);
    }
}
