//! The rules that keep the data on its claims, and the launcher's files as the operator made them.

use std::collections::BTreeSet;

use ringwright_pod::{DATA_VOLUME, mounts};
use serde_json::Value;

use super::merged::{Container, Merged, Place, text};
use crate::json::items;
use crate::problem::{Problems, excerpt};

const LAUNCHER: &str = "/opt/ringwright";
/// The official image has a link to the data directory here, and a mount follows it.
const DATA_LINK: &str = "/opt/cassandra/data";
/// What Cassandra cannot do without, of all that it keeps on the data volume.
const KEPT: [&str; 5] = ["data", "commitlog", "hints", "cdc_raw", "audit"];

/// An absolute path without `.`, `..` or empty parts. Kubernetes takes a relative `mountPath` from the root.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Directory<'a>(Vec<&'a str>);

impl<'a> Directory<'a> {
    pub fn new(path: &'a str) -> Self {
        let mut parts = Vec::new();
        for part in path.split('/') {
            match part {
                "" | "." => {}
                ".." => drop(parts.pop()),
                part => parts.push(part),
            }
        }
        let link = || DATA_LINK.split('/').skip(1);
        if parts.iter().copied().take(link().count()).eq(link()) {
            parts.splice(..link().count(), mounts::DATA.split('/').skip(1));
        }
        Self(parts)
    }

    /// The rest of this path, if it is `other` or beneath it.
    fn within(&self, other: &Directory<'a>) -> Option<&[&'a str]> {
        self.0.strip_prefix(&other.0[..])
    }

    fn meets(&self, other: &'a str) -> bool {
        let other = Self::new(other);
        self.within(&other).is_some() || other.within(self).is_some()
    }
}

/// What is mounted.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Source {
    /// A claim at its own `mountPath`, which cannot change once it holds data.
    OwnClaim,
    /// Whatever a template mounts, and could mount elsewhere tomorrow.
    Other,
}

/// Why `source` may not be mounted at `path` in the Cassandra container.
pub(super) fn refused_place(path: &str, source: Source) -> Option<String> {
    let directory = Directory::new(path);
    // The launcher's own files on the data volume start with its name.
    let first = directory.within(&Directory::new(mounts::DATA)).and_then(|rest| rest.first().copied());
    match (first.filter(|first| !first.starts_with("ringwright")), source) {
        (Some(_), Source::OwnClaim) => return None,
        (Some(first), _) if !KEPT.contains(&first) => return None,
        _ => {}
    }
    let guarded =
        [(mounts::DATA, "the data"), (mounts::COMMIT_LOG, "the commit log"), (LAUNCHER, "the launcher's files")];
    let (place, what) = guarded.into_iter().find(|(place, _)| directory.meets(place))?;
    Some(format!(
        "a mount at `{}` could hide or displace {what} in {place}; choose a path apart from that",
        excerpt(path)
    ))
}

pub(super) fn is_claim(rack: &Merged<'_>, name: &str) -> bool {
    name == DATA_VOLUME || rack.settings.storage.volumes.iter().flatten().any(|volume| volume.name == name)
}

/// The mount of the Cassandra container that holds `path`.
pub(super) fn holder<'a>(rack: &'a Merged<'_>, path: &str) -> Option<&'a Value> {
    let (main, directory) = (rack.containers().find(Container::is_main)?, Directory::new(path));
    let depth =
        |mount: &Value| Some(directory.0.len() - directory.within(&Directory::new(text(&mount["mountPath"])))?.len());
    let holders = items(&main.merged["volumeMounts"]).iter().filter_map(|mount| Some((depth(mount)?, mount)));
    holders.max_by_key(|(depth, _)| *depth).map(|(_, mount)| mount)
}

