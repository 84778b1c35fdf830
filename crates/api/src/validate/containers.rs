//! The rules for what the merged pod runs: its containers, their probes, hooks, ports and users.

use std::collections::BTreeSet;

use ringwright_pod::inner;
use serde_json::Value;

use super::merged::{Container, Merged, Place, text};
use crate::json::items;
use crate::{
    Backend, pod,
    problem::{Problems, excerpt},
};

const JMX_PORT: u16 = 7199;

const NAMED: &str = "a member is known by the name that its StatefulSet gives it; remove it";
const POD_FIELDS: [(&str, &str); 5] = [
    ("hostname", NAMED),
    ("hostnameOverride", NAMED),
    ("subdomain", NAMED),
    ("activeDeadlineSeconds", "this would kill every node after that time; remove it"),
    ("ephemeralContainers", "Kubernetes takes these only for a running pod; remove it"),
];

pub(super) fn check(rack: &Merged<'_>, problems: &mut Problems) {
    for (field, why) in POD_FIELDS.iter().filter(|(field, _)| !rack.pod[field].is_null()) {
        rack.forbid(&Place::pod().field(field), *why, problems);
    }
    if rack.pod["restartPolicy"].as_str().is_some_and(|policy| policy != "Always") {
        rack.forbid(&Place::pod().field("restartPolicy"), "a StatefulSet's pods always restart; remove it", problems);
    }
    let mut names: BTreeSet<_> = rack.containers().filter(Container::is_ours).map(|ours| ours.name).collect();
    for container in rack.containers() {
        if problems.is_full() {
            return;
        }
        if container.is_ours() {
            check_program(rack, &container, problems);
        } else if !names.insert(container.name) {
            let message = "the pod has a container or an init container of this name already; choose another";
            rack.refuse(&container.place().field("name"), message, problems);
        } else if text(&container.merged["image"]).is_empty() {
            let message = format!("this would add a container with no image; the main one is `{}`", pod::CONTAINER);
            rack.refuse(&container.place().field("name"), message, problems);
        }
        check_probes(rack, &container, problems);
        check_hooks(rack, &container, problems);
        check_ports(rack, &container, problems);
        check_user(rack, &container, problems);
    }
}

fn check_program(rack: &Merged<'_>, container: &Container<'_>, problems: &mut Problems) {
    let (image, command) = if container.is_main() {
        (
            "this would pass by the checks of the version; use spec.image",
            "the launcher has to be this container's command; remove it",
        )
    } else if container.is_installer() {
        (
            "this image holds the launcher, and comes with the operator; remove it",
            "this container installs the launcher; remove it",
        )
    } else if container.name == pod::BACKUP_CONTAINER {
        ("this image comes with the operator; remove it", "this container makes the backups; remove it")
    } else if container.is_sidecar() {
        return check_listen_address(rack, container, problems);
    } else {
        return;
    };
    let restart = "the operator relies on how this container restarts; remove it";
    for (field, why) in [("image", image), ("command", command), ("args", command), ("restartPolicy", restart)] {
        if container.merged[field] != container.own[field] {
            rack.forbid(&container.place().field(field), why, problems);
        }
    }
}

fn check_listen_address(rack: &Merged<'_>, sidecar: &Container<'_>, problems: &mut Problems) {
    let is_users = |word: &Value| {
        word.as_str().is_some_and(|text| text.contains("--listen")) && !items(&sidecar.own["args"]).contains(word)
    };
    for field in ["command", "args"].into_iter().filter(|field| items(&sidecar.merged[field]).iter().any(is_users)) {
        let message = "the operator has Icarus listen only inside the pod; remove --listen";
        rack.forbid(&sidecar.place().field(field), message, problems);
    }
}

