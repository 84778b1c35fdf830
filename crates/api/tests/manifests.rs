//! Manifests as people have them, good and bad.

use ringwright_api::{
    CassandraCluster, Manifests, load_str,
    names::{Names, is_dns_label, is_object_name},
};
use ringwright_planner::RackId;

const MINIMAL: &str = include_str!("../../../docs/examples/minimal.yaml");

fn minimal() -> Vec<CassandraCluster> {
    load_str("f.yaml", MINIMAL).expect("the example is valid")
}

fn refusal(text: &str) -> String {
    load_str("f.yaml", text).expect_err("it should be refused").to_string()
}

#[test]
fn every_usual_form_of_a_file_gives_the_same_cluster() {
    let json = serde_json::to_string(&minimal()[0]).unwrap();
    let other = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: x}\ndata: {1: a}\n";
    let forms = [
        format!("---\n{other}---\n# nothing\n---\n{MINIMAL}...\n"),
        format!("\u{feff}{}", MINIMAL.replace('\n', "\r\n")),
        format!("{other}\u{feff}---\n{MINIMAL}"),
        MINIMAL.replace("size: 3", "size: 3  # three\n      racks:"),
        json.clone(),
        serde_json::to_string_pretty(&minimal()[0]).unwrap().replace("  ", "\t"),
        format!(r#"{{"apiVersion": "v1", "kind": "List", "items": [{json}]}}"#),
        MINIMAL.replace("- name: dc1", "- <<: &base {name: dc1, size: 9}"),
    ];
    for form in forms {
        assert_eq!(load_str("f", &form).map_err(|error| error.to_string()), Ok(minimal()), "{form}");
    }
    for order in [u16::to_le_bytes, u16::to_be_bytes] {
        let utf16: Vec<u8> = format!("\u{feff}{MINIMAL}").encode_utf16().flat_map(order).collect();
        assert_eq!(Manifests::from_reader("f", &utf16[..]).unwrap().clusters, minimal());
    }
}

#[test]
fn the_output_of_kubectl_get_is_read_without_its_status() {
    let metadata = "  name: shop\n  creationTimestamp: \"2026-01-01T00:00:00Z\"\n  generation: 4\n  resourceVersion: \"77\"\n  uid: u";
    let text = format!("{}status:\n  size: 2\n  fromALaterRelease: true\n", MINIMAL.replace("  name: shop", metadata));
    let cluster = load_str("f", &text).unwrap().remove(0);
    assert_eq!((&cluster.spec, cluster.status), (&minimal()[0].spec, None));
}

#[test]
fn an_anchor_can_be_shared_by_racks() {
    let racks = "      racks:\n        - {name: a, resources: &big {limits: {memory: 9Gi}}}\n        - {name: b, resources: *big}\n";
    let spec = load_str("f", &format!("{MINIMAL}{racks}")).unwrap().remove(0).spec;
    let limits = spec.rack_settings(&RackId::new("dc1", "b")).resources.limits.unwrap();
    assert_eq!(limits["memory"].value(), Some(9 << 30));
}

#[test]
fn a_mistake_gets_its_file_line_field_and_fix() {
    let cases = [
        ("5.0.9", "5.0", "f.yaml:6: spec.version: YAML reads 5.0 as a number; write the full version in quotes"),
        ("5.0.9", "\"3.11.4\"", "f.yaml:6: spec.version: `3.11.4` is not a full Cassandra 4.1 or 5.0 version"),
        (
            "datacenters",
            "dataCentres",
            "f.yaml:9: spec.dataCentres: there is no such field; the nearest is `datacenters`",
        ),
        ("size: 3", "szie: 3", "f.yaml:11: spec.datacenters[0].szie: there is no such field; the nearest is `size`"),
        ("size: 3", "size: \"3\"", "f.yaml:11: spec.datacenters[0].size: this must be a number; remove the quotes"),
        ("size: 3", "size: 0", "f.yaml:11: spec.datacenters[0].size: 0 is too few; use at least 1"),
        ("size: 3", "size: 5001", "use at most 5000"),
        (
            "size: 3",
            "size: 3000\n    - {name: dc2, size: 3000}",
            "f.yaml:9: spec.datacenters: 6000 nodes are over the limit",
        ),
        ("size: 3", "size: 3\n      size: 4", "f.yaml:12: cannot read this as YAML or JSON"),
        ("name: dc1", "name: no", "f.yaml:10: spec.datacenters[0].name: YAML reads this as true or false"),
        ("kind: ", "kind:\u{a0}", "line 2 has a no-break space"),
        ("100Gi", "100GB", "f.yaml:8: spec.storage.size: `100GB` is not a quantity"),
        ("100Gi", "100", "f.yaml:8: spec.storage.size: `100` is only 100 byte(s); add a unit"),
        ("100Gi", "100Gi\n    storageClassName: Fast.", "f.yaml:9: spec.storage.storageClassName: no class can have"),
        ("v1beta1", "v1", "f.yaml:1: apiVersion: write `apiVersion: ringwright.dev/v1beta1`"),
        ("kind: CassandraCluster", "kind: Cassandracluster", "f.yaml:2: kind: write `kind: CassandraCluster`"),
        ("ringwright.dev/v1beta1", "db.example.com/v2", "another operator's CassandraCluster"),
        (
            "spec:",
            "spec:\n  config: {cassandraYaml: {auto_bootstrap: false}}",
            "auto_bootstrap: the operator sets this",
        ),
        ("spec:", "spec:\n  config: {jvm: {options: [-Xmx1g]}}", "options[0]: the operator sets the heap"),
        (
            "spec:",
            "spec:\n  podTemplate: {spec: {nodeSelecter: {}}}",
            "f.yaml:6: spec.podTemplate.spec.nodeSelecter: there is no such field; the nearest is `nodeSelector`",
        ),
        (
            "spec:",
            "spec:\n  management: {secretName: ../other/x}",
            "spec.management.secretName: this is not a Secret's name",
        ),
        (
            "spec:",
            "spec:\n  tls: {client: true, secretName: other/x}",
            "spec.tls.secretName: this is not a Secret's name",
        ),
        ("spec:", "spec:\n  tls: {client: true, secretName: shop-keystore}", "the operator keeps a Secret of its own"),
        (
            "spec:",
            "spec:\n  tls: {internode: true}\n  config: {cassandraYaml: {server_encryption_options: {optional: true}}}",
            "server_encryption_options.optional: spec.tls.internode sets this",
        ),
    ];
    for (good, bad, expected) in cases {
        let message = refusal(&MINIMAL.replace(good, bad));
        assert!(message.contains(expected) && message.lines().count() == 1, "{bad}: {message}");
    }
}

