//! cass-operator's `CassandraDatacenter`.

mod names;
mod placement;
mod template;

use serde_json::json;

use self::names::Names;
use crate::{
    config::{Config, defaults},
    draft::{Draft, Operator, Rack, has_room, spread},
    field::Field,
    metadata,
    note::{
        NoteKind::{self, Check, Dropped},
        quoted,
    },
    pod,
    storage::{self, Volumes},
    version::{self, Image, Versions},
};

const DOMAIN: &str = "cassandra.datastax.com";
const DELETE_CLAIMS: &str = "cassandra.datastax.com/delete-pvc";
const NEW_BUILDER: &str = "cassandra.datastax.com/use-new-config-builder";
const GENERATED_KEY_STORE: &str = "/etc/encryption/node-keystore.jks";

pub(super) fn read(mut resource: Field<'_>, wanted: Option<&str>) -> Option<Draft> {
    let log = resource.log;
    has_room(&resource, resource.peek()["spec"]["racks"].as_array().map_or(1, Vec::len)).then_some(())?;
    let annotations = resource.peek()["metadata"]["annotations"].clone();
    let stored_name = resource.peek()["status"]["datacenterName"].as_str().map(str::to_owned);
    metadata::leave_status(&mut resource);
    let mut base = Rack::default();
    let metadata = metadata::read(resource.take("metadata"), DOMAIN, &[DELETE_CLAIMS], &mut base);
    let mut spec = resource.take("spec");
    version::is_cassandra(&mut spec.take("serverType")).then_some(())?;

    let cluster_name =
        spec.take("clusterName").required("this is missing; name the cluster").text().unwrap_or_default();
    let names = Names::new(&cluster_name, &metadata.name, stored_name.as_deref());
    base.datacenter = spec.take("datacenterName").text().unwrap_or(metadata.name);
    let size = spec.take("size").required("the number of nodes is missing; add it").count().unwrap_or_default();
    let volumes = read_storage(&mut spec, &mut base);
    match annotations[DELETE_CLAIMS].as_str() {
        Some("true") => base.share("storage.whenDeleted", "Delete"),
        Some("false") => {}
        _ => log.note(Check, "", "volumes now outlive the resource, unless spec.storage.whenDeleted is Delete"),
    }
    let mut source = spec.take("serverVersion");
    let old = source.text();
    let versions = Versions::choose(&source, old, wanted)?;
    base.share("version", &*versions.new);

    base.set("resources", pod::resources(spec.take("resources")));
    let mut template = spec.take("podTemplateSpec");
    let mut pod_spec = template.take("spec");
    let placement = placement::read(&mut spec, &mut pod_spec);
    let own_image = template::read(&mut spec, template, pod_spec, &mut base);
    let mut image = spec.take("serverImage");
    if let Some(own) = own_image {
        image.leave(Dropped, "the image in podTemplateSpec came first");
        image = own;
    }
    if let Some(reference) = image.text() {
        Image::parse(&reference).carry(&image, &versions, &mut base);
    }
    let uses_client = annotations[NEW_BUILDER] == "true" || versions.old_series() >= Some((4, 1));
    read_config(&mut spec, &versions, uses_client, &names, &mut base);
    read_access(&mut spec, &names, &mut base);
    pod::rename_volume(&mut base, "server-data", "data");
    if let Some(old) = &volumes.commit_log {
        pod::rename_volume(&mut base, old, ringwright_api::COMMIT_LOG_VOLUME);
    }

    let mut racks = placement.racks(spec.take("racks"), &base);
    spread(size, &mut racks);
    read_rollout(&mut spec, &mut racks);
    racks.iter_mut().for_each(|rack| pod::finish(rack, DOMAIN, log));
    leave_the_rest(&mut spec);
    let objects = names.objects(&racks);
    Some(Draft { operator: Operator::DataStax, cluster_name, namespace: metadata.namespace, racks, objects })
}

fn read_storage(spec: &mut Field<'_>, rack: &mut Rack) -> Volumes {
    let mut volumes = Volumes::new(&spec.peek()["config"]);
    let mut storage = spec.take("storageConfig");
    let data = storage.take("cassandraDataVolumeClaimSpec").required("the data volume is missing; add one");
    rack.set("storage", storage::claim(data));
    let has_class = !rack.settings["storage"]["storageClassName"].is_null();
    for mut entry in storage.take("additionalVolumes").items() {
        let mut source = entry.take("volumeSource");
        if source.is_set() && entry.peek()["pvcSpec"].is_null() {
            let (name, path) = storage::name_and_path(&mut entry);
            rack.mount(&name, source.map().into(), &path);
        } else {
            source.leave(Check, "left out: this volume has a pvcSpec too");
            volumes.add(entry, has_class, rack);
        }
    }
    volumes
}

