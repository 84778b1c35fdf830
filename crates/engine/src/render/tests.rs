use ringwright_planner::RackId;
use serde_json::{Value, json};

use super::*;

fn cluster(spec: &str) -> Cluster {
    let head = "apiVersion: ringwright.dev/v1beta1\nkind: CassandraCluster\nmetadata: {name: shop, namespace: prod, uid: u1, labels: {app: x}}";
    ringwright_api::load_str("test", &format!("{head}\nspec:\n  version: 5.0.9\n{spec}")).unwrap().remove(0).into()
}

fn set(cluster: &Cluster, rack: &str, image: &str) -> Value {
    let rack = RackId::new("dc1", rack);
    json!(stateful_set(cluster, &rack, &cluster.spec.rack_settings(&rack), 1, image, 999).unwrap())
}

const LAYERED: &str = "
  storage: {size: 100Gi, storageClassName: fast, volumes: [{name: commitlog, size: 8Gi}]}
  resources: {limits: {memory: 8Gi, cpu: 2}}
  podTemplate:
    spec:
      containers: [{name: cassandra, env: [{name: TZ, value: UTC}]}, {name: logs, image: busybox}]
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: other}]
  datacenters:
    - name: dc1
      size: 2
      resources: {limits: {memory: 16Gi}}
      racks: [{name: a, zone: z1, storage: {size: 1Ti}}, {name: b}]
";

#[test]
fn a_rack_gets_its_zone_and_every_layer_of_overrides() {
    let cluster = cluster(LAYERED);
    let (a, b) = (set(&cluster, "a", "r"), set(&cluster, "b", "r"));
    let pod = &a["spec"]["template"]["spec"];
    assert_eq!(a["metadata"]["name"], "shop-dc1-a");
    assert_eq!(pod["nodeSelector"], json!({"topology.kubernetes.io/zone": "z1"}));
    assert_eq!(pod["containers"][0]["resources"]["limits"], json!({"memory": "16Gi", "cpu": "2"}));
    let claim = |set: &Value, index: usize| {
        let spec = &set["spec"]["volumeClaimTemplates"][index]["spec"];
        json!([spec["resources"]["requests"]["storage"], spec["storageClassName"]])
    };
    assert_eq!(
        [claim(&a, 0), claim(&a, 1), claim(&b, 0)],
        [json!(["1Ti", "fast"]), json!(["8Gi", "fast"]), json!(["100Gi", "fast"])]
    );
}

#[test]
fn a_pod_template_adds_to_ours_and_keeps_members_apart() {
    let set = set(&cluster(LAYERED), "a", "r");
    let pod = &set["spec"]["template"]["spec"];
    let env: Vec<_> = pod["containers"][0]["env"].as_array().unwrap().iter().map(|entry| &entry["name"]).collect();
    assert_eq!(
        env,
        [
            "RINGWRIGHT_POD_NAME",
            "RINGWRIGHT_POD_UID",
            "RINGWRIGHT_POD_IP",
            "RINGWRIGHT_CLUSTER",
            "RINGWRIGHT_SERVICE",
            "TZ"
        ]
    );
    assert_eq!(pod["containers"][1]["name"], "logs");
    let terms =
        pod["affinity"]["podAntiAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"].as_array().unwrap();
    assert_eq!(terms.iter().map(|term| &term["topologyKey"]).collect::<Vec<_>>(), ["other", "kubernetes.io/hostname"]);
}

#[test]
fn neither_the_size_nor_the_operators_image_is_part_of_a_pods_revision() {
    let revision = |spec: &str, image| {
        set(&cluster(spec), "a", image)["spec"]["template"]["metadata"]["annotations"][names::REVISION].clone()
    };
    assert_eq!(revision(LAYERED, "old"), revision(&LAYERED.replace("size: 2", "size: 9"), "new"));
    assert_ne!(revision(LAYERED, "old"), revision(&LAYERED.replace("UTC", "CET"), "old"));
}