#[test]
fn input_past_the_limits_is_refused() {
    let mut bomb = "a0: &a0 [x, x, x, x, x, x, x, x, x]\n".to_owned();
    (1..12).for_each(|n| bomb += &format!("a{n}: &a{n} [{}]\n", vec![format!("*a{}", n - 1); 9].join(", ")));
    let long_text = format!("a: &a {}\nb: [{}]", "x".repeat(1 << 20), "*a, ".repeat(1000));
    for text in [bomb, long_text, "[".repeat(100_000), "- ".repeat(100_000)] {
        assert!(refusal(&text).contains("cannot read this as YAML or JSON"), "{}", &text[..40]);
    }
    let racks: String = (0..64).map(|n| format!("        - name: r{n}\n")).collect();
    let heavy = format!("{MINIMAL}      racks:\n{racks}  config: {{cassandraYaml: {{x: {}}}}}", "x".repeat(1 << 20));
    assert!(refusal(&heavy).contains("over 8 MiB"));
    assert!(
        Manifests::from_reader("f", std::io::repeat(b'#'))
            .unwrap_err()
            .to_string()
            .contains("larger than the limit of 4 MiB")
    );
}

#[test]
fn names_are_judged_as_kubernetes_judges_them() {
    let long = |length| "n".repeat(length);
    for name in ["a", "9-lives", &long(63)] {
        assert!(is_dns_label(name) && is_object_name(name), "{name}");
    }
    for name in ["a.b", &long(64), &long(253)] {
        assert!(!is_dns_label(name) && is_object_name(name), "{name}");
    }
    for name in ["", "-a", "a-", "a-.b", "a..b", "..", "A", "a_b", "a/b", &long(254)] {
        assert!(!is_dns_label(name) && !is_object_name(name), "{name}");
    }
    let message = refusal(&MINIMAL.replace("spec:", "spec:\n  management: {secretName: shop-}"));
    assert!(message.contains("this is not a Secret's name"), "{message}");
}

#[test]
fn awkward_names_become_valid_and_stay_apart() {
    let long = "n".repeat(63);
    let is_label = |name: &str| {
        name.len() <= 63
            && name.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '-'))
            && name.starts_with(char::is_alphabetic)
    };
    for resource in ["shop", "9.lives", &long] {
        let names = Names::new("prod", resource);
        let mut all = vec![names.nodes_service()];
        for datacenter in ["DC_1", "dc-1", "nodes", "日本", &long] {
            all.push(names.client_service(datacenter));
            for rack in ["Rack_A", "rack-a", "rack_a", "-", &long] {
                all.push(names.stateful_set(&RackId::new(datacenter, rack)));
                assert!(all.last().is_some_and(|name| name.len() <= 52));
            }
        }
        assert!(all.iter().all(|name| is_label(name) && !name.ends_with('-')), "{all:?}");
        assert_eq!(all.iter().collect::<std::collections::BTreeSet<_>>().len(), all.len(), "{all:?}");
    }
    assert_eq!(Names::new("prod", "shop").pod(&RackId::new("DC_1", "a").slot(10)), "shop-dc-1-fafa004c-a-10");
}

#[test]
fn a_revision_changes_only_with_what_pods_depend_on() {
    let revisions = |text: &str| {
        let goal = load_str("f", text).unwrap()[0].goal();
        goal.rack(&RackId::new("dc1", "rack1")).map(|rack| (rack.revision.clone(), rack.storage.clone())).unwrap()
    };
    let same = [
        "size: 3|size: 4",
        "100Gi|200Gi",
        "spec:|spec:\n  rollout: {paused: true}",
        "100Gi|100Gi\n    whenDeleted: Delete",
        "spec:|spec:\n  allowSharedWorkers: false",
    ];
    for (old, new) in same.iter().filter_map(|edit| edit.split_once('|')) {
        assert_eq!(revisions(&MINIMAL.replace(old, new)), revisions(MINIMAL), "{new}");
    }
    assert_ne!(revisions(&MINIMAL.replace("5.0.9", "5.0.10")).0, revisions(MINIMAL).0);
    assert_ne!(revisions(&MINIMAL.replace("100Gi", "100Gi\n    storageClassName: fast")).1, revisions(MINIMAL).1);
}
