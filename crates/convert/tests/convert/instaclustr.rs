use ringwright_convert::NoteKind::{Check, Clash};
use serde_json::json;

use crate::{assert_note, convert, rack, spec};

const LEDGER: &str = include_str!("../../../../fixtures/convert/instaclustr.yaml");

#[test]
fn a_datacenter_keeps_its_settings_and_the_operators_choices() {
    let ledger = convert(LEDGER, Some("5.0.9")).unwrap();
    let (spec, west) = (spec(&ledger), rack(&ledger, "main", "west"));
    // Both operators give the spare node to the first rack by name.
    assert_eq!(spec["datacenters"][0]["size"], 3);
    assert_eq!(
        west["storage"],
        json!({"size": "1Ti", "accessModes": ["ReadWriteOncePod"], "matchLabels": {"use": "ledger"}})
    );
    assert_eq!((&west["config"]["jvm"]["heap"], &west["tuneKernel"]), (&json!("4Gi"), &json!(true)));
    assert_eq!(spec["config"]["cassandraYaml"]["num_tokens"], 256);
    assert!(ledger.clusters[0].spec.authenticates() && ledger.notes.iter().all(|note| note.kind() != Clash));
    let pod = json!({
        "nodeSelector": {"hall": "w"},
        "tolerations": [{"key": "west", "operator": "Exists"}],
        "volumes": [{"name": "key-stores", "secret": {"secretName": "key.stores"}}],
        "containers": [{"name": "cassandra", "volumeMounts": [{"name": "key-stores", "mountPath": "/tmp/key.stores"}]}],
    });
    assert_eq!(west["podTemplate"], json!({"metadata": {"labels": {"tier": "data"}}, "spec": pod}));
    assert!(rack(&ledger, "main", "east")["podTemplate"]["spec"]["tolerations"].is_null());
    assert_note(&ledger, Check, "spec.operatorLabels.nodesService");
}

#[test]
fn a_missing_size_and_volume_are_both_named() {
    let bare = &LEDGER[..LEDGER.find("spec:").unwrap()];
    let error = convert(bare, Some("5.0.9")).unwrap_err();
    assert!(error.contains("spec.nodes: the number of nodes is missing"), "{error}");
    assert!(error.contains("spec.dataVolumeClaimSpec: the data volume is missing"), "{error}");
    assert!(convert(LEDGER, None).unwrap_err().contains("`3.11.9` is not supported"));
}

#[test]
fn names_fall_back_to_labels_and_then_to_the_resource() {
    let old = LEDGER.replace("}\ncluster: ledger\ndatacenter: main", ", labels: {cluster: books}}");
    let spec = spec(&convert(&old, Some("5.0.9")).unwrap());
    assert_eq!([&spec["clusterName"], &spec["datacenters"][0]["name"]], ["books", "ledger-main"]);
}
