//! Pairs the pods off with their nodes, and the StatefulSets with racks.

use ringwright_api::json::items;
use ringwright_planner::{HostId, RackId};
use serde_json::Value;

use super::Findings;
use crate::{
    Kind, Node, Survey,
    objects::{name, text},
    survey::is_owned_by,
};

pub(super) struct Rack<'a> {
    pub id: RackId,
    pub set: &'a Value,
    /// By ordinal. There is at least one.
    pub members: Vec<Member<'a>>,
}

pub(super) struct Member<'a> {
    pub pod: &'a Value,
    pub node: &'a Node,
    pub host: HostId,
}

impl<'a> Member<'a> {
    pub fn container(&self) -> &'a Value {
        items(&self.pod["spec"]["containers"])
            .iter()
            .find(|one| one["name"] == *self.node.container)
            .unwrap_or(&Value::Null)
    }

    /// An entry of `cassandra.yaml` as the node runs with it, or empty text.
    pub fn setting(&self, name: &str) -> &'a str {
        self.node.testimony.settings.get(name).map_or("", String::as_str)
    }

    /// 4.1 has none. 5.0 shows none unless its file names one, and then runs in the oldest, which is not our default.
    pub fn storage_mode(&self) -> Option<&'a str> {
        let stated = Some(self.setting("storage_compatibility_mode")).filter(|mode| !mode.is_empty());
        stated.or((!self.node.testimony.local.release_version.starts_with("4.")).then_some("CASSANDRA_4"))
    }

    /// The name of its authenticator's class, without Cassandra's package.
    pub fn authenticator(&self) -> &'a str {
        // Early patches of 5.0 show only the longer name.
        let names = ["authenticator.class_name", "authenticator"].map(|name| self.setting(name));
        names
            .into_iter()
            .find(|class| !class.is_empty())
            .unwrap_or_default()
            .trim_start_matches("org.apache.cassandra.auth.")
    }

    /// The folders of its tables, with commas between them.
    pub fn data_directories(&self) -> String {
        let shown = self.setting("data_file_directories");
        // Before 4.1.5 the node shows only the address of an array.
        if !shown.starts_with("[Ljava.") {
            return shown.trim_matches(['[', ']', '"']).to_owned();
        }
        let written = items(self.node.yaml.get("data_file_directories").unwrap_or(&Value::Null));
        let storage = self.node.arguments.iter().rev().find_map(|word| word.strip_prefix("-Dcassandra.storagedir="));
        match storage.filter(|_| written.is_empty()) {
            Some(folder) => format!("{folder}/data"),
            None => written.iter().map(text).collect::<Vec<_>>().join(","),
        }
    }

    pub fn has_passwords(&self) -> bool {
        self.authenticator() == "PasswordAuthenticator"
    }

    fn rack(&self) -> RackId {
        RackId::new(self.node.testimony.local.data_center.clone(), self.node.testimony.local.rack.clone())
    }
}

pub(super) fn members<'r, 'a>(racks: &'r [Rack<'a>]) -> impl Iterator<Item = &'r Member<'a>> + Clone {
    racks.iter().flat_map(|rack| &rack.members)
}

pub(super) fn pair_off<'a>(survey: &'a Survey, findings: &mut Findings) -> Vec<Rack<'a>> {
    let mut racks: Vec<Rack> = Vec::new();
    for set in survey.sets() {
        let (title, replicas) = (name(set), set["spec"]["replicas"].as_u64().unwrap_or(0));
        let is_rolling = set["spec"]["updateStrategy"]["type"] != "OnDelete"
            && set["status"]["currentRevision"] != set["status"]["updateRevision"];
        if replicas == 0 || is_rolling || survey.pods().filter(|pod| is_owned_by(pod, set)).count() as u64 != replicas {
            findings.refuse(format!("StatefulSet {title} has no pods, or is being resized or updated; let that end, or delete it if it is empty"));
            continue;
        }
        let members: Vec<_> =
            (0..replicas).filter_map(|ordinal| member(survey, &format!("{title}-{ordinal}"), findings)).collect();
        let Some(id) = members.first().map(Member::rack) else { continue };
        if members.iter().any(|member| member.rack() != id) || racks.iter().any(|other| other.id == id) {
            findings.refuse(format!(
                "each StatefulSet has to be exactly one rack, and {title} is not; {}",
                super::BY_DATACENTER
            ));
        }
        racks.push(Rack { id, set, members });
    }
    racks.sort_by_key(|rack| rack.id.clone());
    racks
}

fn member<'a>(survey: &'a Survey, title: &str, findings: &mut Findings) -> Option<Member<'a>> {
    let pod = survey.find(Kind::Pod, title).filter(|pod| pod["metadata"]["deletionTimestamp"].is_null());
    let why = match pod.zip(survey.nodes.get(title)) {
        Some((pod, Ok(node))) => match node.testimony.status.host {
            Some(host) => return Some(Member { pod, node, host }),
            None => "it does not serve; bring it back".to_owned(),
        },
        Some((_, Err(why))) if why.contains("CQL login") || why.contains("superuser") => {
            format!("{why}; name a Secret with a superuser's `username` and `password` in --login-secret")
        }
        Some((_, Err(why))) => {
            format!("{why}; it has to be up, and to take CQL without TLS on port 9042, as with `optional: true`")
        }
        None => "it does not exist, or is stopping; bring it back".to_owned(),
    };
    findings.refuse(format!("pod {title} cannot be read: {why}"));
    None
}
