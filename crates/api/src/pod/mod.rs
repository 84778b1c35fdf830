//! The pod template. As made here it passes the `restricted` Pod Security level.
//!
//! It is made in this crate so that validation checks the very pod that the operator would create.

mod backend;
mod backup;
mod launcher;
mod trial;

use ringwright_planner::RackId;
use ringwright_pod::mounts;
use serde_json::{Value, json};

pub use self::{
    backup::{BACKUP_CONTAINER, follow_launcher_image, store_annotations},
    launcher::{confine_sidecar, launcher_layer},
    trial::trial,
};
use crate::{COMMIT_LOG_VOLUME, CassandraCluster, ExposeType, RackSettings, merge, names};

/// The label of a worker that names its zone.
pub const ZONE_LABEL: &str = "topology.kubernetes.io/zone";
/// The container in which the launcher runs Cassandra.
pub const CONTAINER: &str = "cassandra";
/// The init container that copies the launcher in.
pub const INSTALLER: &str = "ringwright";
/// The volume with Jolokia's credentials.
pub const MANAGEMENT_VOLUME: &str = "ringwright-management";
/// The keys of a keystore's Secret that pods get.
pub const KEYSTORE_KEYS: [&str; 4] = ["ca.crt", "tls.crt", "tls.key", "revision"];
/// The official image's `cassandra` user and group.
pub const DEFAULT_USER: i64 = 999;
/// A busy node needs minutes to flush. An idle one exits at once.
const GRACE_SECONDS: i64 = 600;

/// The whole template of a rack's pods, with the user's merged in. They run as `user`, unless that says otherwise.
pub fn template(
    cluster: &CassandraCluster,
    rack: &RackId,
    settings: &RackSettings,
    launcher_image: &str,
    user: i64,
) -> Value {
    let names = cluster.names();
    let mut labels = names.rack_labels(rack);
    labels.insert("app.kubernetes.io/name".to_owned(), "cassandra".to_owned());
    let mut annotations = names::rack_annotations(rack);
    annotations.insert(names::REVISION.to_owned(), settings.revision().to_string());
    annotations.insert("kubectl.kubernetes.io/default-container".to_owned(), CONTAINER.to_owned());
    annotations.insert(names::BACKEND.to_owned(), settings.backend.unwrap_or_default().to_string());
    annotations.extend(settings.client_tls.then(|| (names::CLIENT_TLS.to_owned(), "true".to_owned())));
    let pull_secrets: Option<Vec<_>> =
        settings.image.pull_secrets.as_ref().map(|names| names.iter().map(|name| json!({"name": name})).collect());
    let apart = json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [
        {"labelSelector": {"matchLabels": names.labels()}, "topologyKey": "kubernetes.io/hostname"},
    ]}});

    let mut template = json!({
        "metadata": {"labels": labels, "annotations": annotations},
        "spec": {
            "automountServiceAccountToken": false,
            "enableServiceLinks": false,
            "imagePullSecrets": pull_secrets,
            "terminationGracePeriodSeconds": GRACE_SECONDS,
            "securityContext": {
                "runAsNonRoot": true,
                "runAsUser": user,
                "runAsGroup": user,
                "fsGroup": user,
                "fsGroupChangePolicy": "OnRootMismatch",
                "seccompProfile": {"type": "RuntimeDefault"},
            },
            "nodeSelector": settings.zone.as_ref().map(|zone| json!({ZONE_LABEL: zone})),
            "affinity": (!settings.allow_shared_workers).then_some(&apart),
            "initContainers": [installer()],
            "containers": [cassandra(settings)],
            "volumes": volumes(cluster, rack, settings),
        },
    });
    merge(&mut template, &backend::layer(settings));
    merge(&mut template, &launcher_layer(&names, launcher_image));
    merge(&mut template, &backup::layer(settings, launcher_image));
    if settings.prometheus {
        let port = json!({"name": "metrics", "containerPort": ringwright_pod::PROMETHEUS_PORT});
        merge(&mut template, &json!({"spec": {"containers": [{"name": CONTAINER, "ports": [port]}]}}));
    }
    settings.expose.into_iter().for_each(|expose| merge(&mut template, &way_in(expose)));
    if settings.tune_kernel {
        merge(&mut template, &kernel_tuning(settings));
    }
    merge(&mut template, &json!(settings.pod_template));
    keep_one_probe_handler(&mut template);
    confine_sidecar(&mut template);
    // With the worker's resolver, the pod could not find its seeds.
    if template["spec"]["hostNetwork"] == true && template["spec"]["dnsPolicy"].is_null() {
        template["spec"]["dnsPolicy"] = json!("ClusterFirstWithHostNet");
    }

    // A list of the user's replaces ours, but their own anti-affinity must not switch off one member per worker.
    let terms = "/spec/affinity/podAntiAffinity/requiredDuringSchedulingIgnoredDuringExecution";
    let ours = &apart["podAntiAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"][0];
    if let Some(terms) = template.pointer_mut(terms).and_then(Value::as_array_mut)
        && !settings.allow_shared_workers
        && !terms.contains(ours)
    {
        terms.push(ours.clone());
    }
    template
}

fn way_in(expose: ExposeType) -> Value {
    let mut layer = json!({"metadata": {"labels": {names::EXPOSED: expose}}});
    if expose == ExposeType::HostPort {
        let port =
            json!({"name": "cql", "containerPort": ringwright_pod::CQL_PORT, "hostPort": ringwright_pod::CQL_PORT});
        let address = field(ringwright_pod::WORKER_VARIABLE, "status.hostIP");
        layer["spec"] = json!({"containers": [{"name": CONTAINER, "ports": [port], "env": [address]}]});
    }
    layer
}

