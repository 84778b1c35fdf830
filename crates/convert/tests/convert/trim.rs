use ringwright_convert::NoteKind::{Check, Default, Dropped};
use serde_json::json;

use crate::{assert_note, converted, pod, refusal, spec};

#[test]
fn a_key_that_the_api_server_pruned_is_a_note_but_a_wrong_type_is_refused() {
    let container = json!({"name": "logs", "image": "busybox", "imagePulPolicy": "Always"});
    let old =
        json!({"tolerations": [{"key": "a", "efect": "x"}], "podTemplateSpec": {"spec": {"containers": [container]}}});
    let result = converted(old);
    assert_eq!(pod(&result)["tolerations"], json!([{"key": "a"}]));
    assert_eq!(pod(&result)["containers"], json!([{"name": "logs", "image": "busybox"}]));
    assert_note(&result, Dropped, "tolerations[0].efect: the API server pruned this");
    assert!(refusal(json!({"tolerations": [{"key": 1}]})).contains("must be text"));
}

#[test]
fn what_validation_forbids_is_left_out_and_the_rest_is_kept() {
    let env = ["MAX_HEAP_SIZE", "TZ", "JVM_EXTRA_OPTS"].map(|name| json!({"name": name, "value": "x"}));
    let root = json!({"name": "chown", "image": "busybox", "securityContext": {"runAsUser": 0}});
    let template = json!({"spec": {"containers": [{"name": "cassandra", "env": env}], "initContainers": [root]}});
    let yaml = json!({"hints_directory": "/tmp/h", "audit_logging_options": {"enabled": true, "novel": 1}});
    let result = converted(json!({"podTemplateSpec": template, "config": {"cassandra-yaml": yaml}}));
    assert_eq!(pod(&result)["containers"][0]["env"], json!([{"name": "TZ", "value": "x"}]));
    assert_eq!(pod(&result)["initContainers"][0]["securityContext"], json!({"runAsUser": 0, "runAsNonRoot": false}));
    let kept = json!({"audit_logging_options": {"enabled": true}, "num_tokens": 16});
    assert_eq!(spec(&result)["config"]["cassandraYaml"], kept);
    for text in ["left out: `MAX_HEAP_SIZE`", "hints_directory: left out", "novel: left out", "runAsUser 0 is kept"] {
        assert_note(&result, Check, text);
    }
}

#[test]
fn files_keep_the_names_that_cass_operator_gave_them() {
    const KEY: &str = "uuid_sstable_identifiers_enabled";
    let result = converted(json!({"serverVersion": "5.0.2"}));
    assert_eq!(spec(&result)["config"]["cassandraYaml"][KEY], true);
    assert_note(&result, Default, KEY);
    let off = converted(json!({"serverVersion": "5.0.2", "config": {"cassandra-yaml": {KEY: false}}}));
    assert_eq!(spec(&off)["config"]["cassandraYaml"][KEY], false);
}

#[test]
fn tls_that_the_old_cluster_lacked_gets_a_note() {
    let noted = |old| {
        let notes = converted(old).notes;
        ["spec.tls.internode", "spec.tls.client"].map(|field| notes.iter().any(|note| note.field() == field))
    };
    assert_eq!(noted(json!({})), [true, true]);
    assert_eq!(noted(json!({"additionalSeeds": ["192.0.2.7"]})), [false, true]);
    let own =
        json!({"server_encryption_options.internode_encryption": "all", "client_encryption_options.enabled": true});
    assert_eq!(noted(json!({"config": {"cassandra-yaml": own}})), [false, false]);
}
