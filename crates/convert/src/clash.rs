//! Finds the names that both operators would use in one namespace.

use std::collections::BTreeSet;

use ringwright_api::CassandraCluster;

use crate::note::{Log, NoteKind::Clash, quoted};

/// A Kubernetes object that an operator makes.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Object {
    StatefulSet(String),
    Service(String),
    Secret(String),
    Budget(String),
}

fn ours(cluster: &CassandraCluster) -> BTreeSet<Object> {
    let (names, spec) = (cluster.names(), &cluster.spec);
    let mut objects = BTreeSet::from([Object::Service(names.nodes_service()), Object::Budget(names.budget())]);
    objects.extend(spec.racks().iter().map(|rack| Object::StatefulSet(names.stateful_set(rack))));
    objects.extend(spec.datacenters.iter().map(|datacenter| Object::Service(names.client_service(&datacenter.name))));
    if spec.authenticates() && spec.authentication.as_ref().is_none_or(|login| login.superuser_secret_name.is_none()) {
        objects.insert(Object::Secret(names.superuser_secret()));
    }
    if spec.encrypts_clients() {
        objects.insert(Object::Secret(names.keystore_secret()));
    }
    objects
}

pub(crate) fn report(cluster: &CassandraCluster, theirs: &BTreeSet<Object>, log: &Log) {
    const RENAME: &str = "beside the old cluster or its volumes, use another name or namespace";
    for object in ours(cluster).intersection(theirs) {
        let (kind, name, advice) = match object {
            Object::StatefulSet(name) => ("the StatefulSet, pods and claims of", name, RENAME),
            Object::Service(name) => ("the Service", name, RENAME),
            Object::Budget(name) => ("the PodDisruptionBudget", name, RENAME),
            Object::Secret(name) if *name != cluster.names().superuser_secret() => ("the Secret", name, RENAME),
            Object::Secret(name) => {
                ("the Secret", name, "use another name, or a copy of it as spec.authentication.superuserSecretName")
            }
        };
        log.note(Clash, "metadata.name", &format!("both operators would own {kind} {}; {advice}", quoted(name)));
    }
}
