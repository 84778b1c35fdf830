//! CassKop's `CassandraCluster`.

use std::collections::BTreeSet;

use ringwright_api::{COMMIT_LOG_VOLUME, Quantity, names};
use serde_json::{Value, json};

use crate::{
    clash::Object,
    config::{Config, defaults},
    draft::{Draft, Operator, Rack, has_room, put},
    field::Field,
    metadata,
    note::{
        Log,
        NoteKind::{self, Check, Dropped},
    },
    pod,
    storage::{self, Volumes},
    version::{self, Image, Versions},
};

const DOMAIN: &str = "db.orange.com";
const DEFAULT_IMAGE: &str = "cassandra:3.11.10";

/// What a datacenter has unless it says otherwise.
struct Inherited {
    rack: Rack,
    versions: Versions,
    config: Config,
    nodes: u32,
    resources: Value,
    size: Option<String>,
    class: Option<String>,
}

pub(super) fn read(mut resource: Field<'_>, wanted: Option<&str>) -> Option<Draft> {
    let log = resource.log;
    let listed = resource.peek()["spec"]["topology"]["dc"].as_array().into_iter().flatten();
    has_room(&resource, listed.map(|dc| dc["rack"].as_array().map_or(0, Vec::len).max(1)).sum()).then_some(())?;
    metadata::leave_status(&mut resource);
    let mut rack = Rack::default();
    let metadata = metadata::read(resource.take("metadata"), DOMAIN, &[], &mut rack);
    let mut spec = resource.take("spec");
    version::is_cassandra(&mut spec.take("serverType")).then_some(())?;
    let mut topology = spec.take("topology");
    let mut datacenters = topology.take("dc").items();
    if datacenters.is_empty() {
        datacenters.push(Field::root(json!({"name": "dc1"}), log));
    }
    let mut capacity = spec.take("dataCapacity");
    if datacenters
        .iter()
        .any(|dc| dc.peek()["dataCapacity"].as_str() == Some("") || dc.peek()["dataCapacity"].is_null())
    {
        capacity = capacity.required("the data volume is missing, so these pods kept no data; add a size");
    }
    let (size, class) = (storage::size(&mut capacity), spec.take("dataStorageClass").text());
    let versions = read_version(&mut spec, wanted, &mut rack)?;

    rack.set("podTemplate.metadata.labels", metadata.labels);
    read_pod(&mut spec, &mut rack);
    read_volumes(&mut spec, class.is_some(), &mut rack);
    let mut resources = pod::resources(spec.take("resources"));
    if resources["limits"].is_null() && !resources["requests"].is_null() {
        log.note(NoteKind::Default, "spec.resources.limits", "these are the requests, as CassKop had them");
        let requests = resources["requests"].clone();
        put(&mut resources, "limits", requests);
    }
    let mut config = Config::default();
    config.read(spec.take("config"), &versions);
    let nodes = spec.take("nodesPerRacks").count().unwrap_or(0).max(1);
    leave_the_rest(&mut spec);

    let inherited = Inherited { rack, versions, config, nodes, resources, size, class };
    let racks: Vec<_> = datacenters.into_iter().flat_map(|datacenter| inherited.racks(datacenter)).collect();
    if racks.is_empty() {
        log.refuse("spec.topology.dc", "no datacenter has any nodes; give one a nodesPerRacks above 0");
    }
    let objects = objects(&metadata.name, &racks);
    Some(Draft {
        operator: Operator::CassKop,
        cluster_name: metadata.name,
        namespace: metadata.namespace,
        racks,
        objects,
    })
}

fn read_version(spec: &mut Field<'_>, wanted: Option<&str>, rack: &mut Rack) -> Option<Versions> {
    let (mut source, mut stated) = (spec.take("cassandraImage"), spec.take("serverVersion"));
    let (reference, version) = (source.text(), stated.text());
    let image = Image::parse(reference.as_deref().unwrap_or(DEFAULT_IMAGE));
    if image.name().split(['-', '_']).any(|word| word == "dse") {
        source.refuse("DSE (DataStax Enterprise) is not supported; Ringwright runs only Apache Cassandra");
        return None;
    }
    // `serverVersion` only told the config builder which definitions to use. The image is what ran.
    let tagged = image.version().filter(|tag| version.is_none() || tag.split('.').count() > 2);
    let versions = match tagged {
        None if version.is_some() => Versions::choose(&stated, version, wanted)?,
        _ => {
            if version.is_some_and(|version| Some(&*version) != tagged) {
                stated.note(Dropped, "the image's tag tells which version ran");
            }
            Versions::choose(&source, tagged.map(str::to_owned), wanted)?
        }
    };
    rack.share("version", &*versions.new);
    image.carry(&source, &versions, rack);
    Some(versions)
}

