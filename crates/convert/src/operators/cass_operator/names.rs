//! The names that cass-operator gives its objects.

use std::collections::BTreeSet;

use crate::{clash::Object, draft::Rack};

pub(super) struct Names {
    cluster: String,
    datacenter: String,
    resource: String,
}

/// It joins the stretches of `name` that would be valid by themselves: `My Cluster_1` gives `mycluster-1`.
fn cleaned(name: &str, may_start: fn(&char) -> bool) -> String {
    let name = name.to_lowercase().replace('_', "-");
    let stretches = name.split(|c: char| !c.is_ascii_alphanumeric() && c != '-');
    stretches.map(|stretch| stretch.trim_start_matches(|c| !may_start(&c)).trim_end_matches('-')).collect()
}

impl Names {
    /// `stored` is the datacenter's name in the status, which older clusters' objects go by.
    pub fn new(cluster: &str, resource: &str, stored: Option<&str>) -> Self {
        let datacenter = stored.filter(|name| !name.is_empty()).unwrap_or(resource);
        let label = |name| cleaned(name, char::is_ascii_alphabetic);
        Self { cluster: label(cluster), datacenter: label(datacenter), resource: resource.to_owned() }
    }

    pub fn superuser(&self) -> String {
        format!("{}-superuser", self.cluster)
    }

    pub fn key_store(&self) -> String {
        format!("{}-keystore", self.datacenter)
    }

    pub fn objects(&self, racks: &[Rack]) -> BTreeSet<Object> {
        let stem = format!("{}-{}", self.cluster, self.datacenter);
        let services = ["", "-all-pods", "-additional-seed", "-node-port"];
        let mut objects = BTreeSet::from(services.map(|kind| Object::Service(format!("{stem}{kind}-service"))));
        objects.insert(Object::Service(format!("{}-seed-service", self.cluster)));
        objects.extend([self.superuser(), self.key_store()].map(Object::Secret));
        objects.insert(Object::Budget(format!("{}-pdb", self.resource)));
        let rack_name = |rack: &Rack| cleaned(&rack.name, char::is_ascii_alphanumeric);
        objects.extend(racks.iter().map(|rack| Object::StatefulSet(format!("{stem}-{}-sts", rack_name(rack)))));
        objects
    }
}
