//! What validation refuses of the merged pod and settings, and what it has to let through.

mod backup;
mod declared;
mod documents;
mod pod;
mod services;
mod settings;

use ringwright_api::{CassandraCluster, load_str};

/// The smallest cluster, in which these fields of `spec` come first and win.
fn manifest(fields: &str) -> String {
    let head = "apiVersion: ringwright.dev/v1beta1\nkind: CassandraCluster\nmetadata: {name: shop}";
    let rest = "{version: 5.0.9, storage: {size: 100Gi}, datacenters: [{name: dc1, size: 3}]}";
    format!("{head}\nspec:\n  <<: [{{{fields}}}, {rest}]\n")
}

#[track_caller]
fn valid(fields: &str) -> CassandraCluster {
    match load_str("f", &manifest(fields)) {
        Ok(mut clusters) => clusters.remove(0),
        Err(error) => panic!("{fields}\n{error}"),
    }
}

/// Each case must be refused with one message, which has the text beside it.
#[track_caller]
fn assert_refused(wrap: fn(&str) -> String, cases: &[(&str, &str)]) {
    for (case, expected) in cases {
        let message = load_str("f", &manifest(&wrap(case))).map_or_else(|error| error.to_string(), |_| "valid".into());
        assert!(message.contains(expected) && message.lines().count() == 1, "{case}\n{message}");
    }
}

fn in_spec(fields: &str) -> String {
    fields.to_owned()
}

fn in_pod(fields: &str) -> String {
    format!("podTemplate: {{spec: {{{fields}}}}}")
}

/// The pod also gets a volume `scratch`.
fn in_cassandra(fields: &str) -> String {
    in_pod(&format!("volumes: [{{name: scratch, emptyDir: {{}}}}], containers: [{{name: cassandra, {fields}}}]"))
}

fn in_yaml(entries: &str) -> String {
    format!("config: {{cassandraYaml: {{{entries}}}}}")
}
