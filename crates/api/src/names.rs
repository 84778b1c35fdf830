//! The names, labels and annotations of the objects that are made for a cluster.
//!
//! A name that Kubernetes accepts is used as written. Any other is rewritten and given a suffix from its hash, so
//! that `Rack_A` and `rack-a` stay apart. Stored clusters depend on every rule here.

use std::collections::BTreeMap;

use ringwright_planner::{RackId, Slot};
use sha2::{Digest, Sha256};

use crate::InheritedRack;

/// The label that holds the resource's name. Everything that the operator makes has it.
pub const CLUSTER: &str = "ringwright.dev/cluster";
/// A label with the datacenter's name made valid, and an annotation with it as written.
pub const DATACENTER: &str = "ringwright.dev/datacenter";
/// A label with the rack's name made valid, and an annotation with it as written.
pub const RACK: &str = "ringwright.dev/rack";
/// The label with the name of the schedule that created a task.
pub const SCHEDULE: &str = "ringwright.dev/schedule";
/// The annotation of a scheduled task whose snapshot is cleared when the task leaves its schedule's history.
pub const EXPIRES: &str = "ringwright.dev/snapshot-expires";
/// The annotation with the revision that a pod or its template was made from.
pub const REVISION: &str = "ringwright.dev/revision";
/// The annotation with the storage settings that a StatefulSet was created with.
pub const STORAGE: &str = "ringwright.dev/storage";
/// On a StatefulSet during an upgrade, the pod template that it had on the other release series.
pub const PREVIOUS_TEMPLATE: &str = "ringwright.dev/previous-template";
/// The pod annotation with the backend that the pod was made for.
pub const BACKEND: &str = "ringwright.dev/backend";
/// The pod annotation that carries a ticket to the launcher.
pub const TICKET: &str = "ringwright.dev/ticket";
/// The annotation of a pod whose CQL port speaks TLS.
pub const CLIENT_TLS: &str = "ringwright.dev/client-tls";
/// The annotation of a pod whose launcher has a door, with a hash of the launcher's part of the template. Pods of the
/// first release have none.
pub const DOOR: &str = "ringwright.dev/door";
/// The annotations of a pod that can reach the stores of `spec.backup` and `spec.restoreFrom`, with a hash of what it
/// has mounted for each.
pub const STORES: [&str; 2] = ["ringwright.dev/backup-store", "ringwright.dev/restore-store"];
/// The annotation of an inherited rack's pod with the volume, and the folder of it, that has to hold the data.
pub const DATA_MOUNT: &str = "ringwright.dev/data-mount";
/// On the pod of a trial, a label with the resource's name, and an annotation with what it tries.
pub const TRIAL: &str = "ringwright.dev/trial";
/// The label of a pod that was made for clients outside Kubernetes, with the way in. A load balancer reaches no other.
pub const EXPOSED: &str = "ringwright.dev/exposed";

/// The annotation of a Service with the keys of the labels and annotations that the spec has put on it.
pub const APPLIED: &str = "ringwright.dev/applied";
/// The annotation of a Secret that the operator keeps up to date, with the name of its `CassandraRole`.
pub const ROLE: &str = "ringwright.dev/role";
/// The label, with the value `true`, of the operator's own pods. The NetworkPolicy of Icarus lets them in.
pub const OPERATOR: &str = "ringwright.dev/operator";

const LABEL_LENGTH: usize = 63;
const OBJECT_NAME_LENGTH: usize = 253;
/// A pod's revision label is its StatefulSet's name and 11 more characters.
const STATEFUL_SET_LENGTH: usize = 52;

pub(crate) fn digest(text: &str, bytes: usize) -> String {
    Sha256::digest(text).iter().take(bytes).map(|byte| format!("{byte:02x}")).collect()
}

/// Whether Kubernetes takes `text` as the name of a Secret, a ConfigMap or a custom resource: a DNS subdomain.
pub fn is_object_name(text: &str) -> bool {
    text.len() <= OBJECT_NAME_LENGTH && text.split('.').all(is_dns_part)
}

