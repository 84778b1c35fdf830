//! The changes to the former manager's objects, each with what undoes it.

use std::collections::{BTreeMap, BTreeSet};

use ringwright_api::json::items;
use ringwright_api::{
    CassandraCluster,
    names::{self, Names},
};
use ringwright_planner::observation::INHERITED;
use ringwright_pod::{CQL_PORT, INTERNODE_PORT, PORT};
use serde_json::{Value, json};

use super::{
    Findings,
    racks::{Member, Rack, members},
    volumes::templates,
};
use crate::{
    Edit, Kind, Record, Survey,
    objects::{has_labels, name, selects, text},
    record::{FINALIZER, QUIET_UNTIL, Set, made_by_us},
    survey::RELEASE,
};

const POD_NAME: &str = "statefulset.kubernetes.io/pod-name";
const OPERATORS_PREFIX: &str = "cassandra.datastax.com/";

/// The merge patch that takes `patch` back from `object`.
fn undoing(patch: &Value, object: &Value) -> Value {
    match patch.as_object() {
        Some(fields) => fields.iter().map(|(key, value)| (key.clone(), undoing(value, &object[key]))).collect(),
        None => object.clone(),
    }
}

fn edit(kind: Kind, object: &Value, patch: Value) -> Edit {
    Edit { kind, name: name(object).to_owned(), undo: undoing(&patch, object), patch }
}

/// What is needed to make `object` again.
fn saved(object: &Value) -> Value {
    let kept =
        ["name", "labels", "annotations", "ownerReferences"].map(|field| (field, object["metadata"][field].clone()));
    json!({"metadata": Value::from_iter(kept), "spec": object["spec"]})
}

fn without(keys: impl IntoIterator<Item = impl Into<String>>) -> Value {
    keys.into_iter().map(|key| (key.into(), Value::Null)).collect()
}

fn keys(map: &Value) -> impl Iterator<Item = &String> {
    map.as_object().into_iter().flat_map(|map| map.keys())
}

struct Handover<'a> {
    survey: &'a Survey,
    racks: &'a [Rack<'a>],
    names: Names,
}

pub(super) fn record(survey: &Survey, racks: &[Rack], cluster: &CassandraCluster, findings: &mut Findings) -> Record {
    let it = Handover { survey, racks, names: cluster.names() };
    for monitor in survey.all(Kind::PodMonitor).iter().filter(|monitor| it.selects_any(&monitor["spec"]["selector"])) {
        findings.note(format!("PodMonitor {} will not select the new pods; see spec.prometheus", name(monitor)));
    }
    Record {
        sources: survey.sources.clone(),
        cluster: cluster.clone(),
        owners: survey
            .datacenters()
            .map(|one| json!({"metadata": {"name": name(one), "uid": one["metadata"]["uid"]}}))
            .collect(),
        releases: it.releases(findings),
        sets: racks.iter().map(|rack| it.set(rack)).collect(),
        edits: it.claims().chain(it.mounted(cluster)).chain(it.services(findings)).collect(),
        budgets: it.budgets(findings),
        policies: it.policies(findings),
    }
}

