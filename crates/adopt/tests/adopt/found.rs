//! Surveys of small clusters.

#![allow(clippy::unwrap_used, reason = "a helper of the tests may panic as they do")]

use ringwright_adopt::{Edit, Error, Kind, Node, Options, Proposal, Source, Survey};
use ringwright_node::{
    Credentials,
    cql::inherited::{Local, Testimony},
};
use ringwright_planner::{
    HostId, Replication,
    observation::{NodeStatus, Peer, PeerState},
};
use serde_json::{Value, json};

fn address(ordinal: u8) -> std::net::IpAddr {
    [10, 0, 0, ordinal + 1].into()
}

fn node(ordinal: u8) -> Node {
    let host = |ordinal: u8| HostId::from_u128(u128::from(ordinal) + 1);
    let mut status = NodeStatus::default();
    (status.host, status.schema) = (Some(host(ordinal)), Some("one".into()));
    let settings = [
        ("data_file_directories", "[/opt/cassandra/bin/../data/data]"),
        ("commitlog_directory", "/opt/cassandra/data/commitlog"),
        ("hints_directory", "/opt/cassandra/data/hints"),
        ("storage_port", "7000"),
        ("native_transport_port", "9042"),
        ("authenticator", "AllowAllAuthenticator"),
    ];
    let local = Local {
        cluster_name: "Test Cluster".into(),
        data_center: "datacenter1".into(),
        rack: "rack1".into(),
        release_version: "5.0.9".into(),
        partitioner: "org.apache.cassandra.dht.Murmur3Partitioner".into(),
        broadcast_address: address(ordinal),
        tokens: vec!["1".into(); 16],
    };
    let testimony = Testimony {
        local,
        asks_for_login: false,
        status,
        ring: (0..3).map(|other| Peer::new(host(other), address(other), PeerState::Normal, true, true)).collect(),
        keyspaces: [("shop".into(), Replication::Simple(3)), ("system_auth".into(), Replication::Simple(3))].into(),
        settings: settings.map(|(name, value)| (name.to_owned(), value.to_owned())).into(),
    };
    let yaml = json!({"cluster_name": "Written", "num_tokens": 4, "endpoint_snitch": "SimpleSnitch", "listen_address": address(ordinal), "concurrent_reads": 8,
        "authorizer": "AllowAllAuthorizer",
        "server_encryption_options": {"internode_encryption": "none", "keystore": "conf/.keystore"}});
    let arguments = [
        "-Xmx2G",
        "-XX:+UseG1GC",
        "-Dcassandra.ring_delay_ms=9",
        "-Dcassandra.ignore_dc=true",
        "-Dcassandra.logdir=/logs",
    ];
    Node {
        testimony,
        container: "db".into(),
        arguments: arguments.map(str::to_owned).into(),
        user: [999; 2],
        yaml: serde_json::from_value(yaml).unwrap(),
    }
}

/// The StatefulSet `db` on the official image, with the claim template `volume`.
pub fn plain() -> Survey {
    let container = json!({"name": "db", "image": "cassandra:5.0", "ports": [{"name": "intra", "containerPort": 7000}],
        "volumeMounts": [{"name": "volume", "mountPath": "/var/lib/cassandra"}]});
    let template = json!({"metadata": {"labels": {"app": "db"}}, "spec": {"containers": [container], "securityContext": {"fsGroup": 999}}});
    let set = json!({"metadata": {"name": "db", "uid": "set"},
        "spec": {"replicas": 3, "serviceName": "db", "template": template, "volumeClaimTemplates": [{"metadata": {"name": "volume"}}]}});
    let owned =
        |name: String| json!({"name": name, "uid": name, "labels": {"app": "db"}, "ownerReferences": [{"uid": "set"}]});
    let pod = |n| json!({"metadata": owned(format!("db-{n}")), "spec": template["spec"], "status": {"phase": "Running", "podIP": address(n)}});
    let claim = |n| json!({"metadata": owned(format!("volume-db-{n}")), "spec": {"resources": {"requests": {"storage": "5Gi"}}}});
    let service = json!({"metadata": {"name": "db"}, "spec": {"clusterIP": "None", "selector": {"app": "db"}, "ports": [{"port": 7000, "targetPort": "intra"}]}});
    Survey {
        namespace: "prod".into(),
        sources: vec![Source::StatefulSet("db".into())],
        objects: [
            (Kind::StatefulSet, vec![set]),
            (Kind::Pod, (0..3).map(pod).collect()),
            (Kind::PersistentVolumeClaim, (0..3).map(claim).collect()),
            (Kind::Service, vec![service]),
        ]
        .into(),
        login: None,
        nodes: (0..3).map(|ordinal| (format!("db-{ordinal}"), Ok(node(ordinal)))).collect(),
    }
}

