//! The manifest is of the cluster as it runs, and the clients keep their way in.

use ringwright_adopt::Kind;
use serde_json::json;

use crate::found::*;

#[test]
fn names_and_tokens_come_from_the_nodes_and_it_pauses_after_the_first() {
    let spec = plain().spec();
    assert_eq!((&spec["clusterName"], &spec["rollout"]), (&json!("Test Cluster"), &json!({"canary": 1})));
    assert_eq!(spec["datacenters"], json!([{"name": "datacenter1", "racks": [{"name": "rack1", "size": 3}]}]));
    let yaml = json!({"num_tokens": 16, "partitioner": "org.apache.cassandra.dht.Murmur3Partitioner", "storage_compatibility_mode": "CASSANDRA_4", "concurrent_reads": 8});
    assert_eq!(
        spec["config"],
        json!({"cassandraYaml": yaml, "jvm": {"heap": "2Gi", "options": ["-XX:+UseG1GC", "-Dcassandra.ring_delay_ms=9"]}})
    );
    assert_eq!(
        (&spec["image"], &spec["authentication"]),
        (&json!({"repository": "cassandra"}), &json!({"enabled": false}))
    );
    assert_eq!(
        spec["adoption"]["members"][2],
        json!({"pod": "db-2", "hostId": "00000000-0000-0000-0000-000000000003", "claimUid": "volume-db-2"})
    );
}

#[test]
fn bitnami_keeps_its_deeper_folder_its_user_and_its_role() {
    let spec = bitnami().spec();
    assert_eq!(spec["inheritedRacks"][0]["data"], json!({"claimTemplate": "volume", "subPath": "data"}));
    assert_eq!(
        spec["podTemplate"]["spec"]["securityContext"],
        json!({"runAsUser": 1001, "runAsGroup": 1001, "fsGroup": 1001})
    );
    assert_eq!(spec["authentication"], json!({"superuserSecretName": "shop-adopted-login", "keepCassandraRole": true}));
    let yaml = &spec["config"]["cassandraYaml"];
    assert_eq!(
        (&yaml["num_tokens"], &yaml["authorizer"], &spec["image"]),
        (&json!(256), &json!("AllowAllAuthorizer"), &json!(null))
    );
    assert!(!json!(bitnami().proposal().record).to_string().contains("\"secret\""));
}

#[test]
fn the_settings_that_files_depend_on_are_those_of_the_running_node() {
    let mut survey = plain();
    survey.each_node(|node| {
        node.yaml.extend([
            ("uuid_sstable_identifiers_enabled".to_owned(), json!(false)),
            ("memtable".to_owned(), json!({"configurations": {"default": {}}})),
        ])
    });
    survey.set("uuid_sstable_identifiers_enabled", "true");
    survey.set("sstable.selected_format", "bti");
    let yaml = &survey.spec()["config"]["cassandraYaml"];
    assert_eq!(
        [&yaml["uuid_sstable_identifiers_enabled"], &yaml["sstable"], &yaml["memtable"]],
        [&json!(true), &json!({"selected_format": "bti"}), &json!({"configurations": {"default": {}}})]
    );
}

#[test]
fn key_stores_are_mounted_from_their_secret_and_refused_if_they_go_with_the_pod() {
    let with = |volume| {
        let mut survey = plain();
        survey.set("server_encryption_options.internode_encryption", "all");
        survey.each_node(|node| {
            node.yaml["server_encryption_options"] =
                json!({"internode_encryption": "all", "keystore": "/tls/key.jks", "truststore": "/tls/trust.jks"})
        });
        survey.lay(Kind::Pod, json!({"spec": {"volumes": [volume], "containers": [{"name": "db", "volumeMounts": [{"name": "tls", "mountPath": "/tls"}]}]}}));
        survey
    };
    let spec = with(json!({"name": "tls", "secret": {"secretName": "keys"}})).spec();
    assert_eq!(spec["podTemplate"]["spec"]["volumes"], json!([{"name": "tls", "secret": {"secretName": "keys"}}]));
    assert_eq!(spec["config"]["cassandraYaml"]["server_encryption_options"]["internode_encryption"], "all");
    assert!(
        with(json!({"name": "tls", "emptyDir": {}})).refusal().contains("/tls/key.jks of db-0 would go with its pod")
    );
}

#[test]
fn the_service_selects_our_labels_and_can_be_put_back() {
    let record = of_cass_operator().proposal().record;
    let service = edit_of(&record.edits, Kind::Service);
    assert_eq!(
        service.patch["spec"]["selector"],
        json!({"app": null, "ringwright.dev/cluster": "dc1", "ringwright.dev/datacenter": "datacenter1"})
    );
    assert_eq!(
        service.undo["spec"]["selector"],
        json!({"app": "db", "ringwright.dev/cluster": null, "ringwright.dev/datacenter": null})
    );
    assert_eq!(
        [&service.patch["spec"]["ports"][0]["targetPort"], &service.undo["spec"]["ports"][0]["targetPort"]],
        [&json!(7000), &json!("intra")]
    );
    assert_eq!(record.sets[0].template["spec"]["containers"][0]["env"][0]["value"], "false");
}

#[test]
fn a_network_policy_goes_on_guarding_the_ring_and_lets_old_and_new_pods_meet() {
    let (mut survey, old) = (plain(), json!({"matchLabels": {"app": "db"}}));
    let spec = json!({"podSelector": old, "policyTypes": ["Ingress"], "ingress": [{"ports": [{"port": 7000}], "from": [{"podSelector": old}]}]});
    survey.add(Kind::NetworkPolicy, json!({"metadata": {"name": "db"}, "spec": spec}));
    let (twin, ours) =
        (&survey.proposal().record.policies[0]["spec"], json!({"matchLabels": {"ringwright.dev/cluster": "db"}}));
    assert_eq!([&twin["podSelector"], &twin["ingress"][0]["from"][1]["podSelector"]], [&ours; 2]);
    assert_eq!((&twin["ingress"][1]["ports"][0]["port"], &twin["policyTypes"]), (&json!(8779), &json!(["Ingress"])));
}
