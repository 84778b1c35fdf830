//! `CassandraKeyspace` and `CassandraRole`.

use ringwright_api::Manifests;

use super::valid;

fn load(kind: &str, usual: &str, fields: &str) -> Result<Manifests, String> {
    let head = format!("apiVersion: ringwright.dev/v1beta1\nkind: Cassandra{kind}\nmetadata: {{name: shop}}");
    let text = format!("{head}\nspec:\n  <<: [{{{fields}}}, {{cluster: shop, {usual}}}]\n");
    Manifests::from_reader("f", text.as_bytes()).map_err(|error| error.to_string())
}

fn keyspace(fields: &str) -> Result<Manifests, String> {
    load("Keyspace", "name: Shop, replicas: {dc1: 3}", fields)
}

fn role(fields: &str) -> Result<Manifests, String> {
    load("Role", "name: app", fields)
}

#[track_caller]
fn assert_refused(load: fn(&str) -> Result<Manifests, String>, cases: &[(&str, &str)]) {
    for (case, expected) in cases {
        let message = load(case).err().unwrap_or_default();
        assert!(message.contains(expected) && message.lines().count() == 1, "{case}\n{message}");
    }
}

#[test]
fn a_keyspace_that_is_cassandras_own_or_could_not_exist_is_refused() {
    assert_eq!(&*keyspace("").unwrap().keyspaces[0].request().declaration.name, "Shop");
    assert_refused(
        keyspace,
        &[
            ("name: system_auth", "Cassandra's own"),
            ("name: System", "Cassandra's own"),
            ("name: system_views", "Cassandra's own"),
            (r#"name: 'a"; DROP KEYSPACE b; --'"#, "spec.name"),
            ("replicas: {dc1: 0}", "needs a replica somewhere"),
            ("replicas: {dc1: 3, dc2: -1}", "from 0 to 100"),
            ("replication: {dc1: 3}", "replicas"),
            ("cluster: other/shop", "spec.cluster"),
        ],
    );
}

#[test]
fn a_role_cannot_reach_for_what_is_cassandras_or_the_operators() {
    assert_refused(
        role,
        &[
            ("name: cassandra", "Cassandra's own"),
            ("memberOf: [cassandra]", "Cassandra's own"),
            ("memberOf: [app]", "member of itself"),
            (r#"name: "app\n""#, "no control characters"),
            ("secretName: shop-superuser", "a Secret of its own"),
            ("secretName: other/login", "own namespace"),
            ("login: false, secretName: login", "has no Secret"),
            ("superuser: true", "superuser"),
            ("grants: [{keyspace: system_auth, permissions: [SELECT]}]", "Cassandra's own"),
            ("grants: [{keyspace: shop, table: orders, permissions: [CREATE]}]", "granted on a keyspace"),
            ("grants: [{keyspace: shop, permissions: [ALL]}]", "SELECT"),
            ("grants: [{keyspace: shop, permissions: []}]", "permissions"),
        ],
    );
}

#[test]
fn a_role_is_kept_and_takes_nothing_over_by_default_and_its_name_is_any_text() {
    let wanted = role(r#"name: "o'brien; --""#).unwrap().roles[0].request(&valid(""));
    assert_eq!((&*wanted.declaration.name, &wanted.declaration.problem), ("o'brien; --", &None));
    assert_eq!((wanted.login, wanted.drops, wanted.takes_over), (true, false, false));
}

#[test]
fn a_role_that_does_not_fit_its_cluster_says_why() {
    let problem = |fields, cluster| role(fields).unwrap().roles[0].request(&valid(cluster)).declaration.problem;
    assert!(problem("datacenter: dc2", "").unwrap().contains("no such datacenter"));
    assert!(
        problem("", "config: {cassandraYaml: {authorizer: AllowAllAuthorizer}}").unwrap().contains("would not hold")
    );
}