fn check_probes(rack: &Merged<'_>, container: &Container<'_>, problems: &mut Problems) {
    for kind in ["livenessProbe", "startupProbe", "readinessProbe"] {
        let probe = &container.merged[kind];
        let aims_at = |handler: &str, port: u16| {
            let aim = &probe[handler]["port"];
            let is_named = |declared: &Value| declared["name"] == *aim && declared["containerPort"] == port;
            *aim == port || (aim.is_string() && items(&container.merged["ports"]).iter().any(is_named))
        };
        // The launcher's port is the only one that is open while a node waits or streams.
        if container.is_main()
            && kind != "readinessProbe"
            && !probe.is_null()
            && !aims_at("tcpSocket", ringwright_pod::PORT)
        {
            let message = format!(
                "this could kill a node that waits for its turn or streams; remove it, or use a tcpSocket on port {}",
                ringwright_pod::PORT
            );
            rack.forbid(&container.place().field(kind), message, problems);
        }
        let is_shut =
            |port| aims_at("httpGet", port) && (port != ringwright_pod::PORT || probe["httpGet"]["path"] != "/ready");
        let is_hidden = [ringwright_pod::PORT, ringwright_pod::JOLOKIA_PORT].into_iter().any(is_shut)
            || aims_at("tcpSocket", ringwright_pod::JOLOKIA_PORT);
        if container.is_main() && kind == "readinessProbe" && is_hidden {
            let message = "the kubelet cannot get through the pod's door, so this would never pass; remove it";
            rack.forbid(&container.place().field(kind), message, problems);
        }
        if container.is_sidecar()
            && ["httpGet", "tcpSocket"].iter().any(|way| aims_at(way, ringwright_pod::SIDECAR_PORT))
        {
            let message = "Icarus listens only inside the pod, where the kubelet cannot reach it; remove it";
            rack.forbid(&container.place().field(kind), message, problems);
        }
    }
}

/// Every container of the pod can reach JMX, so the hooks of all count.
fn check_hooks(rack: &Merged<'_>, container: &Container<'_>, problems: &mut Problems) {
    for hook in ["postStart", "preStop"] {
        let handler = &container.merged["lifecycle"][hook];
        let parts = items(&handler["exec"]["command"]).iter().chain([&handler["httpGet"]["path"]]);
        let words: Vec<_> = parts.flat_map(|part| text(part).split(|c: char| !c.is_ascii_alphanumeric())).collect();
        let has = |wanted: &str| words.iter().any(|word| word.eq_ignore_ascii_case(wanted));
        if ["decommission", "removenode", "assassinate"].into_iter().any(has) || (has("nodetool") && has("move")) {
            let message = "this would change the ring at every restart; remove it, and lower `size` to shrink the ring";
            rack.forbid(&container.place().field("lifecycle").field(hook), message, problems);
        }
    }
}

fn check_ports(rack: &Merged<'_>, container: &Container<'_>, problems: &mut Problems) {
    // An ordinary init container has ended before anything listens.
    if container.is_ours() || (container.is_init && container.merged["restartPolicy"] != "Always") {
        return;
    }
    let backend: &[_] = match rack.settings.backend.unwrap_or_default() {
        Backend::Jolokia => &[],
        Backend::ManagementApi => &[
            ringwright_pod::MANAGEMENT_API_PORT,
            ringwright_pod::AGENT_METRICS_PORT,
            inner::MANAGEMENT_API,
            inner::AGENT_METRICS,
        ],
        Backend::Icarus => &[ringwright_pod::SIDECAR_PORT],
    };
    let metrics: &[_] = if rack.settings.prometheus { &[ringwright_pod::PROMETHEUS_PORT, inner::METRICS] } else { &[] };
    let always = [
        ringwright_pod::CQL_PORT,
        ringwright_pod::INTERNODE_PORT,
        ringwright_pod::PORT,
        JMX_PORT,
        ringwright_pod::JOLOKIA_PORT,
        inner::CQL,
    ];
    let taken = [&always, backend, metrics].concat();
    let declared = items(&container.merged["ports"]).iter().enumerate();
    for (index, port) in declared.filter(|(_, port)| ["", "TCP"].contains(&text(&port["protocol"]))) {
        if let Some(number) =
            taken.iter().find(|number| port["containerPort"] == **number).filter(|_| !problems.is_full())
        {
            let ports = container.place().field("ports");
            let named = port["name"].as_str().map(|name| rack.origin(&ports.named(name)));
            let path = named.unwrap_or_else(|| rack.origin(&ports).item(index));
            problems.add(path, format!("the node itself listens on port {number}; give this container another"));
        }
    }
}

fn check_user(rack: &Merged<'_>, container: &Container<'_>, problems: &mut Problems) {
    let (own, shared) = (&container.merged["securityContext"], &rack.pod["securityContext"]);
    let effective = |field: &str| if own[field].is_null() { &shared[field] } else { &own[field] };
    if *effective("runAsUser") == 0 && *effective("runAsNonRoot") == true {
        let (holder, who) = if own["runAsUser"].is_null() {
            (Place::pod(), "a container".to_owned())
        } else {
            (container.place(), format!("`{}`", excerpt(container.name)))
        };
        let message = format!(
            "the kubelet does not start {who} as root under runAsNonRoot; add `runAsNonRoot: false` beside this, or \
             choose another user"
        );
        rack.refuse(&holder.field("securityContext").field("runAsUser"), message, problems);
    }
}
