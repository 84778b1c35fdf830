use ringwright_convert::{
    Conversion,
    NoteKind::{Check, Dropped},
};
use serde_json::{Value, json};

use crate::{assert_note, convert, converted, datacenter, pod, refusal, spec};

fn with_yaml(yaml: Value) -> Conversion {
    converted(json!({"config": {"cassandra-yaml": yaml}}))
}

fn upgraded(from: &str, config: Value) -> Conversion {
    convert(&datacenter(json!({"serverVersion": from, "config": config})).to_string(), Some("5.0.9"))
        .expect("it converts")
}

#[test]
fn defaults_follow_the_old_version_not_the_new() {
    let yaml = |from| spec(&upgraded(from, json!({})))["config"]["cassandraYaml"].take();
    assert_eq!(["3.11.17", "4.0.17", "4.1.10", "5.0.2"].map(|from| yaml(from)["num_tokens"].take()), [1, 1, 16, 16]);
    assert_eq!(yaml("4.0.17")["batch_size_fail_threshold"], "640KiB");
    assert_eq!(yaml("4.1.10"), json!({"num_tokens": 16}));
    assert_eq!(yaml("5.0.2")["sstable"]["selected_format"], "bti");
}

#[test]
fn a_default_never_joins_the_same_setting_under_its_old_name() {
    let result = upgraded("4.0.17", json!({"cassandra-yaml": {"enable_materialized_views": false}}));
    let yaml = &spec(&result)["config"]["cassandraYaml"];
    assert_eq!((&yaml["enable_materialized_views"], yaml.get("materialized_views_enabled")), (&json!(false), None));
}

#[test]
fn what_would_keep_cassandra_from_starting_is_left_out_and_reported() {
    let yaml = json!({"start_rpc": false, "endpoint_snitch": "Ec2Snitch", "concurrent_reads": 8});
    let options = ["-XX:+UseParNewGC", "-Dcassandra.join_ring=false", "-Xmx2g", "--add-opens a/b=c -Dx=1"];
    let jvm =
        json!({"garbage_collector": "CMS", "heap_dump_on_out_of_memory_error": "true", "additional-jvm-opts": options});
    let result = upgraded("3.11.17", json!({"cassandra-yaml": yaml, "jvm-options": jvm}));
    let config = &spec(&result)["config"];
    let kept = ["-XX:+HeapDumpOnOutOfMemoryError", "--add-opens=a/b=c", "-Dx=1"];
    assert_eq!(config["jvm"], json!({"heap": "2Gi", "options": kept}));
    assert_eq!(
        ["start_rpc", "endpoint_snitch", "concurrent_reads"].map(|key| config["cassandraYaml"].get(key).is_some()),
        [false, false, true]
    );
    assert_note(&result, Dropped, "start_rpc");
    for field in ["endpoint_snitch", "garbage_collector", "additional-jvm-opts[0]", "additional-jvm-opts[1]"] {
        assert_note(&result, Check, field);
    }
}

#[test]
fn a_heap_is_read_as_java_reads_it() {
    let with_heap = |size: Value| json!({"config": {"jvm-server-options": {"max_heap_size": size}}});
    for (old, new) in
        [(json!("512m"), "512Mi"), (json!("1500M"), "1500Mi"), (json!("8G"), "8Gi"), (json!(1 << 30), "1Gi")]
    {
        assert_eq!(spec(&converted(with_heap(old)))["config"]["jvm"]["heap"], new);
    }
    for bad in ["4Gi", "1.5G", "é", "99999999999999999t"] {
        assert!(refusal(with_heap(json!(bad))).contains("is not a heap size"), "{bad}");
    }
}

#[test]
fn nobody_is_locked_out_and_nobody_is_let_in() {
    assert_eq!(spec(&with_yaml(json!({})))["authentication"]["enabled"], false);
    let named =
        [json!("org.apache.cassandra.auth.PasswordAuthenticator"), json!({"class_name": "PasswordAuthenticator"})];
    for authenticator in named.into_iter().chain([json!("com.example.Ldap")]) {
        let result = with_yaml(json!({"authenticator": authenticator}));
        assert!(result.clusters[0].spec.authenticates());
        assert_eq!(spec(&result)["config"]["cassandraYaml"]["authorizer"], "AllowAllAuthorizer");
    }
    assert_note(&with_yaml(json!({"authenticator": "com.example.Ldap"})), Check, "`com.example.Ldap` becomes");
}

#[test]
fn nothing_is_assumed_about_settings_in_a_secret() {
    let result = converted(json!({"configSecret": "settings"}));
    assert!(result.clusters[0].spec.authenticates() && spec(&result)["config"].is_null());
    assert_note(&result, Check, "spec.configSecret");
}

#[test]
fn internode_encryption_keeps_its_key_store_and_no_note_shows_a_password() {
    let store = "/etc/encryption/node-keystore.jks";
    let options = json!({"internode_encryption": "all", "keystore": store, "keystore_password": "hunter2"});
    let result = with_yaml(json!({"server_encryption_options": options}));
    assert_eq!(spec(&result)["config"]["cassandraYaml"]["server_encryption_options"], options);
    assert_eq!(pod(&result)["volumes"][0]["secret"]["secretName"], "dc-keystore");
    assert_eq!(pod(&result)["containers"][0]["volumeMounts"][0]["mountPath"], "/etc/encryption");
    assert_note(&result, Check, "server_encryption_options");
    assert!(!format!("{:?}", result.notes).contains("hunter2"));
}

#[test]
fn required_client_encryption_becomes_the_switch_and_optional_is_kept() {
    let mut options = json!({"enabled": true, "require_client_auth": true, "keystore_password": "hunter2"});
    let required = with_yaml(json!({"client_encryption_options": options}));
    assert_eq!(spec(&required)["tls"], json!({"client": true}));
    let kept = &spec(&required)["config"]["cassandraYaml"]["client_encryption_options"];
    assert_eq!(*kept, json!({"require_client_auth": true}));
    assert_note(&required, Check, "client_encryption_options.keystore_password is left out");
    assert!(!format!("{required:?}").contains("hunter2"));

    options["optional"] = json!(true);
    let optional = spec(&with_yaml(json!({"client_encryption_options": options})));
    assert_eq!(
        (&optional["config"]["cassandraYaml"]["client_encryption_options"], optional.get("tls")),
        (&options, None)
    );
}

#[test]
fn a_log_directory_is_made_writable() {
    let pod = pod(&with_yaml(json!({"audit_logging_options": {"audit_logs_dir": "/var/log/cassandra/audit"}})));
    assert_eq!(pod["containers"][0]["volumeMounts"][0]["mountPath"], "/var/log/cassandra");
    assert_eq!(pod["volumes"][0]["emptyDir"], json!({}));
}