/// Whether Kubernetes takes `text` as the name of a namespace or a volume: a DNS label.
pub fn is_dns_label(text: &str) -> bool {
    text.len() <= LABEL_LENGTH && is_dns_part(text)
}

fn is_dns_part(text: &str) -> bool {
    let is_plain = text.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '-'));
    is_plain && !text.is_empty() && !text.starts_with('-') && !text.ends_with('-')
}

pub(crate) fn is_label_value(text: &str) -> bool {
    let alphanumeric = |c: char| c.is_ascii_alphanumeric();
    text.len() <= LABEL_LENGTH
        && text.starts_with(alphanumeric)
        && text.ends_with(alphanumeric)
        && text.chars().all(|c| alphanumeric(c) || matches!(c, '-' | '_' | '.'))
}

/// As much of `text` as is valid and fits, and then its hash.
fn hashed(text: &str, limit: usize) -> String {
    let valid = text.chars().map(|c| if c.is_ascii_alphanumeric() { c.to_ascii_lowercase() } else { '-' });
    let stem: String = valid.skip_while(|c| *c == '-').take(limit - 9).collect();
    let stem = stem.trim_end_matches('-');
    format!("{}-{}", if stem.is_empty() { "x" } else { stem }, digest(text, 4))
}

fn part(text: &str) -> String {
    if is_dns_label(text) { text.to_owned() } else { hashed(text, LABEL_LENGTH) }
}

fn fit(name: String, limit: usize) -> String {
    if name.len() <= limit { name } else { hashed(&name, limit) }
}

fn label(text: &str) -> String {
    if is_label_value(text) { text.to_owned() } else { hashed(text, LABEL_LENGTH) }
}

/// Labels may have been made valid, so the names as written travel in annotations.
pub fn rack_annotations(rack: &RackId) -> BTreeMap<String, String> {
    BTreeMap::from([(DATACENTER.to_owned(), rack.datacenter.to_string()), (RACK.to_owned(), rack.name.to_string())])
}

/// The names of one cluster's objects.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Names {
    resource: String,
    namespace: String,
    stem: String,
    inherited: Vec<InheritedRack>,
}

impl Names {
    /// The names for the resource `name` in `namespace`.
    pub fn new(namespace: &str, name: &str) -> Self {
        // A Service's name has to start with a letter.
        let lettered = name.starts_with(|c: char| c.is_ascii_alphabetic());
        let stem = if lettered { part(name) } else { hashed(&format!("c{name}"), LABEL_LENGTH) };
        Self { resource: name.to_owned(), namespace: namespace.to_owned(), stem, inherited: Vec::new() }
    }

    /// Has these racks keep the names of their former manager.
    #[must_use]
    pub fn with_inherited(self, inherited: Vec<InheritedRack>) -> Self {
        Self { inherited, ..self }
    }

    /// What `rack` keeps from its former manager.
    pub fn inherited(&self, rack: &RackId) -> Option<&InheritedRack> {
        self.inherited.iter().find(|one| one.datacenter == *rack.datacenter && one.rack == *rack.name)
    }

    /// The headless Service under which the pods of `rack` have their DNS names.
    pub fn governing_service(&self, rack: &RackId) -> String {
        self.inherited(rack).map_or_else(|| self.nodes_service(), |inherited| inherited.service.clone())
    }

    /// The pod that tries a new image or configuration.
    pub fn trial(&self) -> String {
        fit(format!("{}-trial", self.stem), LABEL_LENGTH)
    }

    /// The ConfigMap with what `ringwright adopt` has found and changed.
    pub fn adoption(&self) -> String {
        format!("{}-adoption", self.resource)
    }

    /// The resource's name.
    pub fn resource(&self) -> &str {
        &self.resource
    }

    /// The resource's namespace.
    pub fn namespace(&self) -> &str {
        &self.namespace
    }