#[test]
fn what_lives_with_the_data_has_no_owner_unless_deletion_is_asked_for() {
    let kept = lasting_metadata(&cluster(LAYERED), "x".into());
    assert_eq!(kept.owner_references, None);
    assert!(!kept.labels.unwrap().contains_key("app"));
    let deleted =
        lasting_metadata(&cluster(&LAYERED.replace("size: 100Gi", "size: 100Gi, whenDeleted: Delete")), "x".into());
    assert_eq!(deleted.owner_references.unwrap()[0].uid, "u1");
}

#[test]
fn pods_are_privileged_only_on_request() {
    let pod = |more: &str| set(&cluster(&format!("{LAYERED}  {more}")), "a", "r")["spec"]["template"]["spec"].clone();
    assert!(!pod("").to_string().contains("\"privileged\""));
    let tuned = pod("tuneKernel: true");
    assert_eq!(tuned["initContainers"][1]["securityContext"]["privileged"], true);
    assert!(tuned["initContainers"][1]["command"].to_string().contains("vm/max_map_count"));
    let capabilities = &tuned["containers"][0]["securityContext"]["capabilities"];
    assert_eq!(*capabilities, json!({"add": ["IPC_LOCK", "SYS_RESOURCE"], "drop": ["ALL"]}));
}

#[test]
fn the_pull_policy_and_secrets_reach_the_pod() {
    let set = set(&cluster(&format!("{LAYERED}  image: {{pullPolicy: Always, pullSecrets: [private]}}")), "a", "r");
    let pod = &set["spec"]["template"]["spec"];
    assert_eq!(
        (&pod["containers"][0]["imagePullPolicy"], &pod["imagePullSecrets"]),
        (&json!("Always"), &json!([{"name": "private"}]))
    );
}

#[test]
fn no_pod_mounts_the_key_of_a_ca() {
    let set = set(&cluster(&format!("{LAYERED}  management: {{backend: ManagementApi}}")), "a", "r");
    let volumes = set["spec"]["template"]["spec"]["volumes"].as_array().unwrap();
    let keystores = volumes.iter().filter(|volume| volume["name"].as_str().unwrap().ends_with("keystore"));
    let keys =
        |volume: &Value| volume["secret"]["items"].as_array().unwrap().iter().map(|item| item["key"].clone()).collect();
    assert_eq!(
        keystores.map(keys).collect::<Vec<Value>>(),
        vec![json!(["ca.crt", "tls.crt", "tls.key", "revision"]); 2]
    );
}

#[test]
fn only_the_operator_may_reach_icarus() {
    let rules = json!(network_policy(&cluster(LAYERED), "ops").unwrap())["spec"]["ingress"].clone();
    let for_anyone: Vec<_> = rules.as_array().unwrap().iter().filter(|rule| rule["from"].is_null()).collect();
    let opens = |port: u16| {
        for_anyone
            .iter()
            .any(|rule| rule["ports"].as_array().is_none_or(|all| all.iter().any(|one| one["port"] == port)))
    };
    assert!(opens(CQL_PORT) && opens(INTERNODE_PORT) && !opens(ringwright_pod::SIDECAR_PORT));
    assert_eq!(rules[0]["from"][0]["namespaceSelector"]["matchLabels"]["kubernetes.io/metadata.name"], "ops");
}

#[test]
fn a_template_gets_the_present_launcher_once_and_keeps_all_that_the_user_asked_for() {
    let cluster = cluster(&format!("{LAYERED}  management: {{backend: Icarus, sidecar: {{image: icarus}}}}"));
    let layer = ringwright_api::pod::launcher_layer(&cluster.names(), "new");
    let updated = with_launcher(&serde_json::from_value(set(&cluster, "a", "old")).unwrap(), &layer).unwrap();
    assert_eq!(json!(updated), set(&cluster, "a", "new"));
    assert_eq!(json!(updated)["spec"]["template"]["spec"]["containers"][1]["args"], json!(["--listen=127.0.0.1:4567"]));
    assert_eq!(with_launcher(&updated, &layer).unwrap(), updated);
}

