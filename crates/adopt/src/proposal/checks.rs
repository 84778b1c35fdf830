//! What has to hold before the first write.

use std::collections::BTreeSet;

use ringwright_api::json::items;
use ringwright_api::{CassandraCluster, names};
use ringwright_planner::{Keyspaces, SYSTEM_AUTH, needs_every_member, observation::PeerState};
use serde_json::Value;

use super::{
    BY_DATACENTER, Findings, Options,
    manifest::login_secret,
    racks::{Member, Rack, members},
};
use crate::{
    Kind, Record, Survey,
    objects::{name, text},
    survey::RELEASE,
};

pub(super) const PASSED: [&str; 7] = [
    "the former manager can be made to let go, and has nothing in flight",
    "pods, claims and host IDs pair off, and each StatefulSet is one rack",
    "every node sees the same ring, all up and NORMAL, with one schema",
    "the nodes have one version and one set of fixed values, and the usual ports",
    "the data and the commit log are on claims",
    "stopping a pod neither decommissions its node nor deletes its claim",
    "no name of the new cluster's is taken",
];
/// It only prints Cassandra's log, which our container does itself.
const LOGGER: &str = "server-system-logger";

pub(super) fn managers(survey: &Survey, findings: &mut Findings) {
    for source in survey.sources.iter().filter(|source| !survey.sets().any(|set| survey.runs(source, set))) {
        findings.refuse(format!("there is no {source} with a StatefulSet in namespace {}", survey.namespace));
    }
    for owner in survey.all(Kind::K8ssandraCluster) {
        let (title, home) = (name(owner), text(&owner["metadata"]["namespace"]));
        findings.refuse(format!(
            "k8ssandra-operator would make the datacenter again, or delete it. First scale its Deployment to 0 and delete its webhook \
             configurations, which stops it for all of its clusters, and stop Reaper. Then run `kubectl patch -n {home} k8ssandracluster \
             {title} --type merge -p '{{\"metadata\":{{\"finalizers\":null}}}}'` and `kubectl delete -n {home} k8ssandracluster {title} --cascade=orphan`"
        ));
    }
    for datacenter in survey.datacenters() {
        let is_for_it = |target: &Value| target["datacenter"]["name"] == name(datacenter);
        let open = survey
            .all(Kind::CassandraTask)
            .iter()
            .filter(|task| is_for_it(&task["spec"]) && task["status"]["completionTime"].is_null());
        for task in
            open.chain(survey.all(Kind::ScheduledTask).iter().filter(|task| is_for_it(&task["spec"]["taskSpec"])))
        {
            findings
                .refuse(format!("cass-operator would go on with its task {}; let that end, or delete it", name(task)));
        }
        if datacenter["status"]["cassandraOperatorProgress"] != "Ready"
            || !datacenter["metadata"]["deletionTimestamp"].is_null()
        {
            findings.refuse(format!("cass-operator is at work on {}; wait until it is Ready", name(datacenter)));
        }
    }
    for set in survey.sets() {
        if !set["metadata"]["labels"][names::CLUSTER].is_null() {
            findings.refuse(format!("StatefulSet {} is Ringwright's already", name(set)));
        }
        let is_a_source = |owner: &&Value| survey.datacenters().any(|one| one["metadata"]["uid"] == owner["uid"]);
        for owner in items(&set["metadata"]["ownerReferences"]).iter().filter(|owner| !is_a_source(owner)) {
            let (kind, title) = (text(&owner["kind"]), text(&owner["name"]));
            let way_out = match kind {
                "CassandraDatacenter" => format!("adopt cassandradatacenter/{title}"),
                _ => "stop its operator, remove its finalizers, and delete it with --cascade=orphan".to_owned(),
            };
            findings.refuse(format!("StatefulSet {} belongs to {kind} {title}; {way_out}", name(set)));
        }
        let release = &set["metadata"]["annotations"][RELEASE];
        let others = survey
            .all(Kind::Deployment)
            .iter()
            .chain(survey.all(Kind::StatefulSet))
            .filter(|one| survey.sets().all(|set| set != *one));
        for other in others.filter(|other| release.is_string() && other["metadata"]["annotations"][RELEASE] == *release)
        {
            findings.refuse(format!(
                "the Helm release {} also has {}, and would be hidden from Helm; take Cassandra out of it with `helm.sh/resource-policy: keep`, \
                 and remove the annotation {RELEASE} from its StatefulSet",
                text(release), name(other)
            ));
        }
    }
}

pub(super) fn ring(racks: &[Rack], keyspaces: &Keyspaces, options: &Options, findings: &mut Findings) {
    let (hosts, Some(first)) =
        (members(racks).map(|member| member.host).collect::<BTreeSet<_>>(), members(racks).next())
    else {
        return;
    };
    for member in members(racks) {
        let (title, peers) = (name(member.pod), &member.node.testimony.ring.peers);
        for peer in peers.iter().filter(|peer| peer.owner || peer.state == PeerState::Joining) {
            if !hosts.contains(&peer.host) {
                findings.refuse(format!("host {} at {} is in the ring and in none of these pods; name all that runs the ring, or remove that host", peer.host, peer.address));
            } else if !peer.alive || peer.state != PeerState::Normal {
                findings.refuse(format!("{title} does not see host {} up and NORMAL; wait until it does", peer.host));
            }
        }
        if hosts.len() < members(racks).count() || hosts.iter().any(|host| peers.iter().all(|peer| peer.host != *host))
        {
            findings.refuse(format!("{title} is not in one ring with all the other pods; adopt one ring at a time"));
        }
        for ((what, own), (_, theirs)) in shared_values(member).into_iter().zip(shared_values(first)) {
            if own != theirs {
                findings.refuse(format!(
                    "the {what} of {title} is {own}, and that of {} is {theirs}; make them agree, or {BY_DATACENTER}",
                    name(first.pod)
                ));
            }
        }
        node(member, findings);
    }
    let slots: Vec<_> =
        racks.iter().flat_map(|rack| (0..).take(rack.members.len()).map(|ordinal| rack.id.slot(ordinal))).collect();
    match needs_every_member(keyspaces, first.has_passwords(), &slots.iter().collect()) {
        Some(keyspace) if options.accepts_outage => {
            findings.note(format!("keyspace {keyspace} loses its quorum while a node restarts"))
        }
        Some(keyspace) => {
            let what = if &**keyspace == SYSTEM_AUTH { "logins" } else { "requests" };
            findings.refuse(format!("keyspace {keyspace} has no quorum with one node down, so {what} would fail; give it 3 replicas and repair it, or add --accept-outage"));
        }
        None => {}
    }
}

