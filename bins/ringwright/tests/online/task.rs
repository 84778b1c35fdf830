//! `ringwright task`.

use serde_json::{Value, json};

use crate::{
    run,
    server::{HOST, Server, ready},
};

#[test]
fn a_mistake_is_named_by_its_flag() {
    let server = Server::start(ready(), "secrets");
    for (args, cause) in [
        ("rebuild shop", "--source-datacenter: rebuild needs this"),
        ("clearsnapshot shop", "--snapshot-name: clearsnapshot needs this"),
        ("flush shop --table orders", "--table: tables belong to one keyspace; name exactly one with --keyspace"),
        ("flush shop --keyspace a --keyspace b;c", "--keyspace: "),
        ("flush shop --parallelism 0", "--parallelism: "),
        ("flush shop --name Big", "--name: "),
        ("flush shop --accept-data-loss", "--accept-data-loss: flush does not take this"),
        ("flush shop --pod other-0", "--pod: cluster shop has no pod other-0"),
        ("restart shop --retries 1", "--retries: restart does not take this"),
        ("replace shop --host-id 7", "--host-id: "),
        ("replace shop --pod shop-dc1-a-0 --rack a", "--rack: replace does not take this"),
        ("replace shop/status --pod shop-dc1-a-0", "<CLUSTER>"),
        ("flush shop -n a/b", "--namespace"),
    ] {
        let (code, text) = run(server.task(args));
        assert!(code == Some(2) && text.contains(cause) && !text.contains("spec."), "{args}: {code:?} {text}");
    }
}

#[test]
fn an_unknown_place_is_answered_with_the_real_ones() {
    let mut cluster = ready();
    let other = json!({"name": "dc2", "size": 1, "racks": [{"name": "z"}]});
    cluster["spec"]["datacenters"].as_array_mut().unwrap().push(other);
    let server = Server::start(cluster, "secrets");
    for (args, cause) in [
        ("--rack b", "--rack: cluster shop has no rack `b`; it has a, rack1, z\n"),
        ("--datacenter dc2 --rack a", "--rack: datacenter dc2 has no rack `a`; it has z\n"),
        ("--datacenter dc3", "--datacenter: cluster shop has no datacenter `dc3`; it has dc1, dc2\n"),
    ] {
        let (code, text) = run(server.task(&format!("flush shop {args}")));
        assert!(code == Some(2) && text.ends_with(cause), "{args}: {code:?} {text}");
    }
}

#[test]
fn a_failure_names_its_cause() {
    for (cluster, forbidden, args, code, cause) in [
        (ready(), "secrets", "flush shoe", 2, "there is no CassandraCluster shoe in namespace prod"),
        (Value::Null, "secrets", "flush shop", 3, "no CRD for CassandraCluster; install Ringwright"),
        (ready(), "secrets", "flush shop --datacenter dc1 --rack a", 3, "no CRD for CassandraTask; install Ringwright"),
        (ready(), "cassandratasks", "flush shop", 3, "cannot create the task: cassandratasks is forbidden\n"),
    ] {
        let found = run(Server::start(cluster, forbidden).task(args));
        assert!(found.0 == Some(code) && found.1.contains(cause), "{args}: {found:?}");
    }
}

#[test]
fn a_member_is_given_up_by_its_host_id_and_not_by_its_pod() {
    let (code, manifest) = run(Server::start(ready(), "secrets").task("replace shop --pod shop-dc1-a-0 --dry-run"));
    assert!(code == Some(0) && manifest.contains(HOST) && !manifest.contains("pods"), "{manifest}");
}