pub(super) fn check(rack: &Merged<'_>, problems: &mut Problems) {
    check_volumes(rack, problems);
    let declared: BTreeSet<_> = items(&rack.pod["volumes"]).iter().map(|volume| text(&volume["name"])).collect();
    for container in rack.containers() {
        let mut taken = BTreeSet::new();
        for mount in items(&container.merged["volumeMounts"]) {
            if problems.is_full() {
                return;
            }
            let (name, path) = (text(&mount["name"]), text(&mount["mountPath"]));
            let place = || container.place().field("volumeMounts").item("mountPath", path);
            let own = items(&container.own["volumeMounts"]).iter().find(|own| own["mountPath"] == path);
            let is_first = taken.insert(Directory::new(path));
            let why = match own {
                Some(own) if is_first => change(own, mount),
                Some(_) => None,
                None => addition(rack, &container, mount),
            };
            if let Some(why) = why {
                rack.forbid(&place(), why, problems);
            } else if !is_first {
                let claim = || rack.origin(&Place::at("storage.volumes").named(name).field("mountPath"));
                let message = format!("another volume is mounted at `{}`; choose another path", excerpt(path));
                problems.add(rack.written(&place()).unwrap_or_else(claim), message);
            } else if !declared.contains(name) && !is_claim(rack, name) {
                let message =
                    format!("{} has no volume `{}`; add it to the template's volumes", rack.name, excerpt(name));
                rack.refuse(&place().field("name"), message, problems);
            }
        }
    }
}

/// What is wrong with the user's edit of one of the operator's mounts.
fn change(own: &Value, mount: &Value) -> Option<String> {
    let (name, path) = (text(&own["name"]), text(&own["mountPath"]));
    let is_guarded = refused_place(path, Source::Other).is_some();
    let is_written = !Directory::new(path).meets(LAUNCHER) || path == mounts::TOOLS;
    let is_part = ["subPath", "subPathExpr"].iter().any(|field| !text(&mount[field]).is_empty());
    // Nothing in /tmp has to last, so any volume will do there.
    let what = if mount["name"] != name && path != "/tmp" {
        "another volume"
    } else if is_part && is_guarded {
        "a subPath"
    } else if mount["readOnly"] == true && is_written && (is_guarded || path == "/tmp") {
        "readOnly"
    } else {
        return None;
    };
    Some(format!(
        "the node needs its volume `{name}` at {} as it is, and this gives it {what}; remove it",
        excerpt(path)
    ))
}

/// What is wrong with a mount that the user added.
fn addition(rack: &Merged<'_>, container: &Container<'_>, mount: &Value) -> Option<String> {
    let (name, path) = (text(&mount["name"]), text(&mount["mountPath"]));
    let is_tools = |own: &Value| own["mountPath"] == mounts::TOOLS && own["name"] == name;
    if container.is_installer() {
        Some("this container installs the launcher, and needs no other mount; remove it".to_owned())
    } else if container.is_main() {
        refused_place(path, Source::Other)
    } else if mount["readOnly"] != true && items(&rack.own()["containers"][0]["volumeMounts"]).iter().any(is_tools) {
        Some("this container could replace the launcher; add `readOnly: true`".to_owned())
    } else if container.is_sidecar() && !is_claim(rack, name) && Directory::new(path).meets(mounts::DATA) {
        refused_place(path, Source::Other)
    } else {
        None
    }
}

fn check_volumes(rack: &Merged<'_>, problems: &mut Problems) {
    // A size or a medium changes nothing of what a scratch volume is.
    let essence = |volume: &Value| {
        let mut volume = volume.clone();
        if let Some(scratch) = volume.get_mut("emptyDir").and_then(Value::as_object_mut) {
            scratch.clear();
        }
        volume
    };
    for volume in items(&rack.pod["volumes"]) {
        let name = text(&volume["name"]);
        let place = || Place::pod().field("volumes").named(name);
        let own = items(&rack.own()["volumes"]).iter().find(|own| own["name"] == name);
        if is_claim(rack, name) {
            let message = format!("`{name}` is the name of a claim in `storage`; choose another name");
            rack.refuse(&place(), message, problems);
        } else if own.is_some_and(|own| own != volume && essence(own) != essence(volume)) {
            rack.forbid(&place(), format!("`{name}` is the operator's volume; choose another name"), problems);
        }
    }
}