fn read_config(spec: &mut Field<'_>, versions: &Versions, uses_client: bool, names: &Names, rack: &mut Rack) {
    let (log, mut config) = (spec.log, Config::default());
    let mut secret = spec.take("configSecret");
    config.is_partial = secret.is_set() && secret.peek() != "";
    let advice = "put its `config` in place of spec.config, remove this field and convert again";
    secret.leave(Check, &format!("left out, though cass-operator reads this Secret instead of spec.config; {advice}"));
    config.read(spec.take("config"), versions);
    if uses_client {
        defaults::of_k8ssandra_client(&mut config, versions, log);
    } else {
        defaults::of_config_builder(&mut config, versions, log);
    }
    if config.heap.is_none() {
        log.note(Check, "", "no heap was stated; it is now half the memory limit, or 1Gi without one");
    }
    if !config.yaml["full_query_logging_options"].is_null() {
        log.note(
            Check,
            "",
            "full_query_logging_options is kept, but only `nodetool enablefullquerylog` starts the log",
        );
    }
    config.apply(rack, log);

    let yaml = &rack.settings["config"]["cassandraYaml"];
    let options = ["server_encryption_options", "client_encryption_options"];
    if options.iter().any(|options| yaml[options]["keystore"] == GENERATED_KEY_STORE) {
        let secret = names.key_store();
        log.note(
            Check,
            "",
            &format!("cass-operator's Secret {} is mounted for the key store; it has to exist", quoted(&secret)),
        );
        rack.mount("encryption-cred-storage", json!({"secret": {"secretName": secret}}), "/etc/encryption");
    }
}

fn read_access(spec: &mut Field<'_>, names: &Names, rack: &mut Rack) {
    let mut superuser = spec.take("superuserSecretName").text();
    let mut field = spec.take("additionalSeeds");
    let seeds = field.texts();
    if !seeds.is_empty() {
        field.note(Check, "as spec.extraSeeds, these make the cluster join their ring; it never founds one");
        // A cluster that joins a ring creates no role.
        superuser.get_or_insert_with(|| names.superuser());
    }
    rack.share("extraSeeds", seeds);
    rack.share("authentication.superuserSecretName", superuser);
    rack.share("prometheus.enabled", true);
    spec.log.note(NoteKind::Default, "", "metrics stay on, but on port 9404 and under other names");

    let mut networking = spec.take("networking");
    let mut host = networking.take("hostNetwork");
    if host.flag() == Some(true) {
        host.note(Check, "kept: the new pods need workers of their own, and no NetworkPolicy guards their ports");
        rack.set_pod("hostNetwork", true);
        rack.set_pod("dnsPolicy", "ClusterFirstWithHostNet");
    }
    networking.take("nodePort").leave(Check, "left out: nodes announce their pods' addresses, on ports 7000 and 9042");
}

fn read_rollout(spec: &mut Field<'_>, racks: &mut [Rack]) {
    let stopped = spec.take("stopped").flag().filter(|stopped| *stopped);
    let (mut switch, mut count) = (spec.take("canaryUpgrade"), spec.take("canaryUpgradeCount"));
    let mut canary = None;
    if switch.flag() == Some(true) {
        switch.note(Check, "as spec.rollout.canary, this halts every rollout after that many members of the cluster");
        // It never reached beyond the first rack.
        let first = racks.first().map_or(0, |rack| rack.nodes);
        canary = Some(count.count().filter(|count| (1..first).contains(count)).unwrap_or(first));
    }
    count.leave(Dropped, "canaryUpgrade is off");
    let pause = spec.take("minReadySeconds").count().filter(|seconds| *seconds > 0);
    for rack in racks {
        rack.share("stopped", stopped);
        rack.share("rollout.canary", canary);
        rack.share("coolDownSeconds", pause);
    }
}

fn leave_the_rest(spec: &mut Field<'_>) {
    let builder = ["configBuilderImage", "configBuilderResources"];
    spec.leave_all(&builder, Dropped, "the launcher writes the configuration");
    let logger = ["disableSystemLoggerSidecar", "systemLoggerImage", "systemLoggerResources"];
    spec.leave_all(&logger, Dropped, "Cassandra's container logs to standard output");
    let requests = ["forceUpgradeRacks", "replaceNodes", "rollingRestartRequested"];
    spec.leave_all(&requests, Dropped, "this was a request about the old pods");
    spec.take("dseWorkloads").leave(Dropped, "this is only for DSE");
    spec.take("dockerImageRunsAsCassandra").leave(Dropped, "pods run as user 999");
    spec.take("managementApiAuth").leave(Dropped, "nodes are managed through Jolokia, with generated credentials");
    spec.take("maxUnavailable").leave(Check, "left out: one member restarts at a time; see spec.rollout.parallelism");
    spec.take("users").leave(Check, "left out: only the superuser is managed; create other roles over CQL");
    spec.take("cdc")
        .leave(Check, "left out: no change is sent to Pulsar; its agent needs an image and JVM options of yours");
    spec.take("additionalServiceConfig")
        .leave(Check, "left out: for labels and annotations, add a Service of your own");
}