fn read_pod(spec: &mut Field<'_>, rack: &mut Rack) {
    let log = spec.log;
    rack.share("image.pullPolicy", spec.take("imagepullpolicy").text());
    rack.share("image.pullSecrets", pod::secret_names(vec![spec.take("imagePullSecret")]));
    rack.share("management.secretName", spec.take("imageJolokiaSecret").take("name").text());
    rack.share("prometheus.enabled", true);
    log.note(NoteKind::Default, "", "metrics stay on, but on port 9404 and under other names");
    if spec.take("hardAntiAffinity").flag() != Some(true) {
        rack.share("allowSharedWorkers", true);
        // With no cluster's name in it, this outlasts a renaming of the resource.
        let members = json!({"matchExpressions": [{"key": names::CLUSTER, "operator": "Exists"}]});
        let apart = json!({"weight": 100, "podAffinityTerm": {"labelSelector": members, "topologyKey": "kubernetes.io/hostname"}});
        rack.set_pod("affinity.podAntiAffinity.preferredDuringSchedulingIgnoredDuringExecution", vec![apart]);
        log.note(
            NoteKind::Default,
            "",
            "members prefer workers of their own but may share one, as without hardAntiAffinity",
        );
    }
    let mut policy = spec.take("pod");
    rack.set("podTemplate.metadata.annotations", policy.take("annotations").labels());
    rack.set_pod("tolerations", policy.take("tolerations").list());
    for id in ["runAsUser", "fsGroup"] {
        rack.set_pod(&format!("securityContext.{id}"), spec.take(id).count());
    }
    rack.set_pod("serviceAccountName", spec.take("serviceAccountName").text());
    rack.set_pod("shareProcessNamespace", spec.take("shareProcessNamespace").flag());
    let is_read_only = spec.take("readOnlyRootFilesystem").flag();
    rack.set_container("securityContext.readOnlyRootFilesystem", is_read_only.filter(|is_read_only| !is_read_only));
    pod::carry_env(spec.take("envVars"), rack);
    for mut sidecar in spec.take("sidecarConfigs").items() {
        if !sidecar.peek()["name"].is_string() {
            sidecar.refuse("this container has no name; add one");
        }
        sidecar.note(Check, "kept, but without the variables that CassKop added, such as CASSANDRA_DC and POD_IP");
        rack.set_pod("containers", vec![sidecar.map()]);
    }
}

fn read_volumes(spec: &mut Field<'_>, has_class: bool, rack: &mut Rack) {
    rack.share("storage.whenDeleted", (spec.take("deletePVC").flag() == Some(true)).then_some("Delete"));
    let mut volumes = Volumes::new(&spec.peek()["config"]);
    for entry in spec.take("storageConfigs").items() {
        volumes.add(entry, has_class, rack);
    }
    if let Some(old) = &volumes.commit_log {
        pod::rename_volume(rack, old, COMMIT_LOG_VOLUME);
    }
}

impl Inherited {
    fn racks(&self, mut datacenter: Field<'_>) -> Vec<Rack> {
        let (log, mut base) = (datacenter.log, self.rack.clone());
        base.datacenter =
            datacenter.take("name").required("this is missing; name the datacenter").text().unwrap_or_default();
        base.nodes = datacenter.take("nodesPerRacks").count().unwrap_or(self.nodes);
        if base.nodes == 0 {
            datacenter.leave(Check, "left out: this datacenter has no nodes");
            return Vec::new();
        }
        let mut class = datacenter.take("dataStorageClass");
        if let Some(size) = storage::size(&mut datacenter.take("dataCapacity")) {
            base.set("storage.size", size);
            base.set("storage.storageClassName", class.text());
        } else {
            class.leave(Dropped, "CassKop used this only beside the datacenter's own dataCapacity");
            base.set("storage.size", self.size.clone());
            base.set("storage.storageClassName", self.class.clone());
        }
        let own = pod::resources(datacenter.take("resources"));
        base.set("resources", if own.is_null() { self.resources.clone() } else { own });
        let why = "left out: CassKop's v2 ignores it, and reads num_tokens from `config`";
        datacenter.take("numTokens").leave(Check, why);
        let labels = datacenter.take("labels").labels();
        let mut config = self.config.clone();
        config.read(datacenter.take("config"), &self.versions);

        let mut entries = datacenter.take("rack").items();
        if entries.is_empty() {
            entries.push(Field::root(json!({"name": "rack1"}), log));
        }
        let racks = entries.into_iter().map(|mut entry| {
            let (mut rack, mut labels, mut config) = (base.clone(), labels.clone(), config.clone());
            rack.name = entry.take("name").required("this is missing; name the rack").text().unwrap_or_default();
            labels.extend(entry.take("labels").labels());
            pod::select_workers(labels, log, &mut rack);
            config.read(entry.take("config"), &self.versions);
            self.assume(&mut config, log);
            config.apply(&mut rack, log);
            entry.leave_all(&["rollingRestart", "rollingPartition"], Dropped, "this steered a restart of the old pods");
            pod::finish(&mut rack, DOMAIN, log);
            rack
        });
        racks.collect()
    }

