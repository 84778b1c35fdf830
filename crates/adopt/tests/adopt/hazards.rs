//! What could lose data or lock clients out is disarmed, or refused before the first write.

use ringwright_adopt::{Kind, Options};
use ringwright_planner::Replication;
use serde_json::json;

use crate::found::*;

#[test]
fn deleting_the_old_resource_or_release_can_no_longer_delete_a_claim() {
    let record = of_cass_operator().proposal().record;
    let (release, claim) = (&record.releases[0], edit_of(&record.edits, Kind::PersistentVolumeClaim));
    assert_eq!(release.patch["metadata"]["finalizers"], json!([]));
    assert_eq!(release.undo["metadata"]["finalizers"], json!(["finalizer.cassandra.datastax.com"]));
    assert_eq!(claim.patch["metadata"]["labels"].get("cassandra.datastax.com/datacenter"), Some(&json!(null)));
    // The owner that a roll-back would put back has gone, and the claim would follow it.
    assert_eq!(
        [claim.patch["metadata"].get("ownerReferences"), claim.undo["metadata"].get("ownerReferences")],
        [Some(&json!(null)), None]
    );
    assert_eq!(bitnami().proposal().record.releases[0].patch["metadata"]["labels"]["owner"], "ringwright");
    let mut umbrella = bitnami();
    umbrella.add(
        Kind::Deployment,
        json!({"metadata": {"name": "web", "annotations": {"meta.helm.sh/release-name": "shop"}}}),
    );
    assert!(umbrella.refusal().contains("also has web"));
}

#[test]
fn a_pod_with_a_finalizer_is_never_evicted() {
    let mut survey = plain();
    survey.lay(Kind::Pod, json!({"metadata": {"finalizers": ["finalizer.pvcs.example.com/v1"]}}));
    assert!(survey.refusal().contains("db-0 has the finalizer finalizer.pvcs.example.com/v1"));
}

#[test]
fn an_operators_stateful_sets_are_found_by_their_owner() {
    let mut survey = of_cass_operator();
    survey.add(Kind::StatefulSet, json!({"metadata": {"name": "shop-dc1-default-sts"}, "spec": {"replicas": 3}}));
    assert_eq!(
        survey.proposal().cluster.names().stateful_set(&ringwright_planner::RackId::new("datacenter1", "rack1")),
        "db"
    );
    survey.sources = vec!["sts/db".parse().unwrap()];
    assert!(survey.refusal().contains("belongs to CassandraDatacenter dc1; adopt cassandradatacenter/dc1"));
}

#[test]
fn a_datacenter_of_k8ssandra_names_what_to_stop() {
    let mut survey = of_cass_operator();
    survey.add(Kind::K8ssandraCluster, json!({"metadata": {"name": "demo", "namespace": "ops"}}));
    assert!(survey.refusal().contains("`kubectl delete -n ops k8ssandracluster demo --cascade=orphan`"));
}

#[test]
fn logins_have_to_work_with_one_node_down() {
    let mut survey = bitnami();
    survey.each_node(|node| drop(node.testimony.keyspaces.insert("system_auth".into(), Replication::Simple(1))));
    assert!(survey.refusal().contains("system_auth has no quorum with one node down"));
    let mut options = Options::default();
    options.accepts_outage = true;
    assert!(survey.propose(&options).unwrap().notes.iter().any(|note| note.contains("system_auth loses its quorum")));
    survey.nodes.insert("db-1".into(), Err("CQL login as cassandra: the password is wrong".into()));
    assert!(survey.refusal().contains("--login-secret"));
}

#[test]
fn a_budget_of_its_own_is_replaced_and_a_shared_one_is_named() {
    let mut survey = plain();
    survey.add(Kind::PodDisruptionBudget, json!({"metadata": {"name": "db"}, "spec": {"selector": {"matchExpressions": [{"key": "app", "operator": "Exists"}]}}}));
    assert_eq!(survey.proposal().record.budgets.len(), 1);
    survey
        .add(Kind::Pod, json!({"metadata": {"name": "web", "labels": {"app": "web"}}, "status": {"phase": "Running"}}));
    assert!(survey.refusal().contains("PodDisruptionBudget db also guards pod web"));
}

