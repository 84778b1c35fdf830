use ringwright_api::load_str;

use crate::{assert_refused, in_cassandra, in_pod, in_spec, manifest, valid};

const ICARUS: &str = "management: {backend: Icarus, sidecar: {image: 'icarus:1'}}";
const ZONES: &str = "datacenters: [{name: dc1, size: 2, racks: [{name: a, zone: z1}, {name: b, zone: z2}]}]";

#[test]
fn no_mount_displaces_the_data_or_the_launcher() {
    assert_refused(
        |mount| in_cassandra(&format!("volumeMounts: [{{{mount}}}]")),
        &[
            (
                "name: scratch, mountPath: /var/lib/cassandra",
                "containers[0].volumeMounts[0]: the node needs its volume `data`",
            ),
            ("name: data, mountPath: /var/lib/cassandra, subPath: cassandra", "gives it a subPath"),
            ("name: data, mountPath: /var/lib/cassandra, subPathExpr: $(A)", "gives it a subPath"),
            ("name: data, mountPath: /var/lib/cassandra, readOnly: true", "gives it readOnly"),
            ("name: data, readOnly: false", "volumeMounts[0].mountPath: this field is required"),
            ("name: scratch, mountPath: /opt/ringwright/roster", "gives it another volume"),
            ("name: scratch, mountPath: /var/lib/cassandra/", "displace the data"),
            ("name: scratch, mountPath: /var//lib/x/../cassandra/./hints", "displace the data"),
            ("name: scratch, mountPath: var/lib", "displace the data"),
            ("name: scratch, mountPath: /opt/cassandra/data", "displace the data"),
            ("name: data, mountPath: /var/lib/cassandra/data", "displace the data"),
            ("name: scratch, mountPath: /var/lib/cassandra-commitlog", "displace the commit log"),
            ("name: scratch, mountPath: /opt/ringwright/tools/ringwright-launcher", "displace the launcher"),
            ("name: scratch, mountPath: /tmp/", "another volume is mounted at"),
            ("name: scrach, mountPath: /x", "volumeMounts[0].name: rack `rack1` of `dc1` has no volume `scrach`"),
        ],
    );
    assert_refused(
        |path| format!("storage: {{size: 1Gi, volumes: [{{name: more, size: 1Gi, mountPath: {path}}}]}}"),
        &["/var/lib//cassandra", "/var", "/var/lib/cassandra-commitlog/", "/opt/ringwright/x", "/tmp"]
            .map(|path| (path, "spec.storage.volumes[0].mountPath: ")),
    );
    let log = "storage: {size: 1Gi, volumes: [{name: commitlog, size: 1Gi}]}";
    assert_refused(
        in_spec,
        &[(
            &format!("{log}, {}", in_pod("volumes: [{name: commitlog, emptyDir: {}}]")),
            "volumes[0]: `commitlog` is the name of a claim",
        )],
    );
}

#[test]
fn the_pod_keeps_its_programs_and_its_identity() {
    assert_refused(
        in_pod,
        &[
            ("volumes: [{name: data, emptyDir: {}}]", "`data` is the name of a claim"),
            ("volumes: [{name: ringwright-roster, configMap: {name: mine}}]", "is the operator's volume"),
            (
                "initContainers: [{name: ringwright, image: mine}]",
                "initContainers[0].image: this image holds the launcher",
            ),
            ("initContainers: [{name: ringwright, args: [x]}]", "initContainers[0].args: "),
            (
                "initContainers: [{name: ringwright, volumeMounts: [{name: data, mountPath: /x}]}]",
                "needs no other mount",
            ),
            (
                "initContainers: [{name: a, image: b, volumeMounts: [{name: ringwright-tools, mountPath: /x}]}]",
                "could replace the launcher",
            ),
            ("initContainers: [{name: cassandra, image: b}]", "of this name already"),
            (
                "initContainers: [{name: chown, image: busybox, securityContext: {runAsUser: 0}}]",
                "initContainers[0].securityContext.runAsUser: ",
            ),
            ("securityContext: {runAsUser: 0}", "spec.podTemplate.spec.securityContext.runAsUser: "),
            ("containers: [{name: casandra}]", "the main one is `cassandra`"),
            (
                "containers: [{name: a, image: b, ports: [{containerPort: 80}, {containerPort: 9042}]}]",
                "ports[1]: the node itself",
            ),
            (
                "containers: [{name: a, image: b, resources: {requests: {cpu: 500m}, limits: {cpu: 0.2}}}]",
                "above the limit of 0.2",
            ),
            ("containers: [{name: a, image: b, resources: {limits: {memory: 1GB}}}]", "`1GB` is not a quantity"),
            ("hostname: one", "spec.hostname: "),
            ("subdomain: other", "spec.subdomain: "),
            ("restartPolicy: Never", "spec.restartPolicy: "),
        ],
    );
    assert_refused(
        in_cassandra,
        &[
            ("image: 'cassandra:4.1.10'", "containers[0].image: "),
            ("command: [cassandra]", "containers[0].command: the launcher has to be"),
            ("livenessProbe: {tcpSocket: {port: 9042}, initialDelaySeconds: 60}", "livenessProbe: this could kill"),
            ("startupProbe: {httpGet: {path: /ready, port: 8779}}", "startupProbe: this could kill"),
            (
                "lifecycle: {preStop: {exec: {command: [nodetool, decommission]}}}",
                "preStop: this would change the ring",
            ),
            ("lifecycle: {preStop: {exec: {command: [sh, -c, 'nodetool decommission;true']}}}", "change the ring"),
        ],
    );
    assert_refused(
        |fields| format!("{ICARUS}, {}", in_pod(&format!("containers: [{{name: sidecar, {fields}}}]"))),
        &[
            ("args: ['--listen=0.0.0.0:4567']", "args: the operator has Icarus listen"),
            ("livenessProbe: {tcpSocket: {port: 4567}}", "cannot reach it"),
        ],
    );
}

