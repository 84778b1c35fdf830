use ringwright_api::Fragments;

use crate::{assert_refused, in_spec, in_yaml, valid};

#[test]
fn a_setting_that_cassandra_would_not_start_with_is_refused() {
    assert_refused(
        in_yaml,
        &[
            (
                "concurent_reads: 64",
                "concurent_reads: Cassandra 5.0 has no such setting; the nearest is `concurrent_reads`",
            ),
            (
                "audit_logging_options: {enabeld: true}",
                "audit_logging_options.enabeld: Cassandra 5.0 has no such setting; the nearest is `enabled`",
            ),
            ("audit_logging_options.enabeld: true", "the nearest is `enabled`"),
            ("concurrent_reads.x: 1", "`concurrent_reads` has no parts"),
            ("concurrent_replicates: 1", "5.0 does not start with this setting"),
            (
                "key_cache_size: 1MiB, key_cache_size_in_mb: 1",
                "the old name of spec.config.cassandraYaml.key_cache_size,",
            ),
            ("partitioner: Murmur3Partioner", "write Murmur3Partitioner or"),
            ("storage_compatibility_mode: none", "write CASSANDRA_4 or UPGRADING or NONE"),
        ],
    );
    let (old, new) = (in_yaml("key_cache_size_in_mb: 1"), in_yaml("key_cache_size: 1MiB"));
    assert_refused(
        in_spec,
        &[
            (&format!("{old}, datacenters: [{{name: a, size: 1, {new}}}]"), "old name of spec.datacenters[0].config"),
            (&format!("version: 4.1.99, {}", in_yaml("storage_compatibility_mode: NONE")), "came with Cassandra 5.0"),
        ],
    );
}

#[test]
fn a_newer_patch_may_have_settings_that_we_do_not_know() {
    for version in ["4.1.11", "5.0.10"] {
        let warnings = valid(&format!("version: {version}, {}", in_yaml("concurent_reads: 64"))).warnings();
        assert!(matches!(&warnings[..], [only] if only.to_string().contains("`concurrent_reads`")), "{warnings:?}");
    }
}

#[test]
fn a_dotted_key_counts_as_the_entry_that_it_sets() {
    assert_refused(
        |entries| format!("tls: {{internode: true, client: true}}, {}", in_yaml(entries)),
        &[
            ("client_encryption_options.enabled: false", "spec.tls.client sets this"),
            ("server_encryption_options.internode_encryption: none", "spec.tls.internode sets this"),
            ("server_encryption_options.require_client_auth: false", "spec.tls.internode sets this"),
            ("server_encryption_options: {ssl_context_factory.class_name: X}", "spec.tls.internode sets this"),
            ("client_encryption_options.: {enabled: false}", "has no such setting"),
            ("native_transport_port_ssl: 9142", "take TLS off port 9042"),
            ("seed_provider.class_name: X", "the operator sets this"),
        ],
    );
}

#[test]
fn hints_and_captured_changes_stay_on_the_claims() {
    assert_refused(
        |entries| format!("storage: {{size: 1Gi, volumes: [{{name: commitlog, size: 1Gi}}]}}, {}", in_yaml(entries)),
        &[
            ("hints_directory: /tmp/hints", "need a claim"),
            ("hints_directory: /var/lib/cassandra/../hints", "need a claim"),
            ("hints_directory: var/lib/cassandra/hints", "need a claim"),
            ("hints_directory: /var/lib/cassandra/data/", "keeps its tables"),
            ("cdc_raw_directory: /var/lib/cassandra/cdc", "beneath /var/lib/cassandra-commitlog"),
        ],
    );
}

#[test]
fn options_and_tags_that_contradict_the_operator_are_refused() {
    assert_refused(
        in_spec,
        &[
            (
                "config: {jvm: {options: [-Dcassandra.reset_bootstrap_progress=false]}}",
                "options[0]: the operator's safety",
            ),
            (
                "config: {jvm: {options: [-Dcassandra.consistent.rangemovement=false]}}",
                "options[0]: the operator's safety",
            ),
            ("image: {tag: 4.1.10}", "spec.image.tag: this names Cassandra 4.1.10, but spec.version is 5.0.9"),
            ("image: {repository: example.com/db, tag: 5.0.8-ubi}", "this names Cassandra 5.0.8"),
        ],
    );
}

#[test]
fn the_settings_of_a_fragment_are_checked_with_the_rest() {
    let cluster = valid("tls: {client: true}, config: {configMapName: more}");
    let data = [("a.yaml".to_owned(), "\u{feff}client_encryption_options.optional: true".to_owned())];
    let problems = cluster.with_fragments(&Fragments::from([("more".to_owned(), data.into())])).unwrap().validate();
    assert!(matches!(&problems[..], [only] if only.message().contains("spec.tls.client")), "{problems:?}");
}

#[test]
fn ordinary_settings_stay_valid() {
    let entries = [
        "audit_logging_options: {enabled: true}",
        "roles_validity: 1h, credentials_validity: 1h, permissions_validity: 1h",
        "read_request_timeout_in_ms: 5000, partitioner: org.apache.cassandra.dht.RandomPartitioner",
        "client_encryption_options.require_client_auth: true, server_encryption_options: {cipher_suites: [x]}",
        "server_encryption_options: {internode_encryption: all, keystore: /keys/node.jks}",
        "memtable: {configurations: {mine: {class_name: TrieMemtable}}}, commitlog_compression: [{class_name: X}]",
        "saved_caches_directory: /tmp/caches, hints_directory: /var/lib/cassandra/h, cdc_raw_directory: /var/lib/cassandra/c",
    ];
    let others = [
        "storage: {size: 1Gi, volumes: [{name: commitlog, size: 1Gi}]}, config: {cassandraYaml: {cdc_enabled: true}}",
        "storage: {size: 1Gi, volumes: [{name: h, size: 1Gi, mountPath: /h}]}, config: {cassandraYaml: {hints_directory: /h/x}}",
        "image: {tag: '5.0'}",
        "image: {tag: '5.0.9-jammy@sha256:ab'}",
        "image: {repository: example.com/db, tag: 1.2.3}",
    ];
    for fields in entries.map(in_yaml).into_iter().chain(others.map(in_spec)) {
        assert_eq!(valid(&fields).warnings(), [], "{fields}");
    }
}

#[test]
fn only_a_switch_or_a_store_of_the_users_keeps_tls_from_being_the_default() {
    for (options, encrypts, warnings) in [
        ("server_encryption_options: {optional: false, legacy_ssl_storage_port_enabled: false}", true, 0),
        ("server_encryption_options: {internode_encryption: all, keystore: /keys/node.jks}", false, 0),
        ("server_encryption_options: {keystore: /keys/node.jks}", false, 1),
        ("server_encryption_options.internode_encryption: none", false, 1),
    ] {
        let cluster = valid(&in_yaml(options));
        assert_eq!((cluster.spec.encrypts_internode(), cluster.warnings().len()), (encrypts, warnings), "{options}");
    }
    assert_refused(in_yaml, &[("server_encryption_options.optional: true", "spec.tls.internode sets this")]);
}
