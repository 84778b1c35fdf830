use ringwright_convert::NoteKind::{Clash, Dropped};
use serde_json::json;

use crate::{assert_note, convert, rack, spec};

const EVENTS: &str = include_str!("../../../../fixtures/convert/casskop.yaml");

#[test]
fn each_level_overrides_the_one_above_as_it_did() {
    let events = convert(EVENTS, None).unwrap();
    let [left, right, batch] =
        [("live", "left"), ("live", "right"), ("batch", "rack1")].map(|(dc, name)| rack(&events, dc, name));
    let spec = spec(&events);
    assert_eq!([&spec["datacenters"][0]["size"], &spec["datacenters"][1]["size"]], [4, 1]);
    assert_eq!([&left, &right, &batch].map(|rack| &rack["config"]["cassandraYaml"]["concurrent_writes"]), [64, 16, 64]);
    assert_eq!([&left, &right].map(|rack| &rack["podTemplate"]["spec"]["nodeSelector"]["pool"]), ["database", "spare"]);
    assert_eq!([&left["zone"], &right["zone"]], ["one", "two"]);
    assert_eq!(left["storage"], json!({"size": "50Gi", "storageClassName": "standard", "whenDeleted": "Delete"}));
    assert_eq!(batch["storage"], json!({"size": "500Gi", "whenDeleted": "Delete"}));
    assert_note(&events, Dropped, "spec.topology.dc[0].dataStorageClass");
    assert_eq!(batch["resources"], json!({"limits": {"memory": "16Gi"}}));
    assert_eq!(
        spec["image"],
        json!({"repository": "registry.example.com:5000/mirror/cassandra", "pullSecrets": ["registry"]})
    );
}

#[test]
fn hidden_defaults_are_written_out() {
    let events = convert(EVENTS, None).unwrap();
    let left = rack(&events, "live", "left");
    assert_eq!(left["resources"]["limits"], json!({"cpu": "1", "memory": "6Gi"}));
    assert_eq!(
        [&left["config"]["jvm"]["heap"], &rack(&events, "batch", "rack1")["config"]["jvm"]["heap"]],
        ["1536Mi"; 2]
    );
    assert_eq!(left["config"]["cassandraYaml"]["write_request_timeout"], "5000ms");
    assert_eq!(left["allowSharedWorkers"], true);
    assert_eq!(spec(&events)["authentication"]["enabled"], false);
    assert_eq!(spec(&events)["config"]["cassandraYaml"]["num_tokens"], 8);
    assert_eq!(
        spec(&convert(&EVENTS.replace("num_tokens: 8, ", ""), None).unwrap())["config"]["cassandraYaml"]["num_tokens"],
        1
    );
}

#[test]
fn every_stateful_set_and_the_budget_clash() {
    let events = convert(EVENTS, None).unwrap();
    for name in ["`events-live-left`", "`events-live-right`", "`events-batch-rack1`", "PodDisruptionBudget `events`"] {
        assert_note(&events, Clash, name);
    }
    assert_eq!(events.notes.iter().filter(|note| note.kind() == Clash).count(), 4);
}

#[test]
fn what_cannot_be_converted_is_named() {
    for (old, new, cause) in [
        ("  dataCapacity: 50Gi\n", "", "spec.dataCapacity: the data volume is missing"),
        ("50Gi", "50m", "`50m` is not the size of a volume"),
        (":4.1.10", ":4.1", "`4.1` is not supported"),
        (":4.1.10", ":latest", "an unstated version"),
        ("mirror/cassandra", "mirror/dse-server", "DSE"),
        ("/v2", "/v1alpha1", "only CassandraCluster of db.orange.com/v2"),
    ] {
        let error = convert(&EVENTS.replace(old, new), None).unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn a_datacenter_that_was_scaled_to_nothing_is_left_out() {
    let events = convert(&EVENTS.replace("nodesPerRacks: 1", "nodesPerRacks: 0"), None).unwrap();
    assert_eq!(events.clusters[0].spec.datacenters.len(), 1);
    assert_note(&events, ringwright_convert::NoteKind::Check, "spec.topology.dc[1]: left out");
}
