use ringwright_convert::NoteKind::{Check, Clash, Dropped};
use serde_json::json;

use crate::{assert_note, convert, converted, datacenter, pod, rack, refusal, spec};

const SHOP: &str = include_str!("../../../../fixtures/convert/cass-operator.yaml");

#[test]
fn the_spare_node_stays_in_the_first_rack_of_the_list() {
    let spec = spec(&convert(SHOP, None).unwrap());
    let racks = spec["datacenters"][0]["racks"].as_array().unwrap();
    let sizes: Vec<_> = racks.iter().map(|rack| json!([rack["name"], rack["size"], rack["zone"]])).collect();
    assert_eq!(json!(sizes), json!([["c", 2, "north-c"], ["b", 1, "north-b"], ["a", 1, "north-a"]]));
    assert_eq!((&spec["datacenters"][1]["name"], &spec["datacenters"][1]["size"]), (&json!("South_1"), &json!(2)));
}

#[test]
fn merged_datacenters_inherit_nothing_from_each_other() {
    let shop = convert(SHOP, None).unwrap();
    let (north, south) = (rack(&shop, "north", "a"), rack(&shop, "South_1", "default"));
    let journal = json!({"name": "commitlog", "size": "20Gi", "storageClassName": "faster"});
    assert_eq!(north["storage"], json!({"size": "400Gi", "storageClassName": "fast", "volumes": [journal]}));
    assert_eq!(south["storage"], json!({"size": "200Gi"}));
    assert_eq!(north["resources"], json!({"requests": {"cpu": "2", "memory": "12Gi"}, "limits": {"memory": "12Gi"}}));
    assert_eq!(south["resources"], json!({"requests": {"cpu": "2", "memory": "8Gi"}}));
    let options = ["-XX:MaxGCPauseMillis=200", "-Dshop.region=north"];
    assert_eq!(north["config"]["jvm"], json!({"heap": "6Gi", "options": options}));
    assert_eq!(south["config"]["jvm"], json!({"heap": "3Gi"}));
    let tolerations = json!([{"key": "database", "operator": "Exists"}]);
    assert_eq!(north["podTemplate"]["spec"], json!({"nodeSelector": {"disk": "nvme"}, "tolerations": tolerations}));
    assert_eq!(south["podTemplate"], json!({}));
    assert_eq!(spec(&shop)["clusterName"], "Shop");
    assert_note(&shop, Clash, "Secret `shop-superuser`");
}

#[test]
fn labels_stay_an_alternative_to_the_users_own_node_affinity() {
    let own = json!({"matchExpressions": [{"key": "spare", "operator": "Exists"}]});
    let affinity =
        json!({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [own]}}});
    let racks = json!([{"name": "default", "nodeAffinityLabels": {"hall": "1"}, "affinity": affinity}]);
    let pod = pod(&converted(json!({"racks": racks, "nodeSelector": {"pool": "db"}})));
    let labels = json!({"matchExpressions": [{"key": "hall", "operator": "In", "values": ["1"]}]});
    let required = &pod["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"];
    assert_eq!(required["nodeSelectorTerms"], json!([labels, own]));
    assert_eq!(pod["nodeSelector"], json!({"pool": "db"}));
}

#[test]
fn a_template_loses_only_what_belongs_to_the_old_containers() {
    let mounts = json!([{"name": "server-data", "mountPath": "/d"}, {"name": "server-config", "mountPath": "/c"}]);
    let main = json!({
        "name": "cassandra",
        "livenessProbe": {"httpGet": {"port": 8080}},
        "resources": {"limits": {"memory": "4Gi"}},
        "env": [{"name": "TZ", "value": "UTC"}],
    });
    let containers =
        json!([main, {"name": "server-system-logger"}, {"name": "copy", "image": "copy:1", "volumeMounts": mounts}]);
    let template = json!({"spec": {"priorityClassName": "high", "containers": containers}});
    let result = converted(json!({"podTemplateSpec": template, "resources": {"requests": {"cpu": 1}}}));
    let mounts = json!([{"name": "data", "mountPath": "/d"}, {"name": "server-config", "mountPath": "/c"}]);
    let expected = json!({
        "priorityClassName": "high",
        "containers": [
            {"name": "cassandra", "env": [{"name": "TZ", "value": "UTC"}]},
            {"name": "copy", "image": "copy:1", "volumeMounts": mounts},
        ],
        "volumes": [{"name": "server-config", "emptyDir": {}}],
    });
    assert_eq!(pod(&result), expected);
    assert_eq!(spec(&result)["resources"], json!({"limits": {"memory": "4Gi"}}));
    for field in ["containers[0].livenessProbe", "containers[1]", "spec.resources"] {
        assert_note(&result, Dropped, field);
    }
}