pub fn bitnami() -> Survey {
    let mut survey = plain();
    survey.sources = vec![Source::Release("shop".into())];
    survey.login = Some(("db".into(), Credentials::new("cassandra", "secret")));
    survey.lay(Kind::StatefulSet, json!({"metadata": {"annotations": {"meta.helm.sh/release-name": "shop"}}}));
    survey.add(
        Kind::Secret,
        json!({"metadata": {"name": "sh.helm.release.v1.shop.v1", "labels": {"owner": "helm", "name": "shop"}}}),
    );
    let container = json!({"name": "db", "image": "docker.io/bitnami/cassandra:5.0.9-debian-12-r0", "volumeMounts": [{"name": "volume", "mountPath": "/bitnami/cassandra"}]});
    survey.lay(Kind::Pod, json!({"spec": {"containers": [container], "securityContext": {"fsGroup": 1001}}}));
    survey.each_node(|node| (node.user, node.testimony.local.tokens) = ([1001; 2], vec!["1".into(); 256]));
    // As 5.0.5 shows them, in Bitnami's image.
    for (pod, node) in survey.nodes.iter_mut().filter_map(|(pod, node)| Some((pod, node.as_mut().ok()?))) {
        node.testimony.asks_for_login = true;
        node.testimony.settings.remove("authenticator");
        node.testimony.settings.insert("broadcast_rpc_address".to_owned(), pod.clone());
    }
    survey.set("authenticator.class_name", "PasswordAuthenticator");
    survey.set("data_file_directories", "[/bitnami/cassandra/data/data]");
    survey.set("commitlog_directory", "/bitnami/cassandra/data/commitlog");
    survey.set("hints_directory", "/bitnami/cassandra/data/hints");
    survey
}

pub fn of_cass_operator() -> Survey {
    let mut survey = plain();
    survey.sources = vec![Source::Datacenter("dc1".into())];
    let metadata = json!({"name": "dc1", "uid": "dc", "finalizers": ["finalizer.cassandra.datastax.com"]});
    survey.add(
        Kind::CassandraDatacenter,
        json!({"metadata": metadata, "status": {"cassandraOperatorProgress": "Ready"}}),
    );
    let owned = json!({"metadata": {"ownerReferences": [{"uid": "dc", "kind": "CassandraDatacenter", "name": "dc1"}]}});
    survey.lay(Kind::Service, owned.clone());
    survey.lay(Kind::StatefulSet, owned);
    survey.lay(Kind::StatefulSet, json!({"spec": {"template": {"metadata": {"labels": {"cassandra.datastax.com/node-state": "Ready-to-Start"}}, "spec": {"containers": [{"name": "db", "env": [{"name": "MGMT_API_EXPLICIT_START", "value": "true"}]}]}}}}));
    survey.lay(
        Kind::PersistentVolumeClaim,
        json!({"metadata": {"labels": {"cassandra.datastax.com/datacenter": "dc1"}}}),
    );
    survey
}

pub trait Change {
    /// Lays `over` on every object of a kind.
    fn lay(&mut self, kind: Kind, over: Value);
    fn add(&mut self, kind: Kind, object: Value);
    fn each_node(&mut self, change: impl Fn(&mut Node));
    /// Has every node run with this setting.
    fn set(&mut self, name: &str, value: &str);
    fn proposal(&self) -> Proposal;
    fn spec(&self) -> Value;
    fn refusal(&self) -> String;
}

impl Change for Survey {
    fn lay(&mut self, kind: Kind, over: Value) {
        self.objects.entry(kind).or_default().iter_mut().for_each(|object| ringwright_api::merge(object, &over));
    }

    fn add(&mut self, kind: Kind, object: Value) {
        self.objects.entry(kind).or_default().push(object);
    }

    fn each_node(&mut self, change: impl Fn(&mut Node)) {
        self.nodes.values_mut().flatten().for_each(change);
    }

    fn set(&mut self, name: &str, value: &str) {
        self.each_node(|node| drop(node.testimony.settings.insert(name.to_owned(), value.to_owned())));
    }

    fn proposal(&self) -> Proposal {
        self.propose(&Options::default()).unwrap()
    }

    fn spec(&self) -> Value {
        json!(self.proposal().cluster.spec)
    }

    fn refusal(&self) -> String {
        let Err(Error::Refused(all)) = self.propose(&Options::default()) else { panic!("it is not refused") };
        all.join("\n")
    }
}

pub fn edit_of(edits: &[Edit], kind: Kind) -> &Edit {
    edits.iter().find(|edit| edit.kind == kind).unwrap()
}