#[test]
fn a_probe_of_another_type_takes_the_place_of_ours_and_a_host_network_pod_resolves_the_seeds() {
    let template = "podTemplate: {spec: {hostNetwork: true, containers: [{name: cassandra, readinessProbe: {exec: {command: [x]}}}]}}";
    let cluster = cluster(&format!("  storage: {{size: 1Gi}}\n  datacenters: [{{name: dc1, size: 1}}]\n  {template}"));
    let pod = set(&cluster, "rack1", "r")["spec"]["template"]["spec"].take();
    let probe = &pod["containers"][0]["readinessProbe"];
    assert!(probe["httpGet"].is_null() && probe["exec"]["command"] == json!(["x"]));
    assert_eq!(pod["dnsPolicy"], "ClusterFirstWithHostNet");
}

const EXPOSED: &str = "
  storage: {size: 100Gi}
  tls: {client: true}
  service: {labels: {team: shop}, annotations: {scheme: public}}
  expose: {type: LoadBalancer, annotations: {scheme: internal}, sourceRanges: [192.0.2.0/24]}
  datacenters: [{name: dc1, size: 1, racks: [{name: a}]}]
";

fn balancer(spec: &str) -> k8s_openapi::api::core::v1::Service {
    services(&cluster(spec), [&RackId::new("dc1", "a").slot(0)]).pop().unwrap()
}

#[test]
fn a_load_balancer_has_only_cql_and_reaches_no_pod_that_was_made_before_it() {
    let service = json!(balancer(EXPOSED));
    assert_eq!(service["spec"]["ports"], json!([{"name": "cql", "port": 9042}]));
    assert_eq!(
        (&service["metadata"]["labels"]["team"], &service["metadata"]["annotations"]["scheme"]),
        (&json!("shop"), &json!("internal"))
    );
    let selects = |spec: &str| {
        let mut labels = set(&cluster(spec), "a", "r")["spec"]["template"]["metadata"]["labels"].clone();
        labels["statefulset.kubernetes.io/pod-name"] = json!("shop-dc1-a-0");
        service["spec"]["selector"].as_object().unwrap().iter().all(|(key, value)| labels[key] == *value)
    };
    assert!(selects(EXPOSED) && !selects(LAYERED));
}

#[test]
fn a_host_port_is_only_that_of_cql() {
    let spec = "  storage: {size: 100Gi}\n  tls: {client: true}\n  expose: {type: HostPort}\n  datacenters: [{name: dc1, size: 1, racks: [{name: a}]}]";
    let ports = set(&cluster(spec), "a", "r")["spec"]["template"]["spec"]["containers"][0]["ports"].clone();
    let open: Vec<_> = ports.as_array().unwrap().iter().filter_map(|port| port["hostPort"].as_u64()).collect();
    assert_eq!((open, balancer(spec).spec.unwrap().type_), (vec![9042], None));
}

#[test]
fn a_service_loses_the_annotations_that_left_the_spec_and_keeps_those_of_others() {
    let mut present = balancer(EXPOSED);
    kube::ResourceExt::annotations_mut(&mut present).insert("cloud".into(), "x".into());
    assert_eq!(service_patch(&present, &balancer(EXPOSED)), None);
    let bare = EXPOSED
        .replace(", annotations: {scheme: public}", "")
        .replace(", annotations: {scheme: internal}, sourceRanges: [192.0.2.0/24]", "");
    let patch = service_patch(&present, &balancer(&bare)).unwrap();
    let annotations = &patch["metadata"]["annotations"];
    assert_eq!((annotations.get("scheme"), annotations.get("cloud")), (Some(&Value::Null), None));
    assert_eq!(patch["spec"], json!({"loadBalancerSourceRanges": null}));
}

#[test]
fn a_datacenter_that_leaves_does_not_get_the_clusters_load_balancers() {
    let leaving = RackId::new("dc2", "a").slot(0);
    assert_eq!(services(&cluster(EXPOSED), [&leaving]), services(&cluster(EXPOSED), []));
}
