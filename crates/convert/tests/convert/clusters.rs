use ringwright_convert::{Conversion, NoteKind::Check};
use serde_json::{Value, json};

use crate::{assert_note, convert, datacenter, spec};

fn both(first: Value, mut second: Value, version: Option<&str>) -> Result<Conversion, String> {
    second["datacenterName"] = json!("second");
    convert(&json!([datacenter(first), datacenter(second)]).to_string(), version)
}

#[test]
fn where_datacenters_disagree_the_cluster_gets_the_safer_value() {
    let careless = json!({"stopped": true, "allowMultipleNodesPerWorker": true});
    let careful = json!({"config": {"cassandra-yaml": {"authenticator": "PasswordAuthenticator"}}});
    for (first, second) in [(&careless, &careful), (&careful, &careless)] {
        let result = both(first.clone(), second.clone(), None).unwrap();
        for field in ["stopped", "allowSharedWorkers", "authentication"] {
            assert_eq!(spec(&result).get(field), None);
            assert_note(&result, Check, &format!("spec.{field}"));
        }
    }
}

#[test]
fn differing_tokens_are_reported_and_differing_versions_need_a_choice() {
    let tokens = |count: u32| json!({"config": {"cassandra-yaml": {"num_tokens": count}}});
    let result = both(tokens(4), tokens(8), None).unwrap();
    assert_eq!(spec(&result)["config"]["cassandraYaml"]["num_tokens"], 4);
    assert_note(&result, Check, "num_tokens: this differed");

    let versions = |version| both(json!({}), json!({"serverVersion": "5.0.2"}), version);
    assert!(versions(None).unwrap_err().contains("`dc` and `second` differ; choose one with --cassandra-version"));
    assert_eq!(spec(&versions(Some("5.0.9")).unwrap())["version"], "5.0.9");
}

#[test]
fn other_names_and_namespaces_are_other_clusters() {
    assert_eq!(both(json!({}), json!({"clusterName": "books"}), None).unwrap().clusters.len(), 2);
    assert!(
        both(json!({}), json!({"clusterName": "SHOP"}), None).unwrap_err().contains("two clusters would get this name")
    );

    let mut staging = datacenter(json!({}));
    staging["metadata"]["namespace"] = json!("staging");
    let result = convert(&json!([datacenter(json!({})), staging]).to_string(), None).unwrap();
    assert_eq!(result.clusters.len(), 2);
    assert_note(&result, Check, "another namespace");
}

#[test]
fn one_bad_datacenter_or_the_same_one_twice_refuses_all() {
    assert!(both(json!({}), json!({"serverType": "dse"}), None).unwrap_err().contains("DSE"));
    let twice = json!([datacenter(json!({})), datacenter(json!({}))]).to_string();
    assert!(convert(&twice, None).unwrap_err().contains("`dc` is in this list twice"));
}
