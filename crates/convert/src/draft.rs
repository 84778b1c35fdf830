//! What a reader makes of one old resource: every rack with all of its settings, in the shape of our spec.

use std::collections::BTreeSet;

use ringwright_api::merge;
use serde_json::{Value, json};

use crate::{clash::Object, field::Field};

/// Every rack gets a copy of the resource's settings, and the copies have to fit into memory.
const MAX_COPIED_BYTES: usize = 16 << 20;
const MAX_RACKS: usize = 32 * 64;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Operator {
    DataStax,
    CassKop,
    Instaclustr,
}

pub(crate) struct Draft {
    pub operator: Operator,
    /// Cassandra's `cluster_name`.
    pub cluster_name: String,
    pub namespace: Option<String>,
    pub racks: Vec<Rack>,
    /// What the old operator made for it.
    pub objects: BTreeSet<Object>,
}

#[derive(Clone, Default)]
pub(crate) struct Rack {
    pub datacenter: String,
    pub name: String,
    pub nodes: u32,
    pub zone: Option<String>,
    /// `storage`, `resources`, `config` and `podTemplate`.
    pub settings: Value,
    /// The parts of our resource that hold for the whole cluster, as this rack needs them.
    pub shared: Value,
}

impl Rack {
    pub fn set(&mut self, path: &str, value: impl Into<Value>) {
        put(&mut self.settings, path, value);
    }

    /// Sets a field of `spec` for the whole cluster.
    pub fn share(&mut self, path: &str, value: impl Into<Value>) {
        put(&mut self.shared, &format!("spec.{path}"), value);
    }

    pub fn set_pod(&mut self, path: &str, value: impl Into<Value>) {
        self.set(&format!("podTemplate.spec.{path}"), value);
    }

    /// Sets a field of the Cassandra container.
    pub fn set_container(&mut self, path: &str, value: impl Into<Value>) {
        let mut container = Value::Null;
        put(&mut container, path, value);
        if !container.is_null() {
            put(&mut container, "name", "cassandra");
            self.set_pod("containers", vec![container]);
        }
    }

    /// Adds a volume of the pod, such as a Secret, and mounts it in the Cassandra container.
    pub fn mount(&mut self, name: &str, mut source: Value, path: &str) {
        put(&mut source, "name", name);
        self.set_pod("volumes", vec![source]);
        self.set_container("volumeMounts", json!([{"name": name, "mountPath": path}]));
    }
}

/// Merges `value` in at a path of keys that are separated by dots. Null, an empty map and an empty list add nothing.
pub(crate) fn put(target: &mut Value, path: &str, value: impl Into<Value>) {
    let value = value.into();
    if !value.is_null() && value != json!({}) && value != json!([]) {
        merge(target, &path.rsplit('.').fold(value, |inner, key| json!({key: inner})));
    }
}

/// Whether the resource can be copied for this many racks. If not, it is refused.
pub(crate) fn has_room(resource: &Field<'_>, racks: usize) -> bool {
    let bytes = resource.peek()["spec"].to_string().len();
    let fits = racks <= MAX_RACKS && bytes.saturating_mul(racks) <= MAX_COPIED_BYTES;
    if !fits {
        resource.refuse(&format!("{racks} rack(s) with {bytes} bytes of settings are too much; use fewer of either"));
    }
    fits
}

/// The first racks take the remainder.
pub(crate) fn spread(nodes: u32, racks: &mut [Rack]) {
    let shares = ringwright_planner::split_racks(nodes, u32::try_from(racks.len()).unwrap_or(u32::MAX));
    racks.iter_mut().zip(shares).for_each(|(rack, share)| rack.nodes = share);
}

/// `text` as the name of a resource or a volume.
pub(crate) fn label(text: &str) -> String {
    let words: Vec<_> =
        text.split(|c: char| !c.is_ascii_alphanumeric() && c != '-').filter(|word| !word.is_empty()).collect();
    let name: String = words.join("-").to_ascii_lowercase().trim_start_matches('-').chars().take(63).collect();
    Some(name.trim_end_matches('-')).filter(|name| !name.is_empty()).unwrap_or("cassandra").to_owned()
}