#[test]
fn a_variable_is_held_to_the_rules_of_what_it_stands_for() {
    assert_refused(
        |variable| in_cassandra(&format!("env: [{{name: TZ, value: UTC}}, {{{variable}}}]")),
        &[
            ("name: RINGWRIGHT_POD_IP, value: x", "env[1]: `RINGWRIGHT_POD_IP` is the operator's"),
            ("name: _JAVA_OPTIONS, value: -Dcassandra.storagedir=/tmp/cassandra", "has `-Dcassandra.storagedir`"),
            ("name: JAVA_TOOL_OPTIONS, value: -Da=b  -Xmx1g", "use config.jvm.heap"),
            ("name: JDK_JAVA_OPTIONS, value: '@more'", "options in a file"),
            ("name: JVM_EXTRA_OPTS, value: -Dcassandra.ring_delay_ms=5000", "use config.jvm.options"),
            ("name: MAX_HEAP_SIZE, value: 8G", "use config.jvm.heap"),
            ("name: CASSANDRA_SEEDS, value: old-0.example.com", "use spec.extraSeeds"),
        ],
    );
}

#[test]
fn a_rack_stays_in_its_zone() {
    let affinity = "affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: \
        [{matchExpressions: [{key: topology.kubernetes.io/zone, operator: In, values: [z1]}]}]}}}";
    assert_refused(
        |fields| format!("{ZONES}, {}", in_pod(fields)),
        &[
            ("nodeSelector: {topology.kubernetes.io/zone: z1}", "zone: this rules out `z2`, the zone of rack `b`"),
            (affinity, "nodeSelectorTerms: this rules out `z2`"),
        ],
    );
    valid(&format!("{ZONES}, {}", in_pod(&affinity.replace("[z1]", "[z1, z2]"))));
}

#[test]
fn requests_and_the_heap_fit_the_limits() {
    let small = in_cassandra("resources: {limits: {memory: 2Gi}}");
    assert_refused(
        in_spec,
        &[
            (
                "resources: {requests: {memory: 16Gi}, limits: {memory: 8Gi}}",
                "spec.resources.requests.memory: 16Gi is above the limit of 8Gi at spec.resources.limits.memory",
            ),
            ("resources: {limits: {memory: 400Mi}}, config: {jvm: {heap: 384Mi}}", "spec.config.jvm.heap: "),
            ("resources: {limits: {memory: 200Mi}}", "spec.resources.limits.memory: this is too little"),
            (
                &format!("resources: {{limits: {{memory: 8Gi}}}}, {small}"),
                "containers[0].resources.limits.memory: in rack",
            ),
            (&in_cassandra("resources: {limits: {memory: 1Gi}}"), "the heap of 1024Mi does not fit"),
        ],
    );
}

#[test]
fn a_refusal_points_to_the_level_and_the_line_that_decide() {
    let text = "apiVersion: ringwright.dev/v1beta1
kind: CassandraCluster
metadata: {name: shop}
spec:
  version: 5.0.9
  storage: {size: 1Gi}
  podTemplate: {spec: {containers: [{name: cassandra, env: [{name: _JAVA_OPTIONS, value: -Da=b}]}]}}
  datacenters:
    - name: dc1
      size: 2
      racks:
        - name: a
        - name: b
          podTemplate:
            spec:
              containers:
                - {name: logs, image: busybox}
                - name: cassandra
                  env:
                    - {name: _JAVA_OPTIONS, value: -Xmx1g}
";
    let message = load_str("f", text).unwrap_err().to_string();
    assert!(
        message.starts_with("f:20: spec.datacenters[0].racks[1].podTemplate.spec.containers[1].env[0]: "),
        "{message}"
    );
}

