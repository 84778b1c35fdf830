//! Tasks, schedules and configuration fragments.

use std::collections::BTreeMap;

use k8s_openapi::{apimachinery::pkg::apis::meta::v1::Time, jiff::Timestamp};
use ringwright_api::{CassandraCluster, Fragments, Manifests, resolve_member};
use ringwright_planner::{HostId, RackId};
use serde_json::json;

const MINIMAL: &str = include_str!("../../../docs/examples/minimal.yaml");

fn load(kind: &str, spec: &str) -> Result<Manifests, String> {
    let text = format!("apiVersion: ringwright.dev/v1beta1\nkind: {kind}\nmetadata: {{name: x}}\nspec: {spec}");
    Manifests::from_reader("x.yaml", text.as_bytes()).map_err(|error| error.to_string())
}

fn cluster(more: &str) -> CassandraCluster {
    ringwright_api::load_str("shop.yaml", &format!("{MINIMAL}  {more}")).expect("the example is valid").remove(0)
}

fn at(time: &str) -> Timestamp {
    format!("2027-01-{time}:00Z").parse().expect("this is a time")
}

#[test]
fn the_manuals_examples_are_valid() {
    let blocks = include_str!("../../../docs/tasks.md").split("```yaml\n").skip(1);
    let documents: Vec<_> = blocks.filter_map(|block| block.split("```").next()).collect();
    let all = Manifests::from_reader("tasks.md", documents.join("---\n").as_bytes()).unwrap();
    assert_eq!((all.tasks.len(), all.schedules.len()), (1, 1));
}

#[test]
fn a_mistake_in_a_task_gets_its_field_and_fix() {
    for (fields, expected) in [
        ("operation: clean", "spec.operation: \"clean\" is not accepted; write cleanup or"),
        ("operation: rebuild", "spec.sourceDatacenter: rebuild needs this"),
        ("operation: removenode", "spec.hostId: removenode needs this"),
        ("operation: replace, hostId: shop-dc1-a-0-aaaaaaaaaaaaaaaaaaaaaaa", "this is not a host ID"),
        ("operation: clearsnapshot", "spec.snapshotName: clearsnapshot needs this"),
        ("operation: clearsnapshot, snapshotName: ''", "use at least 1"),
        ("operation: snapshot, snapshotName: ../x", "start with a letter or digit"),
        ("operation: flush, tables: [t]", "name exactly one in `keyspaces`"),
        ("operation: flush, keyspaces: ['a,b']", "spec.keyspaces[0]: use only letters"),
        ("operation: flush, keyspace: [a]", "the nearest is `keyspaces`"),
        ("operation: restart, parallelism: 2", "restart does not take this"),
    ] {
        let error = load("CassandraTask", &format!("{{cluster: shop, {fields}}}")).unwrap_err();
        assert!(error.contains(expected), "{fields}: {error}");
    }
}

#[test]
fn a_pod_that_the_cluster_cannot_have_is_refused() {
    let request = |pod| {
        let all = load("CassandraTask", &format!("{{cluster: shop, operation: flush, pods: [{pod}]}}")).unwrap();
        all.tasks[0].request(&cluster(""))
    };
    assert_eq!(request("shop-dc1-rack1-2").slots, [RackId::new("dc1", "rack1").slot(2)]);
    assert!(request("mall-dc1-rack1-2").refusal.unwrap().contains("has no pod mall-dc1-rack1-2"));
}

#[test]
fn a_pod_or_an_address_resolves_to_exactly_one_host() {
    let (one, other) = (Some([10, 0, 0, 1].into()), Some([10, 0, 0, 2].into()));
    let members = [("a", one, 1), ("b", other, 2), ("c", other, 3)]
        .map(|(pod, address, host)| (Some(pod.to_owned()), address, HostId::from_u128(host)));
    let resolve = |pod, address| resolve_member(members.clone(), pod, address).ok();
    assert_eq!([resolve(Some("a"), None), resolve(None, one)], [Some(HostId::from_u128(1)); 2]);
    assert_eq!(resolve(Some("c"), other), Some(HostId::from_u128(3)));
    assert_eq!([resolve(None, other), resolve(Some("a"), other), resolve(None, None)], [None; 3]);
}