#[test]
fn other_servers_are_refused_by_name_even_with_a_version() {
    for (server, name) in [("dse", "DSE"), ("hcd", "HCD")] {
        let manifest = datacenter(json!({"serverType": server, "serverVersion": "6.9.0"})).to_string();
        let error = convert(&manifest, Some("5.0.9")).unwrap_err();
        assert!(error.starts_with(&format!("old.yaml: dc: spec.serverType: {name} ")), "{error}");
    }
    assert!(
        refusal(json!({"serverVersion": "4.0.17"})).contains("`4.0.17` is not supported; with --cassandra-version")
    );
}

#[test]
fn an_image_is_kept_only_if_it_can_hold_the_version() {
    let image = |reference: &str, version| {
        spec(&convert(&datacenter(json!({"serverImage": reference})).to_string(), version).unwrap())["image"].take()
    };
    assert_eq!(
        image("example.com/own:4.1.10-ubi", None),
        json!({"repository": "example.com/own", "tag": "4.1.10-ubi"})
    );
    assert_eq!(image("cassandra@sha256:ab", None), json!({"tag": "4.1.10@sha256:ab"}));
    assert_eq!(
        image("example.com:5000/cassandra:4.1.10", Some("5.0.9")),
        json!({"repository": "example.com:5000/cassandra"})
    );
    assert!(
        image("example.com/own:4.1.10-ubi", Some("5.0.9")).is_null() && image("example.com/own:4.1.9", None).is_null()
    );
}

#[test]
fn a_datacenter_with_seeds_joins_their_ring_with_the_old_superuser() {
    let config = json!({"cassandra-yaml": {"authenticator": "PasswordAuthenticator"}});
    let spec =
        spec(&converted(json!({"clusterName": "My Shop_1", "additionalSeeds": ["192.0.2.7"], "config": config})));
    assert_eq!(spec["extraSeeds"], json!(["192.0.2.7"]));
    assert_eq!(spec["authentication"], json!({"superuserSecretName": "myshop-1-superuser"}));
}

#[test]
fn a_canary_reaches_no_further_than_the_first_rack() {
    let canary = |count| {
        let old = json!({"size": 6, "racks": [{"name": "a"}, {"name": "b"}], "canaryUpgrade": true, "canaryUpgradeCount": count});
        spec(&converted(old))["rollout"]["canary"].take()
    };
    assert_eq!([0, 2, 5].map(canary), [3, 2, 3]);
}

#[test]
fn volumes_are_deleted_only_where_that_was_stated() {
    let when_deleted = |annotations| {
        let mut old = datacenter(json!({}));
        old["metadata"]["annotations"] = annotations;
        spec(&convert(&old.to_string(), None).unwrap())["storage"]["whenDeleted"].take()
    };
    assert_eq!(when_deleted(json!({"cassandra.datastax.com/delete-pvc": "true"})), "Delete");
    assert!(when_deleted(json!({})).is_null());
    assert_note(&converted(json!({})), Check, "volumes now outlive the resource");
}

#[test]
fn an_unknown_field_is_reported_at_any_depth() {
    let claim = json!({"cassandraDataVolumeClaimSpec": {"resources": {"requests": {"iops": 1}}}});
    let old =
        json!({"novel": 1, "racks": [{"name": "a", "row": 2}], "storageConfig": claim, "config": {"sidecar-yaml": {}}});
    let result = converted(old);
    let deep = "spec.storageConfig.cassandraDataVolumeClaimSpec.resources.requests.iops";
    for field in ["spec.novel", "spec.racks[0].row", "spec.config.sidecar-yaml", deep] {
        assert!(result.notes.iter().any(|note| note.field() == field && note.kind() == Check), "{field}");
    }
}
