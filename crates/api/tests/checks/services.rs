//! `spec.expose` and `spec.service`.

use ringwright_api::load_str;

use super::{assert_refused, in_spec, manifest, valid};

fn exposed(fields: &str) -> String {
    format!("<<: [{{{fields}}}, {{tls: {{client: true}}, expose: {{type: LoadBalancer}}}}]")
}

#[test]
fn nothing_is_exposed_without_passwords_and_tls_and_nothing_but_cql() {
    valid(&exposed(""));
    let kept = load_str("f", &manifest(&exposed("authentication: {keepCassandraRole: true}")));
    assert!(kept.unwrap_err().to_string().contains("need the role `cassandra` disabled"));
    assert_refused(in_spec, &[("expose: {type: HostPort}", "need TLS")]);
    assert_refused(
        exposed,
        &[
            ("tls: {client: true, allowPlainClients: true}", "need TLS"),
            ("authentication: {enabled: false}", "need passwords"),
            (
                "extraSeeds: [192.0.2.1], clusterName: theirs, authentication: {superuserSecretName: login}",
                "remove spec.extraSeeds",
            ),
            ("podTemplate: {spec: {hostNetwork: true}}", "every port of the pod"),
            ("expose: {type: NodePort}", "LoadBalancer"),
            ("expose: {type: HostPort, sourceRanges: [192.0.2.0/24]}", "a host port has no Service"),
            ("expose: {type: LoadBalancer, sourceRanges: [192.0.2.0/33]}", "write a range"),
        ],
    );
}

#[test]
fn labels_that_kubernetes_would_refuse_or_that_are_ours_are_refused() {
    valid("service: {labels: {example.com/team: ''}, annotations: {note: 'any: text'}}");
    assert_refused(
        in_spec,
        &[
            ("service: {labels: {ringwright.dev/cluster: other}}", "the operator sets this"),
            ("service: {labels: {team: 'two words'}}", "make this an annotation"),
            ("service: {annotations: {'a b': c}}", "no such key"),
        ],
    );
}
