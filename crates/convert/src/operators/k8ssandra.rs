//! k8ssandra-operator's `K8ssandraCluster`. Each datacenter is read as the `CassandraDatacenter` that it stands for.

use ringwright_api::merge;
use serde_json::{Value, json};

use super::cass_operator;
use crate::{
    backups,
    draft::{Draft, has_room, put},
    field::Field,
    metadata,
    note::NoteKind::{Check, Dropped},
};

/// The fields that cass-operator has under the same name.
const ALIKE: [&str; 11] = [
    "serverVersion",
    "serverImage",
    "storageConfig",
    "networking",
    "resources",
    "racks",
    "tolerations",
    "cdc",
    "dseWorkloads",
    "managementApiAuth",
    "datacenterName",
];
const POD_FIELDS: [(&str, &str); 5] = [
    ("containers", "containers"),
    ("initContainers", "initContainers"),
    ("podSecurityContext", "securityContext"),
    ("podPriorityClassName", "priorityClassName"),
    ("serviceAccount", "serviceAccountName"),
];

pub(super) fn read(mut resource: Field<'_>, wanted: Option<&str>) -> Vec<Draft> {
    let (log, count) =
        (resource.log, resource.peek()["spec"]["cassandra"]["datacenters"].as_array().map_or(1, Vec::len));
    if !has_room(&resource, count) {
        resource.any();
        return Vec::new();
    }
    metadata::leave_status(&mut resource);
    let (metadata, mut spec) = (resource.take("metadata").map(), resource.take("spec"));
    let mut cassandra = spec.take("cassandra");
    let classes = match spec.take("auth").flag() {
        Some(false) => ["AllowAllAuthenticator", "AllowAllAuthorizer"],
        _ => ["PasswordAuthenticator", "CassandraAuthorizer"],
    };
    let mut base = json!({"config": {"cassandra-yaml": {"authenticator": classes[0], "authorizer": classes[1], "num_tokens": 16}}});
    put(
        &mut base,
        "clusterName",
        cassandra.take("clusterName").text().map(Value::from).or(metadata.get("name").cloned()),
    );
    put(&mut base, "serverType", cassandra.take("serverType").any());
    put(&mut base, "additionalSeeds", cassandra.take("additionalSeeds").any());
    put(&mut base, "superuserSecretName", cassandra.take("superuserSecretRef").take("name").text());
    let stores = ["serverEncryptionStores", "clientEncryptionStores"];
    cassandra.leave_all(
        &stores,
        Check,
        "left out: mount these stores in spec.podTemplate and name them in the encryption options, or use spec.tls",
    );
    cassandra.take("metadata").leave(Check, "left out: put the pods' labels and annotations in spec.podTemplate");
    let datacenters = cassandra.take("datacenters").required("this is missing; add a datacenter").items();
    read_options(&mut cassandra, &mut base);
    let shared = read_services(&mut spec);

    let drafts = datacenters.into_iter().filter_map(|mut datacenter| {
        let (mut own, mut names) = (base.clone(), datacenter.take("metadata"));
        read_options(&mut datacenter, &mut own);
        put(&mut own, "size", datacenter.take("size").any());
        put(&mut own, "stopped", datacenter.take("stopped").any());
        let why = "all datacenters are now in one namespace of one Kubernetes cluster";
        datacenter.take("k8sContext").leave(Check, why);
        names.take("namespace").leave(Check, why);
        let mut stands_for = json!({"metadata": {"name": names.take("name").any()}, "spec": own});
        put(&mut stands_for, "metadata.namespace", metadata.get("namespace").cloned());
        let mut draft = cass_operator::read(Field::root(stands_for, log), wanted)?;
        draft.racks.iter_mut().for_each(|rack| merge(&mut rack.shared, &shared));
        Some(draft)
    });
    drafts.collect()
}

/// The options that the cluster and each datacenter can have.
fn read_options(options: &mut Field<'_>, spec: &mut Value) {
    ALIKE.iter().for_each(|key| put(spec, key, options.take(key).any()));
    POD_FIELDS
        .iter()
        .for_each(|(key, field)| put(spec, &format!("podTemplateSpec.spec.{field}"), options.take(key).any()));
    put(spec, "allowMultipleNodesPerWorker", options.take("softPodAntiAffinity").flag());
    let mut volumes = options.take("extraVolumes");
    put(spec, "podTemplateSpec.spec.volumes", volumes.take("volumes").any());
    put(spec, "storageConfig.additionalVolumes", volumes.take("pvcs").any());

    let mut config = options.take("config");
    put(spec, "config.cassandra-yaml", config.take("cassandraYaml").map());
    let mut jvm = config.take("jvmOptions");
    for key in ["heapSize", "heap_max_size"] {
        let bytes = jvm.take(key).scalar().and_then(|size| ringwright_api::Quantity::from(&*size).value());
        put(spec, "config.jvm-server-options.max_heap_size", bytes.map(|bytes| format!("{}M", bytes >> 20)));
    }
    jvm.take("heap_initial_size").leave(Dropped, "the heap now starts at its full size");
    put(spec, "config.cassandra-env-sh.additional-jvm-opts", jvm.take("additionalOptions").list());
    put(spec, "config.jvm-server-options.garbage_collector", jvm.take("gc").text());
    for (_, mut option) in jvm.entries() {
        option.leave(Check, "left out: add the JVM's own option to spec.config.jvm.options");
    }
    let own = [
        "jmxInitContainerImage",
        "perNodeConfigInitContainerImage",
        "mgmtAPIHeap",
        "readOnlyRootFilesystem",
        "rebuild",
    ];
    options.leave_all(&own, Dropped, "this was about the old operator's containers");
    options.take("telemetry").leave(Check, "left out: metrics are on port 9404, under other names");
    options.take("stargate").leave(Check, "left out: Ringwright runs no Stargate");
}

/// What Medusa and Reaper did, as the parts of our spec that do it now.
fn read_services(spec: &mut Field<'_>) -> Value {
    let mut shared = json!({});
    let (mut medusa, mut reaper) = (spec.take("medusa"), spec.take("reaper"));
    if medusa.is_set() {
        put(&mut shared, "spec.backup", backups::medusa(medusa.take("storageProperties")));
        medusa.leave(Dropped, "Ringwright's own container makes the backups");
    }
    if reaper.is_set() {
        let mut scheduling = reaper.take("autoScheduling");
        put(&mut shared, "spec.repair.exclude", scheduling.take("excludedKeyspaces").texts());
        scheduling.any();
        reaper.leave(Check, "Ringwright repairs by itself, in full and within half of each table's gc_grace_seconds; Reaper's own schedules are not read");
    }
    spec.take("stargate").leave(Check, "left out: Ringwright runs no Stargate");
    shared
}