    /// A rack's StatefulSet.
    pub fn stateful_set(&self, rack: &RackId) -> String {
        if let Some(inherited) = self.inherited(rack) {
            return inherited.stateful_set.clone();
        }
        fit(format!("{}-{}-{}", self.stem, part(&rack.datacenter), part(&rack.name)), STATEFUL_SET_LENGTH)
    }

    /// A slot's pod.
    pub fn pod(&self, slot: &Slot) -> String {
        format!("{}-{}", self.stateful_set(&slot.rack), slot.ordinal)
    }

    /// The DNS suffix under which every pod resolves, ready or not.
    pub fn pod_domain(&self) -> String {
        format!("{}.{}.svc", self.nodes_service(), self.namespace)
    }

    /// The Service that a datacenter's clients connect to.
    pub fn client_service(&self, datacenter: &str) -> String {
        let part = if datacenter == "nodes" { hashed(datacenter, LABEL_LENGTH) } else { part(datacenter) };
        fit(format!("{}-{part}", self.stem), LABEL_LENGTH)
    }

    /// The Service with the load balancer of one node. It ends like the pod's name, in the ordinal.
    pub fn balancer(&self, slot: &Slot) -> String {
        format!("{}-{}", fit(format!("{}-lb", self.stateful_set(&slot.rack)), LABEL_LENGTH - 6), slot.ordinal)
    }

    /// The headless Service of all pods.
    pub fn nodes_service(&self) -> String {
        fit(format!("{}-nodes", self.stem), LABEL_LENGTH)
    }

    /// The generated Secret with the superuser's credentials.
    pub fn superuser_secret(&self) -> String {
        format!("{}-superuser", self.resource)
    }

    /// The generated Secret with the management credentials.
    pub fn management_secret(&self) -> String {
        format!("{}-management", self.resource)
    }

    /// The Secret with each superuser login that may be in force.
    pub fn logins_secret(&self) -> String {
        format!("{}-logins", self.resource)
    }

    /// The Secret with Cassandra's certificates.
    pub fn keystore_secret(&self) -> String {
        format!("{}-keystore", self.resource)
    }

    /// The Secret with the certificates of the pods' doors.
    pub fn management_keystore_secret(&self) -> String {
        // With a dash, this would be the keystore of a cluster named `…-management`.
        format!("{}.management-api", self.resource)
    }

    /// The Secrets that only the operator may write.
    pub fn private_secrets(&self) -> [String; 3] {
        [self.logins_secret(), self.keystore_secret(), self.management_keystore_secret()]
    }

    /// The ConfigMap with the CAs that clients should trust.
    pub fn authorities(&self) -> String {
        format!("{}-ca", self.resource)
    }

    /// The NetworkPolicy that guards Icarus.
    pub fn network_policy(&self) -> String {
        format!("{}-icarus", self.resource)
    }

    /// The PodDisruptionBudget.
    pub fn budget(&self) -> String {
        self.resource.clone()
    }

    /// The ConfigMap that holds the ledger.
    pub fn ledger(&self) -> String {
        format!("{}-ledger", self.resource)
    }

    /// The ConfigMap that holds the roster.
    pub fn roster(&self) -> String {
        format!("{}-roster", self.resource)
    }

    /// The immutable ConfigMap with one revision of a rack's configuration.
    pub fn config(&self, rack: &RackId, revision: &str) -> String {
        format!("{}-{revision}", self.stateful_set(rack))
    }

    /// The labels that select the whole cluster.
    pub fn labels(&self) -> BTreeMap<String, String> {
        BTreeMap::from([(CLUSTER.to_owned(), self.resource.clone())])
    }

    /// The labels that select one datacenter.
    pub fn datacenter_labels(&self, datacenter: &str) -> BTreeMap<String, String> {
        let mut labels = self.labels();
        labels.insert(DATACENTER.to_owned(), label(datacenter));
        labels
    }

    /// The labels that select one rack.
    pub fn rack_labels(&self, rack: &RackId) -> BTreeMap<String, String> {
        let mut labels = self.datacenter_labels(&rack.datacenter);
        labels.insert(RACK.to_owned(), label(&rack.name));
        labels
    }
}
