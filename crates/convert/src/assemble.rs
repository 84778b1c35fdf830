//! Joins the drafts of each cluster into one short resource.

use std::collections::{BTreeMap, BTreeSet};

use ringwright_api::CassandraCluster;
use serde_json::{Map, Value, json};

use crate::{
    clash,
    draft::{Draft, Rack, label, put, spread},
    hoist::hoist,
    note::{
        Log,
        NoteKind::{self, Check},
        excerpt, quoted,
    },
    trim,
};

/// Unless every datacenter asks for one of these, the cluster keeps our default, which is the safer value.
const UNANIMOUS: [&str; 5] = [
    "spec.authentication.enabled",
    "spec.allowSharedWorkers",
    "spec.stopped",
    "spec.storage.whenDeleted",
    "spec.tuneKernel",
];
/// These get the items of every datacenter.
const UNITED: [&str; 2] = ["spec.extraSeeds", "spec.image.pullSecrets"];

pub(crate) fn clusters(drafts: Vec<Draft>, all: &mut Log) -> Vec<CassandraCluster> {
    let mut groups: BTreeMap<_, Vec<Draft>> = BTreeMap::new();
    for draft in drafts {
        groups.entry((draft.namespace.clone(), draft.cluster_name.clone(), draft.operator)).or_default().push(draft);
    }
    let (mut clusters, mut names, mut rings) = (Vec::new(), BTreeSet::new(), BTreeSet::new());
    for ((namespace, cluster_name, operator), drafts) in groups {
        let name = label(&cluster_name);
        let log = Log::about(format!("the new {name}"));
        if name != cluster_name {
            let message = format!("this is made from {}, which Cassandra still gets as it is", quoted(&cluster_name));
            log.note(NoteKind::Default, "metadata.name", &message);
        }
        if !names.insert((namespace.clone(), name.clone())) {
            log.refuse("metadata.name", "two clusters would get this name; convert them separately, and rename one");
        } else if !rings.insert((cluster_name.clone(), operator)) {
            let advice = "if they are one ring, give their manifests one namespace and convert again";
            log.note(
                Check,
                "",
                &format!("a cluster in another namespace has this name too, and is kept apart; {advice}"),
            );
        }
        let mut resource = json!({"metadata": {"name": name}, "spec": {"clusterName": cluster_name}});
        put(&mut resource, "metadata.namespace", namespace);
        clusters.extend(cluster(resource, drafts, &log));
        all.absorb(log);
    }
    clusters
}

fn cluster(mut resource: Value, drafts: Vec<Draft>, log: &Log) -> Option<CassandraCluster> {
    let (mut datacenters, mut objects) = (Vec::<Vec<Rack>>::new(), BTreeSet::new());
    for draft in drafts {
        objects.extend(draft.objects);
        datacenters.extend(draft.racks.chunk_by(|a, b| a.datacenter == b.datacenter).map(<[Rack]>::to_vec));
    }
    let wishes: Vec<_> = datacenters.iter().flatten().map(|rack| (rack, &rack.shared)).collect();
    ringwright_api::merge(&mut resource, &agree("", &wishes, wishes.len(), log));
    put(&mut resource, "spec", layout(datacenters));
    if log.has_refusals() {
        return None;
    }
    let cluster = trim::cluster(resource, log)?;
    note_default_tls(&cluster, log);
    clash::report(&cluster, &objects, log);
    Some(cluster)
}

fn note_default_tls(cluster: &CassandraCluster, log: &Log) {
    if cluster.spec.encrypts_internode() {
        let message = "nodes now talk to each other with TLS, unless you add spec.extraSeeds or set this to false";
        log.note(Check, "spec.tls.internode", message);
    }
    if cluster.spec.offers_client_tls() && !cluster.spec.encrypts_clients() {
        log.note(Check, "spec.tls.client", "clients are now offered TLS, and can still connect without it");
    }
}