#[test]
fn a_schedule_is_due_once_for_its_latest_time() {
    let spec = "{schedule: '0 2 * * 0', task: {cluster: shop, operation: repair}}";
    let mut schedule = load("CassandraSchedule", spec).unwrap().schedules.remove(0);
    // The 3rd is a Sunday.
    schedule.metadata.creation_timestamp = Some(Time(at("03T03:00")));
    assert_eq!(schedule.due(at("10T01:59")), None);
    let (time, task) = schedule.due(at("20T00:00")).unwrap();
    assert_eq!((time, task.metadata.name.as_deref()), (at("17T02:00"), Some("x-20270117-0200")));
    schedule.status.get_or_insert_default().last_schedule_time = Some(Time(time));
    assert_eq!((schedule.due(at("20T00:00")), schedule.next_time(at("20T00:00"))), (None, Some(at("24T02:00"))));
    assert!(schedule.due(at("24T02:00")).is_some());
    schedule.spec.suspend = Some(true);
    assert_eq!(schedule.due(at("24T02:00")), None);
}

#[test]
fn a_schedule_keeps_the_clock_of_its_time_zone_in_summer_too() {
    let with_zone = |zone: &str| {
        load(
            "CassandraSchedule",
            &format!("{{schedule: '0 2 * * *', timeZone: {zone}, task: {{cluster: shop, operation: flush}}}}"),
        )
    };
    let schedule = with_zone("America/New_York").unwrap().schedules.remove(0);
    for (now, next) in
        [("2027-01-10T00:00:00Z", "2027-01-10T07:00:00Z"), ("2027-07-10T00:00:00Z", "2027-07-10T06:00:00Z")]
    {
        assert_eq!(schedule.next_time(now.parse().unwrap()), next.parse().ok());
    }
    assert!(with_zone("Paris").unwrap_err().contains("spec.timeZone"));
}

#[test]
fn a_schedule_that_cannot_work_is_refused() {
    for (times, expected) in
        [("0 0 2 * * 0", "five fields"), ("61 * * * *", "correct it"), ("0 0 30 2 *", "never comes")]
    {
        let spec = format!("{{schedule: '{times}', task: {{cluster: shop, operation: repair}}}}");
        let error = load("CassandraSchedule", &spec).unwrap_err();
        assert!(error.contains(expected), "{times}: {error}");
    }
}

fn with_fragments(data: &[(&str, &str)]) -> Result<CassandraCluster, String> {
    let data: BTreeMap<_, _> = data.iter().map(|(key, text)| (key.to_string(), text.to_string())).collect();
    cluster("config: {configMapName: tuning, cassandraYaml: {auto_snapshot_ttl: inline}, jvm: {options: [-Dinline]}}")
        .with_fragments(&Fragments::from([("tuning".to_owned(), data)]))
}

#[test]
fn fragments_go_beneath_the_spec_in_the_order_of_their_keys() {
    let resolved = with_fragments(&[
        ("1.yaml", "auto_snapshot_ttl: one\nb: one\nc: one"),
        ("2.yaml", "b: two"),
        ("jvm.options", "# why\r\n-Dx=1\r\n--add-opens java.base/java.io=ALL-UNNAMED"),
        ("logback.xml", "<configuration/>"),
    ]);
    let expected = json!({
        "cassandraYaml": {"auto_snapshot_ttl": "inline", "b": "two", "c": "one"},
        "jvm": {"options": ["-Dx=1", "--add-opens=java.base/java.io=ALL-UNNAMED", "-Dinline"]},
        "files": {"logback.xml": "<configuration/>"},
    });
    assert_eq!(json!(resolved.unwrap().spec.defaults.config), expected);
}

#[test]
fn a_fragment_is_held_to_the_rules_of_the_spec() {
    assert!(with_fragments(&[("a.yaml", "- a list")]).unwrap_err().contains("a.yaml: this must be a map"));
    assert_eq!(with_fragments(&[]).unwrap().validate(), []);
    for data in [("a.yaml", "auto_bootstrap: false"), ("a.options", "-Xmx1g"), ("cassandra-env.sh", "")] {
        assert!(with_fragments(&[data]).unwrap().goal().refusal.is_some(), "{data:?}");
    }
    let missing = cluster("config: {configMapName: absent}").with_fragments(&Fragments::new());
    assert!(missing.unwrap_err().contains("ConfigMap absent does not exist"));
}