impl Handover<'_> {
    fn selects_any(&self, selector: &Value) -> bool {
        members(self.racks).any(|member| selects(selector, member.pod))
    }

    /// A running pod that `is_chosen`, and is none of the ring's.
    fn bystander(&self, is_chosen: impl Fn(&Value) -> bool) -> Option<&str> {
        let is_other = |pod: &&Value| pod["status"]["phase"] == "Running" && !self.survey.nodes.contains_key(name(pod));
        self.survey.all(Kind::Pod).iter().filter(is_other).find(|pod| is_chosen(pod)).map(name)
    }

    /// Helm finds a release by the labels of its Secrets. cass-operator does nothing during a datacenter's quiet period.
    fn releases(&self, findings: &mut Findings) -> Vec<Edit> {
        let mut edits = Vec::new();
        for datacenter in self.survey.datacenters() {
            let others: Vec<_> =
                items(&datacenter["metadata"]["finalizers"]).iter().filter(|one| *one != FINALIZER).collect();
            let annotations = json!({format!("{OPERATORS_PREFIX}delete-pvc"): "false", format!("{OPERATORS_PREFIX}no-finalizer"): "true"});
            let patches = [
                json!({"metadata": {"annotations": annotations, "finalizers": others}}),
                json!({"status": {"quietPeriod": QUIET_UNTIL}}),
            ];
            edits.extend(patches.map(|patch| edit(Kind::CassandraDatacenter, datacenter, patch)));
            findings.note(format!(
                "cass-operator is paused for {}, and --finalize deletes that resource",
                name(datacenter)
            ));
        }
        for release in self
            .survey
            .sets()
            .filter_map(|set| set["metadata"]["annotations"][RELEASE].as_str())
            .collect::<BTreeSet<_>>()
        {
            let stored = self
                .survey
                .all(Kind::Secret)
                .iter()
                .filter(|secret| has_labels(secret, &json!({"owner": "helm", "name": release})));
            edits
                .extend(stored.map(|secret| {
                    edit(Kind::Secret, secret, json!({"metadata": {"labels": {"owner": "ringwright"}}}))
                }));
            findings
                .note(format!("the release {release} is hidden from Helm, which would otherwise delete its objects"));
        }
        edits
    }

    fn set(&self, rack: &Rack) -> Set {
        let mut annotations = names::rack_annotations(&rack.id);
        annotations.insert(names::REVISION.to_owned(), INHERITED.to_owned());
        let marks = json!({"labels": self.names.rack_labels(&rack.id), "annotations": annotations});
        let mut template = rack.set["spec"]["template"].clone();
        ringwright_api::merge(&mut template, &json!({"metadata": marks}));
        // Otherwise Cassandra would wait for cass-operator, which is paused.
        let variables = template["spec"]["containers"]
            .as_array_mut()
            .into_iter()
            .flatten()
            .filter_map(|one| one.get_mut("env")?.as_array_mut());
        variables
            .flatten()
            .filter(|one| one["name"] == "MGMT_API_EXPLICIT_START")
            .for_each(|one| one["value"] = json!("false"));
        // It never relabels a pod that has started without it, and would then do nothing more for the datacenter.
        if let Some(state) = template["metadata"]["labels"].get_mut(format!("{OPERATORS_PREFIX}node-state")) {
            *state = json!("Started");
        }
        Set { saved: saved(rack.set), revision: rack.set["status"]["updateRevision"].clone(), marks, template }
    }

    /// Also the claims that a smaller rack has left. Their owners are never put back, since those will have gone.
    fn claims(&self) -> impl Iterator<Item = Edit> {
        self.survey.all(Kind::PersistentVolumeClaim).iter().filter_map(|claim| {
            let (start, _) = name(claim).rsplit_once('-').filter(|(_, ordinal)| ordinal.parse::<u16>().is_ok())?;
            let rack = self
                .racks
                .iter()
                .find(|rack| templates(rack).iter().any(|one| format!("{}-{}", name(one), name(rack.set)) == start))?;
            // cass-operator deletes claims by these.
            let mut labels =
                without(keys(&claim["metadata"]["labels"]).filter(|key| key.starts_with(OPERATORS_PREFIX)));
            ringwright_api::merge(&mut labels, &json!(self.names.rack_labels(&rack.id)));
            let mut edit = edit(
                Kind::PersistentVolumeClaim,
                claim,
                json!({"metadata": {"labels": labels, "annotations": names::rack_annotations(&rack.id)}}),
            );
            edit.patch["metadata"]["ownerReferences"] = Value::Null;
            Some(edit)
        })
    }

    /// The Secrets and ConfigMaps that the new pods or the clients need must not go with their owner.
    fn mounted(&self, cluster: &CassandraCluster) -> impl Iterator<Item = Edit> {
        let spec = json!(cluster.spec).to_string();
        let is_needed = move |object: &Value| {
            spec.contains(&json!(name(object)).to_string())
                || self.survey.login.as_ref().is_some_and(|(secret, _)| secret == name(object))
        };
        let all = [Kind::Secret, Kind::ConfigMap]
            .into_iter()
            .flat_map(|kind| self.survey.all(kind).iter().map(move |object| (kind, object)));
        let owned =
            all.filter(|(_, object)| self.survey.datacenters().any(|owner| crate::survey::is_owned_by(object, owner)));
        owned
            .filter(move |(_, object)| is_needed(object))
            .map(|(kind, object)| edit(kind, object, json!({"metadata": {"ownerReferences": null}})))
    }

    /// Our labels that select exactly the members that are `chosen`.
    fn selector_for(&self, chosen: impl Fn(&Member) -> bool) -> Option<BTreeMap<String, String>> {
        let first = self.racks.iter().find(|rack| rack.members.iter().any(&chosen))?;
        let is_exact = |labels: &BTreeMap<String, String>| {
            let has_them = |rack: &Rack| {
                labels.iter().all(|(key, value)| self.names.rack_labels(&rack.id).get(key) == Some(value))
            };
            self.racks.iter().all(|rack| rack.members.iter().all(|member| chosen(member) == has_them(rack)))
        };
        [self.names.datacenter_labels(&first.id.datacenter), self.names.labels(), self.names.rack_labels(&first.id)]
            .into_iter()
            .find(is_exact)
    }

    fn services(&self, findings: &mut Findings) -> Vec<Edit> {
        let mut edits = Vec::new();
        for service in self.survey.all(Kind::Service) {
            let (title, spec) = (name(service), &service["spec"]);
            let takes = |pod: &Value| keys(&spec["selector"]).next().is_some() && has_labels(pod, &spec["selector"]);
            let Some(member) = members(self.racks).find(|member| takes(member.pod)) else { continue };
            let is_headless = spec["clusterIP"] == "None";
            let one_pod = spec["selector"][POD_NAME]
                .as_str()
                .map(|pod| self.names.labels().into_iter().chain([(POD_NAME.to_owned(), pod.to_owned())]).collect());
            // A list of seeds may have more than it had.
            let ours = one_pod
                .or_else(|| self.selector_for(|member| takes(member.pod)))
                .or_else(|| is_headless.then(|| self.names.labels()));
            let Some(ours) = ours.filter(|_| self.bystander(takes).is_none()) else {
                findings.refuse(format!("Service {title} has to select one pod, one rack, one datacenter or the whole ring, and nothing else; change its selector"));
                continue;
            };
            let mut selector = without(keys(&spec["selector"]));
            ringwright_api::merge(&mut selector, &json!(ours));
            let mut patch = json!({"metadata": {"ownerReferences": null}, "spec": {"selector": selector, "ports": numbered(service, member, findings)}});
            if self.racks.iter().any(|rack| rack.set["spec"]["serviceName"] == title) {
                // In a cold start no pod is ready, and the seeds have to be found all the same.
                (patch["metadata"]["labels"], patch["spec"]["publishNotReadyAddresses"]) =
                    (json!(self.names.labels()), json!(true));
                if !is_headless {
                    findings.refuse(format!(
                        "Service {title} gives the pods no DNS names; make it again with `clusterIP: None`"
                    ));
                }
            }
            edits.push(edit(Kind::Service, service, patch));
        }
        edits
    }

    /// A pod that two budgets select cannot be evicted, and no budget is ever bypassed.
    fn budgets(&self, findings: &mut Findings) -> Vec<Value> {
        let theirs = self
            .survey
            .all(Kind::PodDisruptionBudget)
            .iter()
            .filter(|budget| self.selects_any(&budget["spec"]["selector"]));
        let replaced = theirs.inspect(|budget| match self.bystander(|pod| selects(&budget["spec"]["selector"], pod)) {
            Some(other) => findings.refuse(format!("PodDisruptionBudget {} also guards pod {other}, and a pod may have only one; take Cassandra's pods out of it", name(budget))),
            None => findings.note(format!("ours takes the place of PodDisruptionBudget {}", name(budget))),
        });
        replaced.map(saved).collect()
    }

    /// The new pods lack the old labels. Each policy that knows the old pods gets a twin that says the same of all.
    fn policies(&self, findings: &mut Findings) -> Vec<Value> {
        let port = |port: u16| json!([{"port": port, "protocol": "TCP"}]);
        let ours = json!({"matchLabels": self.names.labels()});
        let mut twins = Vec::new();
        for policy in self.survey.all(Kind::NetworkPolicy) {
            let (mut spec, guards_them) = (policy["spec"].clone(), self.selects_any(&policy["spec"]["podSelector"]));
            for (rules, peers) in [("ingress", "from"), ("egress", "to")] {
                let all = spec.get_mut(rules).and_then(Value::as_array_mut).into_iter().flatten();
                for peers in all.filter_map(|rule| rule.get_mut(peers)?.as_array_mut()) {
                    let names_them = peers
                        .iter()
                        .any(|peer| peer["namespaceSelector"].is_null() && self.selects_any(&peer["podSelector"]));
                    peers.extend(names_them.then(|| json!({"podSelector": ours})));
                }
            }
            if guards_them {
                let operator =
                    json!([{"namespaceSelector": {}, "podSelector": {"matchLabels": {names::OPERATOR: "true"}}}]);
                let ingress = [json!({"ports": port(PORT)}), json!({"ports": port(CQL_PORT), "from": operator})];
                let egress = [json!({"ports": port(PORT), "to": [{"podSelector": ours}]})];
                spec["ingress"] = items(&spec["ingress"]).iter().cloned().chain(ingress).collect();
                spec["egress"] = items(&spec["egress"]).iter().cloned().chain(egress).collect();
                spec["podSelector"] = ours.clone();
            } else if spec == policy["spec"] {
                continue;
            }
            let title = format!("{}-ringwright", name(policy));
            findings.note(format!("NetworkPolicy {title} says of the new pods what {} says of the old; policies in other namespaces are not read", name(policy)));
            // With the cluster's label, the resource would own it.
            let mut metadata = made_by_us(&self.names, &title);
            metadata["labels"].as_object_mut().map(|labels| labels.remove(names::CLUSTER));
            twins.push(json!({"metadata": metadata, "spec": spec}));
        }
        twins
    }
}

/// The Service's ports, with numbers in place of names that our pods may lack.
fn numbered(service: &Value, member: &Member, findings: &mut Findings) -> Value {
    let declared = || items(&member.pod["spec"]["containers"]).iter().flat_map(|container| items(&container["ports"]));
    let mut ports = service["spec"]["ports"].clone();
    for port in ports.as_array_mut().into_iter().flatten() {
        if let Some(named) = declared().find(|one| one["name"].is_string() && one["name"] == port["targetPort"]) {
            port["targetPort"] = named["containerPort"].clone();
        }
        if port["targetPort"] != CQL_PORT && port["targetPort"] != INTERNODE_PORT {
            findings.note(format!(
                "nothing will listen behind port `{}` ({}) of Service {}",
                text(&port["name"]),
                port["port"],
                name(service)
            ));
        }
    }
    ports
}