/// Kubernetes takes one handler, so the user's goes in place of ours.
fn keep_one_probe_handler(template: &mut Value) {
    let probe = template.pointer_mut("/spec/containers/0/readinessProbe").and_then(Value::as_object_mut);
    if let Some(probe) =
        probe.filter(|probe| ["exec", "tcpSocket", "grpc"].iter().any(|kind| probe.contains_key(*kind)))
    {
        probe.remove("httpGet");
    }
}

/// Only ever raises the limit, since other pods on the worker may need a higher one.
fn kernel_tuning(settings: &RackSettings) -> Value {
    let (file, wanted) = ("/proc/sys/vm/max_map_count", 1_048_575);
    let tune = json!({
        "name": "ringwright-tune",
        "image": backend::image(settings),
        "imagePullPolicy": settings.image.pull_policy,
        "command": ["sh", "-c", format!("read now < {file}; [ $now -ge {wanted} ] || echo {wanted} > {file}")],
        "resources": little(),
        "securityContext": {"privileged": true, "runAsUser": 0, "runAsNonRoot": false},
        "terminationMessagePolicy": "FallbackToLogsOnError",
    });
    // A user other than root gains these only from the capabilities of the `java` file, which counts as escalation.
    let context = json!({"allowPrivilegeEscalation": true, "capabilities": {"add": ["IPC_LOCK", "SYS_RESOURCE"]}});
    json!({"spec": {"initContainers": [tune], "containers": [{"name": CONTAINER, "securityContext": context}]}})
}

/// Equal requests and limits keep the pod's quality-of-service class up to the user.
fn little() -> Value {
    let amounts = json!({"cpu": "100m", "memory": "64Mi"});
    json!({"requests": amounts, "limits": amounts})
}

fn field(name: &str, path: &str) -> Value {
    json!({"name": name, "valueFrom": {"fieldRef": {"fieldPath": path}}})
}

fn confined() -> Value {
    json!({"allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true, "capabilities": {"drop": ["ALL"]}})
}

fn installer() -> Value {
    json!({
        "name": INSTALLER,
        "command": ["/ringwright-launcher", "install"],
        "resources": little(),
        "securityContext": confined(),
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "volumeMounts": [{"name": "ringwright-tools", "mountPath": mounts::TOOLS}],
    })
}

fn further_mounts(settings: &RackSettings) -> impl Iterator<Item = Value> {
    settings.storage.volumes.iter().flatten().filter_map(|volume| {
        let path =
            if volume.name == COMMIT_LOG_VOLUME { Some(mounts::COMMIT_LOG) } else { volume.mount_path.as_deref() };
        Some(json!({"name": volume.name, "mountPath": path?}))
    })
}

fn cassandra(settings: &RackSettings) -> Value {
    let mount = |name: &str, path: &str| json!({"name": name, "mountPath": path});
    let mut volume_mounts = vec![
        mount("data", mounts::DATA),
        mount("ringwright-tools", mounts::TOOLS),
        mount("ringwright-config", mounts::CONFIG),
        mount("ringwright-roster", mounts::ROSTER),
        mount("ringwright-pod", mounts::POD),
        mount(MANAGEMENT_VOLUME, mounts::MANAGEMENT),
        mount("ringwright-keystore", mounts::KEYSTORE),
        mount("ringwright-tmp", "/tmp"),
    ];
    volume_mounts.extend(further_mounts(settings));
    json!({
        "name": CONTAINER,
        "image": backend::image(settings),
        "imagePullPolicy": settings.image.pull_policy,
        "command": [format!("{}/ringwright-launcher", mounts::TOOLS), "run"],
        "env": [
            field("RINGWRIGHT_POD_NAME", "metadata.name"),
            field("RINGWRIGHT_POD_UID", "metadata.uid"),
            field("RINGWRIGHT_POD_IP", "status.podIP"),
        ],
        "ports": [
            {"name": "cql", "containerPort": ringwright_pod::CQL_PORT},
            {"name": "internode", "containerPort": ringwright_pod::INTERNODE_PORT},
            {"name": "launcher", "containerPort": ringwright_pod::PORT},
        ],
        // There is no liveness probe: no time-out tells a hung node from a six-hour bootstrap.
        "readinessProbe": {"httpGet": {"path": "/ready", "port": ringwright_pod::PORT}, "periodSeconds": 2, "timeoutSeconds": 2},
        "resources": settings.resources,
        "securityContext": confined(),
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "volumeMounts": volume_mounts,
    })
}

fn volumes(cluster: &CassandraCluster, rack: &RackId, settings: &RackSettings) -> Value {
    let names = cluster.names();
    let management = settings.management_secret.clone().unwrap_or_else(|| names.management_secret());
    let ticket =
        json!({"path": "ticket", "fieldRef": {"fieldPath": format!("metadata.annotations['{}']", names::TICKET)}});
    json!([
        {"name": "ringwright-tools", "emptyDir": {}},
        {"name": "ringwright-tmp", "emptyDir": {}},
        {"name": "ringwright-config", "configMap": {"name": names.config(rack, &settings.revision())}},
        {"name": "ringwright-roster", "configMap": {"name": names.roster()}},
        {"name": "ringwright-pod", "downwardAPI": {"items": [ticket]}},
        {"name": MANAGEMENT_VOLUME, "secret": {"secretName": management, "defaultMode": 0o440}},
        // Every pod has it, since the stage of TLS between nodes is no part of the template.
        keystore("ringwright-keystore", names.keystore_secret()),
    ])
}

/// A volume with all of a keystore but the key of its CA.
fn keystore(name: &str, secret: String) -> Value {
    let items = KEYSTORE_KEYS.map(|key| json!({"key": key, "path": key}));
    json!({"name": name, "secret": {"secretName": secret, "optional": true, "items": items, "defaultMode": 0o440}})
}
