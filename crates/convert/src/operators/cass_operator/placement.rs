//! Which workers each rack may use.

use serde_json::{Map, Value, json};

use crate::{
    draft::{Rack, put},
    field::Field,
    note::NoteKind::{Check, Dropped},
    pod::{self, ZONE},
};

const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";
const OLD_ZONE: &str = "failure-domain.beta.kubernetes.io/zone";

/// What holds for the whole datacenter.
pub(super) struct Placement {
    selector: Map<String, Value>,
    labels: Map<String, Value>,
    affinity: Affinity,
    pod_affinity: Map<String, Value>,
    tolerations: Vec<Value>,
    shares_workers: bool,
}

/// The lists that a rack adds to.
#[derive(Clone, Default)]
struct Affinity {
    required_workers: Vec<Value>,
    preferred_workers: Vec<Value>,
    required_apart: Vec<Value>,
    preferred_apart: Vec<Value>,
}

impl Affinity {
    fn add(&mut self, affinity: &mut Field<'_>) {
        let (mut workers, mut apart) = (affinity.take("nodeAffinity"), affinity.take("podAntiAffinity"));
        self.required_workers.extend(workers.take(REQUIRED).take("nodeSelectorTerms").list());
        self.preferred_workers.extend(workers.take(PREFERRED).list());
        self.required_apart.extend(apart.take(REQUIRED).list());
        self.preferred_apart.extend(apart.take(PREFERRED).list());
    }
}

/// `pod` is the `spec` of `podTemplateSpec`.
pub(super) fn read(spec: &mut Field<'_>, pod: &mut Field<'_>) -> Placement {
    let mut selector = spec.take("nodeSelector").labels();
    if selector.is_empty() {
        selector = pod.take("nodeSelector").labels();
    }
    pod.take("nodeSelector").leave(Dropped, "cass-operator replaced this with spec.nodeSelector");
    pod.take("tolerations").leave(Dropped, "cass-operator replaced these with spec.tolerations");
    let (mut own, mut affinity) = (pod.take("affinity"), Affinity::default());
    affinity.add(&mut own);
    Placement {
        selector,
        labels: spec.take("nodeAffinityLabels").labels(),
        affinity,
        pod_affinity: own.take("podAffinity").map(),
        tolerations: spec.take("tolerations").list(),
        shares_workers: spec.take("allowMultipleNodesPerWorker").flag().unwrap_or(false),
    }
}

impl Placement {
    pub fn racks(&self, mut racks: Field<'_>, base: &Rack) -> Vec<Rack> {
        let mut entries = racks.items();
        if entries.is_empty() {
            entries.push(Field::root(json!({"name": "default"}), racks.log));
        }
        entries.into_iter().map(|entry| self.rack(entry, base.clone())).collect()
    }

    fn rack(&self, mut entry: Field<'_>, mut rack: Rack) -> Rack {
        rack.name = entry.take("name").required("this is missing; name the rack").text().unwrap_or_default();
        let mut labels = self.labels.clone();
        labels.extend(entry.take("nodeAffinityLabels").labels());
        let mut field = entry.take("zone");
        if let Some(zone) = field.text() {
            let key = if labels.contains_key(ZONE) { OLD_ZONE } else { ZONE };
            if key == ZONE {
                field.note(Check, &format!("this now selects workers by {ZONE}, not by {OLD_ZONE}"));
            }
            labels.remove(OLD_ZONE);
            labels.insert(key.to_owned(), zone.into());
        }
        let (mut own, mut affinity) = (entry.take("affinity"), self.affinity.clone());
        affinity.add(&mut own);
        own.take("podAffinity").leave(Dropped, "cass-operator did not apply this to a rack");

        // cass-operator makes the labels one more term, and a worker has to match only one term. A selector would
        // demand both, and could hold only one value for a key.
        let conflicts = labels.iter().any(|(key, value)| self.selector.get(key).is_some_and(|other| other != value));
        let mut selector = self.selector.clone();
        if labels.is_empty() || (affinity.required_workers.is_empty() && !conflicts) {
            selector.extend(labels);
        } else {
            let each = labels.iter().map(|(key, value)| json!({"key": key, "operator": "In", "values": [value]}));
            affinity.required_workers.insert(0, json!({"matchExpressions": each.collect::<Value>()}));
        }
        pod::select_workers(selector, entry.log, &mut rack);

        let mut all = Value::Null;
        put(&mut all, &format!("nodeAffinity.{REQUIRED}.nodeSelectorTerms"), affinity.required_workers);
        put(&mut all, &format!("nodeAffinity.{PREFERRED}"), affinity.preferred_workers);
        put(&mut all, &format!("podAntiAffinity.{REQUIRED}"), affinity.required_apart);
        put(&mut all, &format!("podAntiAffinity.{PREFERRED}"), affinity.preferred_apart);
        put(&mut all, "podAffinity", self.pod_affinity.clone());
        rack.set_pod("affinity", all);
        rack.set_pod("tolerations", self.tolerations.clone());
        rack.share("allowSharedWorkers", self.shares_workers.then_some(true));
        rack
    }
}