#[test]
fn ordinary_templates_stay_valid() {
    let pods = [
        "containers: [{name: backup, image: b, volumeMounts: [{name: data, mountPath: /var/lib/cassandra}]}]",
        "containers: [{name: web, image: b, ports: [{containerPort: 8080}], livenessProbe: {tcpSocket: {port: 8080}}}]",
        "initContainers: [{name: chown, image: b, securityContext: {runAsUser: 0, runAsNonRoot: false}}]",
        "initContainers: [{name: ringwright, resources: {limits: {memory: 128Mi}}, imagePullPolicy: Always}]",
        "volumes: [{name: ringwright-tmp, emptyDir: {sizeLimit: 1Gi}}]",
        "tolerations: [{key: dedicated, operator: Exists}], nodeSelector: {topology.kubernetes.io/zone: z1}",
        "terminationGracePeriodSeconds: 900, restartPolicy: Always, priorityClassName: high",
        "hostNetwork: true",
    ];
    let containers = [
        "volumeMounts: [{name: scratch, mountPath: /var/lib/cassandra-backups}, {name: scratch, mountPath: /tmp}]",
        "volumeMounts: [{name: data, mountPath: /snapshots, readOnly: true}]",
        "volumeMounts: [{name: data, mountPath: /var/lib/cassandra, readOnly: false}]",
        "env: [{name: JAVA_TOOL_OPTIONS, value: '-javaagent:/agents/otel.jar -Dotel.service.name=shop'}]",
        "env: [{name: CASSANDRA_HOME, value: /usr/share/cassandra}], envFrom: [{secretRef: {name: more}}]",
        "lifecycle: {preStop: {exec: {command: [sh, -c, 'nodetool disablebinary && nodetool drain']}}}",
        "readinessProbe: {exec: {command: [nodetool, status]}}",
        "livenessProbe: {tcpSocket: {port: launcher}}",
        "resources: {requests: {cpu: 500m}, limits: {cpu: 1, memory: 2Gi}}",
    ];
    let others = [
        "storage: {size: 1Gi, volumes: [{name: hints, size: 1Gi, mountPath: /var/lib/cassandra/hints}]}".to_owned(),
        format!(
            "{ICARUS}, tuneKernel: true, {}",
            in_pod("containers: [{name: sidecar, args: [x], env: [{name: A, value: b}]}]")
        ),
    ];
    for fields in pods.map(in_pod).into_iter().chain(containers.map(in_cassandra)).chain(others) {
        assert_eq!(valid(&fields).warnings(), [], "{fields}");
    }
}

#[test]
fn the_longest_lists_are_checked_and_get_only_twenty_messages() {
    let mounts: Vec<_> = (0..30_000).map(|n| format!("{{name: scratch, mountPath: /m/{n}}}")).collect();
    let text = manifest(&in_cassandra(&format!("volumeMounts: [{}]", mounts.join(", "))));
    assert!(load_str("f", &text).is_ok());
    assert_eq!(
        load_str("f", &text.replace("/m/", "/var/lib/cassandra/data/")).unwrap_err().to_string().lines().count(),
        20
    );
}

#[test]
fn nothing_else_may_count_on_the_ports_behind_the_door() {
    assert_refused(
        |container| in_pod(&format!("containers: [{{{container}}}]")),
        &[
            ("name: cassandra, readinessProbe: {tcpSocket: {port: 8778}}", "would never pass"),
            ("name: cassandra, readinessProbe: {httpGet: {port: 8779, path: /state}}", "would never pass"),
            ("name: side, image: i, ports: [{containerPort: 19042}]", "listens on port 19042"),
        ],
    );
}

#[test]
fn scratch_space_may_be_mounted_beside_the_data() {
    let mounts = "volumeMounts: [{name: scratch, mountPath: /var/lib/cassandra/saved_caches}]";
    let pod = format!("volumes: [{{name: scratch, emptyDir: {{}}}}], containers: [{{name: cassandra, {mounts}}}]");
    assert_eq!(valid(&in_pod(&pod)).warnings(), []);
}

#[test]
fn a_limit_on_growth_restarts_nothing_and_cannot_be_below_the_size() {
    let revision =
        |fields| valid(fields).spec.rack_settings(&ringwright_planner::RackId::new("dc1", "default")).revision();
    assert_eq!(revision("storage: {size: 100Gi, maxSize: 1Ti}"), revision(""));
    assert_refused(in_spec, &[("storage: {size: 100Gi, maxSize: 99Gi}", "below the size")]);
}
