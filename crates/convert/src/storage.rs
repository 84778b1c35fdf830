//! Volume claims.

use std::{collections::BTreeSet, path::Path};

use ringwright_api::COMMIT_LOG_VOLUME;
use serde_json::Value;

use crate::{
    draft::{Rack, put},
    field::Field,
    note::{
        NoteKind::{Check, Dropped},
        quoted,
    },
    probe,
};

const COMMIT_LOG_DIRECTORY: &str = "/var/lib/cassandra/commitlog";

pub(crate) fn size(field: &mut Field<'_>) -> Option<String> {
    let size = field.scalar()?;
    if probe::accepts_volume_size(&size) {
        return Some(size);
    }
    field.refuse(&format!("{} is not the size of a volume; write one such as 100Gi", quoted(&size)));
    None
}

/// Our form of a `PersistentVolumeClaimSpec`.
pub(crate) fn claim(mut spec: Field<'_>) -> Value {
    let mut claim = Value::Null;
    if !spec.is_set() {
        return claim;
    }
    let mut resources = spec.take("resources");
    let mut requests = resources.take("requests");
    put(&mut claim, "size", size(&mut requests.take("storage").required("the volume's size is missing; add one")));
    // Empty text is not absence here: it asks for a volume with no class.
    let mut class = spec.take("storageClassName");
    put(&mut claim, "storageClassName", if class.peek() == "" { class.any() } else { class.text().into() });
    put(&mut claim, "volumeAttributesClassName", spec.take("volumeAttributesClassName").text());
    put(&mut claim, "accessModes", spec.take("accessModes").texts());
    let mut selector = spec.take("selector");
    put(&mut claim, "matchLabels", selector.take("matchLabels").labels());

    let why = "left out: Ringwright's claims have no such field";
    selector.take("matchExpressions").leave(Check, why);
    resources.take("limits").leave(Check, why);
    spec.leave_all(&["dataSource", "dataSourceRef", "volumeName"], Check, why);
    let mut mode = spec.take("volumeMode");
    let kind = if mode.peek() == "Filesystem" { Dropped } else { Check };
    mode.leave(kind, "every volume is a file system");
    claim
}

/// The further claims of each node.
pub(crate) struct Volumes {
    commit_log_directory: String,
    names: BTreeSet<String>,
    /// The old name of the volume that is now `commitlog`.
    pub commit_log: Option<String>,
}

impl Volumes {
    /// `config` is the old operator's, and may have moved the commit log.
    pub fn new(config: &Value) -> Self {
        let directory = config["cassandra-yaml"]["commitlog_directory"].as_str().unwrap_or(COMMIT_LOG_DIRECTORY);
        Self { commit_log_directory: directory.to_owned(), names: BTreeSet::new(), commit_log: None }
    }

    /// `entry` has a `name`, a `mountPath` and a `pvcSpec`.
    pub fn add(&mut self, mut entry: Field<'_>, data_has_class: bool, rack: &mut Rack) {
        let (name, path) = name_and_path(&mut entry);
        let spec = entry.take("pvcSpec").required("this is missing; describe the volume's claim");
        if data_has_class && spec.peek()["storageClassName"].is_null() {
            spec.note(Check, "with no storageClassName, this now gets the data volume's class; name the one to use");
        }
        let mut volume = claim(spec);
        if !self.names.insert(name.clone()) {
            entry.refuse(&format!("another volume is named {} too; rename one", quoted(&name)));
        }
        let holds_commit_log = Path::new(&self.commit_log_directory).starts_with(&path);
        if name == COMMIT_LOG_VOLUME && self.commit_log.is_some() {
            entry.refuse("another volume holds the commit log; rename this one");
        } else if name == COMMIT_LOG_VOLUME || (holds_commit_log && self.commit_log.is_none()) {
            let message =
                format!("this is now the volume `{COMMIT_LOG_VOLUME}`, which Ringwright mounts for the commit log");
            entry.note(Check, &message);
            put(&mut volume, "name", COMMIT_LOG_VOLUME);
            self.commit_log = Some(name);
        } else {
            put(&mut volume, "name", name);
            put(&mut volume, "mountPath", path);
        }
        rack.set("storage.volumes", vec![volume]);
    }
}

pub(crate) fn name_and_path(entry: &mut Field<'_>) -> (String, String) {
    let mut text = |key| entry.take(key).required("this is missing; add it").text().unwrap_or_default();
    (text("name"), text("mountPath"))
}
