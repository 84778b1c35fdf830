//! One rack's pod and settings as the operator would make them, and the way back to the field that a user wrote.

use std::cell::OnceCell;

use ringwright_planner::{Name, RackId};
use serde_json::{Map, Value, json};

use crate::json::items;
use crate::{
    CassandraCluster, Overrides, RackSettings, pod,
    problem::{Path, Problems},
};

/// The operator's own image is not known offline, and no user would write this one.
const LAUNCHER_IMAGE: &str = "<launcher>";

/// A place in a rack's settings. It finds an item of a list by its key, since each level has its own order.
#[derive(Clone, Default)]
pub(super) struct Place(Vec<Step>);

#[derive(Clone)]
enum Step {
    Field(String),
    Item(&'static str, String),
}

impl Place {
    /// The place behind these fields, which are separated by dots.
    pub fn at(fields: &str) -> Self {
        fields.split('.').fold(Self::default(), |place, field| place.field(field))
    }

    pub fn pod() -> Self {
        Self::at("podTemplate.spec")
    }

    pub fn field(&self, name: &str) -> Self {
        Self([&self.0[..], &[Step::Field(name.to_owned())]].concat())
    }

    pub fn item(&self, key: &'static str, value: &str) -> Self {
        Self([&self.0[..], &[Step::Item(key, value.to_owned())]].concat())
    }

    pub fn named(&self, name: &str) -> Self {
        self.item("name", name)
    }

    /// How many steps `value` has, and the path to here. That ends early where a list lacks the item.
    fn follow(&self, mut value: &Value, mut path: Path) -> (usize, Path) {
        let mut found = 0;
        for step in &self.0 {
            match step {
                Step::Field(name) => (value, path) = (&value[name], path.field(name)),
                Step::Item(key, wanted) => {
                    // Of two with one key, the later wins.
                    let Some(index) = items(value).iter().rposition(|item| item[key] == *wanted) else { break };
                    (value, path) = (&value[index], path.item(index));
                }
            }
            found += usize::from(!value.is_null());
        }
        (found, path)
    }
}

pub(super) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// A container of the merged pod.
pub(super) struct Container<'a> {
    pub name: &'a str,
    pub is_init: bool,
    pub merged: &'a Value,
    /// The same container without the user's template. It is null for one that they added.
    pub own: &'a Value,
}

impl Container<'_> {
    pub fn place(&self) -> Place {
        Place::pod().field(if self.is_init { "initContainers" } else { "containers" }).named(self.name)
    }

    pub fn is_ours(&self) -> bool {
        !self.own.is_null()
    }

    pub fn is_main(&self) -> bool {
        self.is_ours() && self.name == pod::CONTAINER
    }

    pub fn is_installer(&self) -> bool {
        self.is_ours() && self.name == pod::INSTALLER
    }

    /// Whether this is Icarus.
    pub fn is_sidecar(&self) -> bool {
        self.is_ours() && !self.is_init && !self.is_main() && self.name != pod::BACKUP_CONTAINER
    }
}

pub(super) struct Merged<'a> {
    /// What messages call the rack.
    pub name: String,
    pub settings: RackSettings,
    /// The pod's `spec`.
    pub pod: Value,
    /// The same without the user's template, if there is one.
    own: Option<Value>,
    levels: Vec<(Path, &'a Overrides)>,
    /// The levels as JSON, which only a refusal needs.
    written: OnceCell<Vec<Value>>,
}

/// What racks have in common if checking one checks all. A rack with settings of its own is like no other.
pub(super) fn likeness(cluster: &CassandraCluster, id: &RackId) -> Option<(Name, Option<String>)> {
    let datacenter = cluster.spec.datacenters.iter().find(|datacenter| datacenter.name == *id.datacenter)?;
    let rack = datacenter.racks.iter().flatten().find(|rack| rack.name == *id.name)?;
    (rack.overrides == Overrides::default()).then(|| (id.datacenter.clone(), rack.zone.clone()))
}

impl<'a> Merged<'a> {
    pub fn new(cluster: &'a CassandraCluster, id: &RackId, name: String) -> Self {
        let spec = Path::default().at("spec");
        let mut levels = vec![(spec.clone(), &cluster.spec.defaults)];
        let mut datacenters = cluster.spec.datacenters.iter().enumerate();
        if let Some((index, datacenter)) = datacenters.find(|(_, datacenter)| datacenter.name == *id.datacenter) {
            let path = spec.field("datacenters").item(index);
            levels.push((path.clone(), &datacenter.overrides));
            let rack = datacenter.racks.iter().flatten().enumerate().find(|(_, rack)| rack.name == *id.name);
            levels.extend(rack.map(|(index, rack)| (path.field("racks").item(index), &rack.overrides)));
        }
        let settings = cluster.spec.rack_settings(id);
        let make = |settings| pod::template(cluster, id, settings, LAUNCHER_IMAGE, pod::DEFAULT_USER)["spec"].take();
        let plain =
            (!settings.pod_template.is_empty()).then(|| RackSettings { pod_template: Map::new(), ..settings.clone() });
        let own = plain.as_ref().map(|plain| {
            let mut own = make(plain);
            // This name has the revision in it, which the template is a part of.
            let [without, with] = [plain, &settings].map(|settings| cluster.names().config(id, &settings.revision()));
            let volumes = own["volumes"].as_array_mut().into_iter().flatten();
            for name in volumes.filter_map(|volume| volume.pointer_mut("/configMap/name")) {
                if *name == without {
                    *name = json!(with);
                }
            }
            own
        });
        let pod = make(&settings);
        Self { name, settings, pod, own, levels, written: OnceCell::new() }
    }

    /// The pod's `spec` without the user's template.
    pub fn own(&self) -> &Value {
        self.own.as_ref().unwrap_or(&self.pod)
    }

    pub fn containers(&self) -> impl Iterator<Item = Container<'_>> {
        ["containers", "initContainers"].into_iter().flat_map(move |list| {
            items(&self.pod[list]).iter().map(move |merged| {
                let own = items(&self.own()[list]).iter().find(|own| own["name"] == merged["name"]);
                let (name, own) = (text(&merged["name"]), own.unwrap_or(&Value::Null));
                Container { name, is_init: list == "initContainers", merged, own }
            })
        })
    }

    fn search(&self, place: &Place) -> (usize, Path) {
        let written = self.written.get_or_init(|| self.levels.iter().map(|(_, level)| json!(level)).collect());
        let found = self.levels.iter().zip(written).map(|((path, _), level)| place.follow(level, path.clone()));
        // Of equals this takes the last, as merging does.
        found.max_by_key(|(steps, _)| *steps).unwrap_or_default()
    }

    /// The field that decides the value at `place`, or else the nearest to where it would be written.
    pub fn origin(&self, place: &Place) -> Path {
        self.search(place).1
    }

    /// The field that decides the value at `place`, if the user wrote one.
    pub fn written(&self, place: &Place) -> Option<Path> {
        let (steps, path) = self.search(place);
        (steps == place.0.len()).then_some(path)
    }

    /// Refuses what the user wrote at `place`. Finding it takes a search, which a full list can do without.
    pub fn forbid(&self, place: &Place, message: impl Into<String>, problems: &mut Problems) {
        if !problems.is_full() {
            match self.written(place) {
                Some(path) => problems.forbid(path, message),
                None => problems.add(self.origin(place), message),
            }
        }
    }

    /// Like [`Self::forbid`], where leaving the field out is no cure.
    pub fn refuse(&self, place: &Place, message: impl Into<String>, problems: &mut Problems) {
        if !problems.is_full() {
            problems.add(self.origin(place), message);
        }
    }
}