    fn assume(&self, config: &mut Config, log: &Log) {
        defaults::of_config_builder(config, &self.versions, log);
        // Its other time-outs are Cassandra's defaults.
        config.assume(
            &["write_request_timeout", "write_request_timeout_in_ms"],
            json!("5000ms"),
            log,
            "as CassKop had it",
        );
        // It went by the cluster's limit, even in a datacenter with its own.
        let limit = self.resources["limits"]["memory"].as_str().and_then(|limit| Quantity::from(limit).value());
        match limit.filter(|limit| *limit > 0) {
            Some(limit) => {
                config.assume_heap((limit / 4) >> 20 << 20, log, "a quarter of the memory limit, as CassKop had it")
            }
            None => config.assume_heap(2 << 30, log, "as CassKop had it without a memory limit"),
        }
    }
}

fn leave_the_rest(spec: &mut Field<'_>) {
    spec.leave_all(&["bootstrapImage", "configBuilderImage"], Dropped, "the launcher writes the configuration");
    let steering = [
        "autoPilot",
        "autoUpdateSeedList",
        "noCheckStsAreEqual",
        "restartCountBeforePodDeletion",
        "unlockNextOperation",
    ];
    spec.leave_all(&steering, Dropped, "Ringwright looks after seeds, restarts and cleanups by itself");
    for probe in ["liveness", "readiness"] {
        for setting in
            ["InitialDelaySeconds", "HealthCheckTimeout", "HealthCheckPeriod", "FailureThreshold", "SuccessThreshold"]
        {
            let why = "the launcher tells readiness, and a node that streams must not be killed";
            spec.take(&format!("{probe}{setting}")).leave(Dropped, why);
        }
    }
    let older = ["baseImage", "gcStdout", "imagePullPolicy", "rollingPartition", "version"];
    spec.leave_all(&older, Dropped, "CassKop's v2 has no such field here");
    spec.take("debug").leave(Dropped, "the launcher always starts Cassandra");
    spec.take("maxPodUnavailable").leave(Dropped, "the disruption budget lets one member be down");
    spec.take("keyspaceCleanupThreads").leave(Dropped, "Ringwright runs cleanups its own way");
    let advice = "its scripts would not run; see spec.config.configMapName for settings and files";
    spec.take("configMapName")
        .leave(Check, &format!("left out: whatever this ConfigMap changed is missing, and {advice}"));
    spec.take("service").leave(Check, "left out: for annotations, add a Service of your own");
    spec.take("jmxConfiguration").leave(Check, "left out: JMX listens only inside the pod");
    let mut sidecar = spec.take("backRestSidecar");
    if sidecar.peek()["enabled"] == false {
        sidecar.leave(Dropped, "there is no such sidecar");
    } else {
        sidecar.any();
        sidecar.note(
            Check,
            "the Icarus sidecar is left out; convert the scheduled CassandraBackup too, or add spec.backup",
        );
    }
}

fn objects(name: &str, racks: &[Rack]) -> BTreeSet<Object> {
    let sets = racks.iter().map(|rack| Object::StatefulSet(format!("{name}-{}-{}", rack.datacenter, rack.name)));
    let services = [name.to_owned(), format!("{name}-exporter-jmx")].map(Object::Service);
    sets.chain(services).chain([Object::Budget(name.to_owned())]).collect()
}