#[test]
fn a_hook_that_drains_is_fine_and_one_that_may_decommission_is_not() {
    let with = |command: &str| {
        let mut survey = plain();
        survey.lay(Kind::Pod, json!({"spec": {"containers": [{"name": "db", "lifecycle": {"preStop": {"exec": {"command": [command]}}}}]}}));
        survey
    };
    assert_eq!(with("nodetool drain").spec(), plain().spec());
    assert!(with("nodetool drain; nodetool decommission").refusal().contains("would decommission db-0"));
    assert!(with("/stop.sh").refusal().contains("--accept-hooks"));
}

#[test]
fn the_ring_has_to_be_exactly_these_pods_and_well() {
    type Damage = fn(&mut ringwright_adopt::Node);
    let cases: [(Damage, &str); 5] = [
        (|node| node.testimony.ring.peers[0].alive = false, "up and NORMAL"),
        (|node| node.testimony.ring.peers[0].host = ringwright_planner::HostId::from_u128(9), "in none of these pods"),
        (|node| node.testimony.status.schema = Some("two".into()), "the schema of db-2"),
        (|node| node.testimony.local.rack = "other".into(), "exactly one rack"),
        (|node| node.testimony.local.broadcast_address = [192, 0, 2, 1].into(), "announce its pod's address"),
    ];
    for (damage, says) in cases {
        let mut survey = plain();
        survey.nodes.get_mut("db-2").into_iter().flatten().for_each(damage);
        assert!(survey.refusal().contains(says), "{}", survey.refusal());
    }
}

#[test]
fn directories_that_our_pods_would_not_find_are_refused() {
    for (setting, directory) in [
        ("commitlog_directory", "/tmp/commitlog"),
        ("commitlog_directory", "/var/lib/cassandra/log"),
        ("data_file_directories", "[/var/lib/cassandra/data, /var/lib/cassandra/more/data]"),
    ] {
        let mut survey = plain();
        survey.set(setting, directory);
        assert!(survey.refusal().contains(&format!("{setting} of db-0 is")));
    }
}

#[test]
fn a_side_container_or_a_taken_name_needs_a_decision() {
    let mut survey = plain();
    survey.add(Kind::Secret, json!({"metadata": {"name": "db-keystore"}}));
    assert!(survey.refusal().contains("Secret db-keystore; choose another with --name"));
    survey.lay(Kind::Pod, json!({"spec": {"containers": [{"name": "medusa"}]}}));
    assert!(survey.refusal().contains("--drop-container medusa"));
    let mut options = Options::default();
    (options.name, options.dropped_containers) = (Some("shop".into()), vec!["medusa".into()]);
    assert_eq!(survey.propose(&options).unwrap().cluster.names().resource(), "shop");
}

#[test]
fn a_pod_that_is_made_again_for_cass_operator_counts_as_started() {
    let template = &of_cass_operator().proposal().record.sets[0].template;
    assert_eq!(template["metadata"]["labels"]["cassandra.datastax.com/node-state"], "Started");
}

#[test]
fn a_node_that_asks_for_a_login_is_never_taken_for_one_without_passwords() {
    let mut survey = bitnami();
    survey.set("authenticator.class_name", "");
    assert!(survey.refusal().contains("the authenticator `` is not supported"));
}

#[test]
fn the_tables_of_an_early_4_1_are_found_by_its_arguments() {
    let mut survey = plain();
    survey.set("data_file_directories", "[Ljava.lang.String;@4cb1c088");
    assert!(survey.refusal().contains("data_file_directories"));
    survey.each_node(|node| node.arguments.push("-Dcassandra.storagedir=/opt/cassandra/data".to_owned()));
    assert_eq!(survey.spec()["inheritedRacks"], plain().spec()["inheritedRacks"]);
}

#[test]
fn tls_that_is_disabled_and_still_offered_stays() {
    let mut survey = plain();
    let mounts = json!([{"name": "volume", "mountPath": "/var/lib/cassandra"}, {"name": "keys", "mountPath": "/keys"}]);
    let container = json!({"name": "db", "volumeMounts": mounts});
    let volumes = json!([{"name": "keys", "secret": {"secretName": "keys"}}]);
    survey.lay(Kind::Pod, json!({"spec": {"containers": [container], "volumes": volumes}}));
    let options = json!({"enabled": false, "keystore": "/keys/store.jks"});
    survey.each_node(|node| drop(node.yaml.insert("client_encryption_options".to_owned(), options.clone())));
    assert_eq!(survey.spec()["config"]["cassandraYaml"]["client_encryption_options"], options);
}
