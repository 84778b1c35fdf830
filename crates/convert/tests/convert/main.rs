//! The converter, through its public interface. Results are read as the operator reads them: merged for each rack.

mod cass_operator;
mod casskop;
mod clusters;
mod config;
mod input;
mod instaclustr;
mod k8ssandra;
mod trim;

use ringwright_convert::{Conversion, Converter, NoteKind, api::merge};
use ringwright_planner::RackId;
use serde_json::{Value, json};

fn convert(manifests: &str, version: Option<&str>) -> Result<Conversion, String> {
    let converter =
        version.iter().fold(Converter::new(), |converter, version| converter.with_cassandra_version(version));
    converter.read("old.yaml", manifests.as_bytes()).and_then(Converter::convert).map_err(|error| error.to_string())
}

/// A small datacenter `dc` of cass-operator, with `spec` laid over it.
fn datacenter(spec: Value) -> Value {
    let mut resource = json!({
        "apiVersion": "cassandra.datastax.com/v1beta1",
        "kind": "CassandraDatacenter",
        "metadata": {"name": "dc"},
        "spec": {
            "clusterName": "shop",
            "serverType": "cassandra",
            "serverVersion": "4.1.10",
            "size": 3,
            "storageConfig": {"cassandraDataVolumeClaimSpec": {"resources": {"requests": {"storage": "5Gi"}}}},
        },
    });
    merge(&mut resource["spec"], &spec);
    resource
}

fn converted(spec: Value) -> Conversion {
    convert(&datacenter(spec).to_string(), None).expect("it converts")
}

fn refusal(spec: Value) -> String {
    convert(&datacenter(spec).to_string(), None).expect_err("it is refused")
}

fn spec(conversion: &Conversion) -> Value {
    json!(conversion.clusters[0].spec)
}

fn rack(conversion: &Conversion, datacenter: &str, name: &str) -> Value {
    let (spec, id) = (&conversion.clusters[0].spec, RackId::new(datacenter, name));
    assert!(spec.racks().contains(&id), "there is no {id:?}");
    let settings = spec.rack_settings(&id);
    let mut all = json!(settings);
    all["storage"] = json!(settings.storage);
    all
}

fn pod(conversion: &Conversion) -> Value {
    rack(conversion, "dc", "default")["podTemplate"]["spec"].take()
}

#[track_caller]
fn assert_note(conversion: &Conversion, kind: NoteKind, text: &str) {
    let found = conversion.notes.iter().any(|note| note.kind() == kind && note.to_string().contains(text));
    assert!(found, "no {kind} note has {text:?}: {:#?}", conversion.notes);
}