fn shared_values(member: &Member) -> [(&'static str, String); 7] {
    let (local, status) = (&member.node.testimony.local, &member.node.testimony.status);
    [
        ("schema", status.schema.as_deref().unwrap_or_default().to_owned()),
        ("version", local.release_version.clone()),
        ("cluster name", local.cluster_name.clone()),
        ("partitioner", local.partitioner.clone()),
        ("number of tokens", local.tokens.len().to_string()),
        ("storage compatibility mode", member.storage_mode().unwrap_or_default().to_owned()),
        ("authenticator", member.authenticator().to_owned()),
    ]
}

fn node(member: &Member, findings: &mut Findings) {
    let (title, address) = (name(member.pod), text(&member.pod["status"]["podIP"]));
    // Bitnami's image writes the pod's name there.
    let to_clients = member.setting("broadcast_rpc_address");
    let announces_pod = member.node.testimony.local.broadcast_address.to_string() == address
        && (["", address].contains(&to_clients) || to_clients.split('.').next() == Some(title));
    if !announces_pod || [member.setting("storage_port"), member.setting("native_transport_port")] != ["7000", "9042"] {
        findings.refuse(format!("{title} has to announce its pod's address, with the ports 7000 and 9042; configure it so, or {BY_DATACENTER}"));
    }
    let known: &[_] =
        if member.node.testimony.asks_for_login { &["PasswordAuthenticator"] } else { &["", "AllowAllAuthenticator"] };
    if !known.contains(&member.authenticator()) {
        findings.refuse(format!(
            "the authenticator `{}` is not supported; move to PasswordAuthenticator first",
            member.authenticator()
        ));
    }
}

pub(super) fn pods(racks: &[Rack], options: &Options, findings: &mut Findings) {
    for member in members(racks) {
        let title = name(member.pod);
        for finalizer in items(&member.pod["metadata"]["finalizers"]).iter().map(text) {
            findings.refuse(format!("{title} has the finalizer {finalizer}, whose owner may delete its claim; stop that, and remove the finalizer"));
        }
        for container in items(&member.pod["spec"]["containers"]) {
            let (own, hook) = (text(&container["name"]), &container["lifecycle"]["preStop"]);
            let says = |word| hook.to_string().to_lowercase().contains(word);
            if says("decommission") {
                findings.refuse(format!("the preStop hook of container {own} would decommission {title}, and a running pod's hook cannot be edited; {BY_DATACENTER}"));
            } else if !(hook.is_null() || says("drain") || hook["sleep"].is_object() || options.accepts_hooks) {
                findings.refuse(format!("container {own} has the preStop hook {hook}; if you know that it does not decommission the node, add --accept-hooks"));
            }
            if own != member.node.container
                && own != LOGGER
                && !options.dropped_containers.iter().any(|dropped| dropped == own)
            {
                findings.refuse(format!("the new pods would lack the container {own}; add --drop-container {own}, and put it into spec.podTemplate afterwards if you need it"));
            }
        }
    }
}

pub(super) fn names(survey: &Survey, cluster: &CassandraCluster, record: &Record, findings: &mut Findings) {
    let names = cluster.names();
    let maps =
        [names.ledger(), names.roster(), names.authorities(), names.adoption()].map(|name| (Kind::ConfigMap, name));
    let secrets = [names.management_secret(), names.logins_secret(), names.keystore_secret(), login_secret(&names)]
        .map(|name| (Kind::Secret, name));
    let services =
        cluster.spec.datacenters.iter().map(|one| names.client_service(&one.name)).chain([names.nodes_service()]);
    let is_kept = |service: &String| cluster.spec.inherited_racks.iter().flatten().all(|rack| rack.service != *service);
    let budget = Some(names.budget()).filter(|ours| record.budgets.iter().all(|theirs| name(theirs) != ours));
    let wanted = maps.into_iter().chain(secrets).chain(services.filter(is_kept).map(|name| (Kind::Service, name)));
    for (kind, title) in wanted
        .chain(budget.map(|name| (Kind::PodDisruptionBudget, name)))
        .chain([(Kind::CassandraCluster, names.resource().to_owned())])
    {
        // An earlier try may have left its login, but a ledger is another cluster's.
        let is_left_over = |object: &&Value| {
            object["metadata"]["labels"][names::CLUSTER] == names.resource() && title != names.ledger()
        };
        if survey.find(kind, &title).filter(|object| !is_left_over(object)).is_some() {
            findings.refuse(format!("the new cluster needs the name of {kind:?} {title}; choose another with --name"));
        }
    }
}
