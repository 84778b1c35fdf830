//! Where a node's directories are on its claims. No file is ever moved, so our pods have to find each in place.

use std::path::{Component, Path, PathBuf};

use ringwright_api::json::items;
use ringwright_api::{COMMIT_LOG_VOLUME, Quantity};
use ringwright_pod::mounts::DATA;
use serde_json::{Value, json};

use super::{
    BY_DATACENTER, Findings,
    racks::{Member, Rack},
};
use crate::{
    Kind, Survey,
    objects::{name, text},
};

/// The official image has a link to [`DATA`] here.
const DATA_LINK: &str = "/opt/cassandra/data";

/// A directory within a volume of the pod.
#[derive(Clone, PartialEq)]
pub(super) struct Place<'a> {
    pub mount: &'a Value,
    path: PathBuf,
}

impl<'a> Place<'a> {
    pub fn of(member: &Member<'a>, directory: &str) -> Option<Self> {
        let mut path = PathBuf::new();
        Path::new(directory).components().for_each(|part| {
            if part == Component::ParentDir {
                path.pop();
            } else {
                path.push(part)
            }
        });
        let within = |path: &Path| {
            let mounts =
                items(&member.container()["volumeMounts"]).iter().filter(|mount| mount["subPathExpr"].is_null());
            let holders = mounts.filter_map(|mount| Some((mount, path.strip_prefix(text(&mount["mountPath"])).ok()?)));
            let (mount, rest) = holders.min_by_key(|(_, rest)| rest.components().count())?;
            Some(Self { mount, path: Path::new(text(&mount["subPath"])).join(rest) })
        };
        within(&path).or_else(|| within(&Path::new(DATA).join(path.strip_prefix(DATA_LINK).ok()?)))
    }

    pub fn volume(&self) -> &'a str {
        text(&self.mount["name"])
    }

    /// The place that holds this one, if this is its `folder`.
    fn above(&self, folder: &str) -> Option<Self> {
        Some(Self { path: self.path.parent().filter(|_| self.path.ends_with(folder))?.to_owned(), ..self.clone() })
    }

    fn is(&self, other: &Self) -> bool {
        (self.volume(), &self.path) == (other.volume(), &other.path)
    }

    pub fn as_inherited(&self) -> Value {
        json!({"claimTemplate": self.volume(), "subPath": self.path.to_str().filter(|path| !path.is_empty())})
    }
}

/// What our pods have to mount.
#[derive(PartialEq)]
pub(super) struct Layout<'a> {
    pub data: Place<'a>,
    pub commit_log: Option<Place<'a>>,
}

pub(super) fn templates<'a>(rack: &Rack<'a>) -> &'a [Value] {
    items(&rack.set["spec"]["volumeClaimTemplates"])
}

impl<'a> Layout<'a> {
    pub fn of(rack: &Rack<'a>, member: &Member<'a>) -> Result<Self, String> {
        let root = |setting: &str, directory: &str, folder: &str| {
            let place = Place::of(member, directory).filter(|place| {
                !directory.contains(',') && templates(rack).iter().any(|one| name(one) == place.volume())
            });
            place.and_then(|place| place.above(folder)).ok_or_else(|| {
                format!("{setting} of {} is `{directory}`, and has to be one folder named `{folder}` on a claim of its StatefulSet; move it there, or {BY_DATACENTER}", name(member.pod))
            })
        };
        let data = root("data_file_directories", &member.data_directories(), "data")?;
        let log = root("commitlog_directory", member.setting("commitlog_directory"), "commitlog")?;
        let is_apart = log.volume() != data.volume();
        let has_namesake = templates(rack).iter().map(name).any(|one| one == COMMIT_LOG_VOLUME && one != log.volume());
        if !(is_apart || log.is(&data))
            || has_namesake
            || !member.setting("local_system_data_file_directory").is_empty()
        {
            return Err(format!(
                "{} has to keep all its tables in one folder, and its commit log beside that or on a claim of its own; move them, or {BY_DATACENTER}",
                name(member.pod)
            ));
        }
        Ok(Self { commit_log: is_apart.then_some(log), data })
    }

    /// Where our pod finds what the old one had at `directory`, if that is on a claim.
    pub fn moved(&self, rack: &Rack, member: &Member, directory: &str) -> Option<String> {
        let place = Place::of(member, directory)?;
        let roots = [(&self.data, DATA)]
            .into_iter()
            .chain(self.commit_log.iter().map(|log| (log, ringwright_pod::mounts::COMMIT_LOG)));
        match roots.into_iter().find(|(root, _)| root.volume() == place.volume()) {
            Some((root, mount)) => {
                Some(Path::new(mount).join(place.path.strip_prefix(&root.path).ok()?).display().to_string())
            }
            None => templates(rack)
                .iter()
                .any(|one| name(one) == place.volume() && place.mount["subPath"].is_null())
                .then(|| directory.to_owned()),
        }
    }

    /// The rack's `storage`. A claim may have grown since its template was written.
    pub fn storage(&self, survey: &Survey, rack: &Rack, member: &Member, findings: &mut Findings) -> Value {
        let (mut storage, mut further) = (Value::Null, Vec::new());
        for template in templates(rack) {
            let title = name(template);
            let claims: Option<Vec<_>> = rack.members.iter().map(|member| claim(survey, title, member)).collect();
            let Some(claims) = claims else {
                findings.refuse(format!(
                    "a claim `{title}` of StatefulSet {} is missing or being deleted; restore it",
                    name(rack.set)
                ));
                continue;
            };
            let size = claims
                .iter()
                .map(|claim| text(&claim["spec"]["resources"]["requests"]["storage"]))
                .min_by_key(|size| Quantity::from(*size).value());
            let (spec, class) = (&template["spec"], claims.first().map(|claim| &claim["spec"]["storageClassName"]));
            let mut volume = json!({"size": size, "storageClassName": class, "accessModes": spec["accessModes"], "matchLabels": spec["selector"]["matchLabels"]});
            if title == self.data.volume() {
                storage = volume;
                continue;
            } else if self.commit_log.as_ref().is_some_and(|log| log.volume() == title) {
                volume["name"] = json!(COMMIT_LOG_VOLUME);
            } else {
                let mount = items(&member.container()["volumeMounts"]).iter().find(|mount| mount["name"] == title);
                (volume["name"], volume["mountPath"]) = (json!(title), json!(mount.map(|mount| &mount["mountPath"])));
            }
            further.push(volume);
        }
        storage["volumes"] = json!((!further.is_empty()).then_some(further));
        storage
    }
}

pub(super) fn claim<'s>(survey: &'s Survey, template: &str, member: &Member) -> Option<&'s Value> {
    survey
        .find(Kind::PersistentVolumeClaim, &format!("{template}-{}", name(member.pod)))
        .filter(|claim| claim["metadata"]["deletionTimestamp"].is_null())
}