/// The one value at `path` for the whole cluster. `wishes` are the racks that have one, out of `racks`.
fn agree(path: &str, wishes: &[(&Rack, &Value)], racks: usize, log: &Log) -> Value {
    let Some(&(first, value)) = wishes.first() else { return Value::Null };
    if wishes.iter().all(|(_, value)| value.is_object()) {
        let mut by_key: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (rack, fields) in wishes {
            for (key, value) in fields.as_object().into_iter().flatten() {
                by_key.entry(key).or_default().push((*rack, value));
            }
        }
        let dot = if path.is_empty() { "" } else { "." };
        let agreed = by_key.iter().map(|(key, wishes)| (*key, agree(&format!("{path}{dot}{key}"), wishes, racks, log)));
        let agreed = agreed.filter(|(_, value)| !value.is_null() && *value != json!({}));
        return agreed.map(|(key, value)| (key.clone(), value)).collect();
    }
    if UNITED.contains(&path) {
        let mut seen = BTreeSet::new();
        let items = wishes.iter().filter_map(|(_, list)| list.as_array()).flatten();
        return items.filter(|item| seen.insert(item.as_str())).cloned().collect();
    }
    let (field, datacenter) = (excerpt(path), quoted(&first.datacenter));
    match wishes.iter().find(|(_, other)| *other != value) {
        Some((other, _)) if path == "spec.version" => {
            let other = quoted(&other.datacenter);
            log.refuse(path, &format!("{datacenter} and {other} differ; choose one with --cassandra-version"));
        }
        None if wishes.len() == racks => {}
        None if path.starts_with("metadata.") => {}
        None if UNANIMOUS.contains(&path) => {
            log.note(
                Check,
                path,
                &format!("this holds for the whole cluster, and not all of it had {value}; left out"),
            );
            return Value::Null;
        }
        _ => {
            let rack = quoted(&first.name);
            log.note(
                Check,
                &field,
                &format!("this differed within the cluster; all now get that of {rack} in {datacenter}"),
            );
        }
    }
    value.clone()
}

/// `datacenters`, and the settings that all of them share.
fn layout(datacenters: Vec<Vec<Rack>>) -> Value {
    // The spec needs a size of its own, even if every datacenter overrides it.
    let size = datacenters.iter().flatten().next().map(|rack| rack.settings["storage"]["size"].clone());
    let (mut settings, identities): (Vec<_>, Vec<_>) = datacenters.into_iter().map(datacenter).unzip();
    let mut spec = Value::from(hoist(&mut settings.iter_mut().collect::<Vec<_>>()));
    put(&mut spec, "storage.size", size);
    put(&mut spec, "datacenters", identities.into_iter().zip(settings).map(with_settings).collect::<Value>());
    spec
}

fn with_settings((mut identity, settings): (Value, Map<String, Value>)) -> Value {
    ringwright_api::merge(&mut identity, &settings.into());
    identity
}

/// The settings that its racks share, and the rest of it.
fn datacenter(mut racks: Vec<Rack>) -> (Map<String, Value>, Value) {
    let own = |rack: &mut Rack| if let Value::Object(settings) = rack.settings.take() { settings } else { Map::new() };
    let mut settings: Vec<_> = racks.iter_mut().map(own).collect();
    let common = hoist(&mut settings.iter_mut().collect::<Vec<_>>());
    let size = even_size(&racks);
    let identities = racks.iter().map(|rack| {
        let mut identity = json!({"name": rack.name});
        put(&mut identity, "zone", rack.zone.clone());
        put(&mut identity, "size", size.is_none().then_some(rack.nodes));
        identity
    });
    let mut identity = json!({"name": racks.first().map(|rack| &rack.datacenter)});
    put(&mut identity, "size", size);
    put(&mut identity, "racks", identities.zip(settings).map(with_settings).collect::<Value>());
    (common, identity)
}

/// The datacenter's size, if the planner would spread it as it is. It gives the remainder to the first racks by name.
fn even_size(racks: &[Rack]) -> Option<u32> {
    let size = racks.iter().try_fold(0_u32, |sum, rack| sum.checked_add(rack.nodes))?;
    let mut actual: Vec<_> = racks.iter().collect();
    actual.sort_by_key(|rack| &rack.name);
    let mut planned = vec![Rack::default(); racks.len()];
    spread(size, &mut planned);
    actual.iter().zip(planned).all(|(actual, planned)| actual.nodes == planned.nodes).then_some(size)
}
