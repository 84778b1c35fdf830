//! The `CassandraDataCenter` of Instaclustr's operator.

use std::collections::BTreeSet;

use ringwright_api::Quantity;
use serde_json::json;

use crate::{
    clash::Object,
    config::{self, Config, defaults},
    draft::{Draft, Operator, Rack, has_room, label, spread},
    field::Field,
    metadata,
    note::{
        NoteKind::{self, Check, Dropped},
        quoted,
    },
    pod, storage,
    version::{Image, Versions},
};

const DOMAIN: &str = "instaclustr.com";
const DEFAULTS: &str = "the ConfigMap cassandra-operator-default-config";
const GIB: u64 = 1 << 30;

pub(super) fn read(mut resource: Field<'_>, wanted: Option<&str>) -> Option<Draft> {
    let log = resource.log;
    has_room(&resource, resource.peek()["spec"]["racks"].as_array().map_or(1, Vec::len)).then_some(())?;
    metadata::leave_status(&mut resource);
    let mut base = Rack::default();
    let metadata = metadata::read(resource.take("metadata"), DOMAIN, &[], &mut base);
    let mut name = |key: &str| {
        let label = metadata.labels.get(key).and_then(|label| label.as_str()).filter(|label| !label.is_empty());
        resource.take(key).text().unwrap_or_else(|| {
            let name = label.unwrap_or(&metadata.name);
            log.note(
                NoteKind::Default,
                key,
                &format!("this is {}, from the label or the resource's name", quoted(name)),
            );
            name.to_owned()
        })
    };
    let cluster_name = name("cluster");
    base.datacenter = name("datacenter");

    let mut spec = resource.take("spec");
    let nodes =
        spec.take("nodes").required(&format!("the number of nodes is missing; copy it from {DEFAULTS}")).count();
    let data =
        spec.take("dataVolumeClaimSpec").required("the data volume is missing, so these pods kept no data; add one");
    base.set("storage", storage::claim(data));
    spec.take("dummyVolume").leave(Dropped, "the data was on the claim");
    base.share("storage.whenDeleted", (spec.take("deletePVCs").flag() == Some(true)).then_some("Delete"));
    let versions = read_version(&mut spec, wanted)?;
    base.share("version", &*versions.new);
    read_pod(&mut spec, &mut base);
    read_config(&mut spec, &versions, &mut base);
    leave_the_rest(&mut spec);

    let mut entries = spec.take("racks").items();
    if entries.is_empty() {
        entries.push(Field::root(json!({"name": "rack1"}), log));
    }
    let mut racks: Vec<_> = entries.into_iter().map(|entry| read_rack(entry, base.clone())).collect();
    racks.sort_by(|a, b| a.name.cmp(&b.name));
    spread(nodes.unwrap_or_default(), &mut racks);

    let stem = format!("cassandra-{cluster_name}-{}", base.datacenter);
    let mut objects =
        BTreeSet::from(["nodes", "seeds", "prometheus"].map(|kind| Object::Service(format!("{stem}-{kind}"))));
    objects.extend(racks.iter().map(|rack| Object::StatefulSet(format!("{stem}-{}", rack.name))));
    Some(Draft { operator: Operator::Instaclustr, cluster_name, namespace: metadata.namespace, racks, objects })
}

fn read_version(spec: &mut Field<'_>, wanted: Option<&str>) -> Option<Versions> {
    let mut source = spec.take("cassandraImage");
    let reference = source.text();
    // Its images are named like `cassandra-3.11.9:latest`.
    let old = reference.as_deref().map(Image::parse).and_then(|image| {
        let named =
            image.name().strip_prefix("cassandra-").filter(|rest| rest.starts_with(|c: char| c.is_ascii_digit()));
        named.or(image.version()).map(str::to_owned)
    });
    let versions = Versions::choose(&source, old, wanted)?;
    source.note(Check, &format!("replaced by cassandra:{}; set spec.image to use another", versions.new));
    Some(versions)
}

fn read_pod(spec: &mut Field<'_>, rack: &mut Rack) {
    rack.share("image.pullPolicy", spec.take("imagePullPolicy").text());
    rack.share("image.pullSecrets", pod::secret_names(spec.take("imagePullSecrets").items()));
    rack.share("prometheus.enabled", spec.take("prometheusSupport").flag().filter(|is_on| *is_on));
    if rack.shared["spec"]["prometheus"].is_object() {
        spec.log.note(Check, "spec.prometheusSupport", "metrics stay on, but on port 9404 and under other names");
    }
    rack.share("allowSharedWorkers", true);
    spec.log.note(NoteKind::Default, "", "members may share a worker, as they could");
    let resources = spec.take("resources");
    if !resources.is_set() {
        resources.note(Check, &format!("there are none now; the memory and so the heap came from {DEFAULTS}"));
    }
    rack.set("resources", pod::resources(resources));
    rack.set_pod("serviceAccountName", spec.take("serviceAccountName").text());
    rack.set_pod("securityContext.fsGroup", spec.take("fsGroup").count().filter(|group| *group != 0));
    pod::carry_env(spec.take("cassandraEnv"), rack);
    for (old, new) in [("operatorLabels", "labels"), ("operatorAnnotations", "annotations")] {
        let mut by_object = spec.take(old);
        rack.set(&format!("podTemplate.metadata.{new}"), by_object.take("podTemplate").labels());
        let others = ["nodesService", "prometheusService", "seedNodesService", "statefulSet"];
        by_object.leave_all(&others, Check, "left out: only the pods can be given labels and annotations");
    }
    // Earlier releases took one Secret, not a list.
    let mut secrets = spec.take("userSecretVolumeSource");
    for mut source in if secrets.peek().is_object() { vec![secrets] } else { secrets.items() } {
        let name = source.take("secretName").required("this is missing; name the Secret").text().unwrap_or_default();
        let mut secret = source.map();
        secret.insert("secretName".to_owned(), name.clone().into());
        rack.mount(&label(&name), json!({"secret": secret}), &format!("/tmp/{name}"));
    }
}

fn read_config(spec: &mut Field<'_>, versions: &Versions, rack: &mut Rack) {
    let (log, mut config) = (spec.log, Config::default());
    let mut auth = spec.take("cassandraAuth");
    for (old, key) in
        [("authenticator", "authenticator"), ("authorizer", "authorizer"), ("roleManager", "role_manager")]
    {
        config::read_entry(&mut config, key, auth.take(old), versions);
    }
    let mut tuning = spec.take("optimizeKernelParams");
    if tuning.flag() == Some(true) {
        tuning.note(Check, "as spec.tuneKernel, this still needs a namespace that allows privileged pods");
        rack.share("tuneKernel", true);
        config.assume(&["disk_access_mode"], json!("mmap"), log, "as optimizeKernelParams had it");
    }
    defaults::of_package(&mut config, versions, log);

    let mut fragments = spec.take("userConfigMapVolumeSource");
    let mut items = fragments.peek()["items"].as_array().into_iter().flatten();
    let has_own_heap = items.any(|item| item["key"] == "gc" || item["path"] == "jvm.options.d/gc.options");
    let advice = "copy them to a ConfigMap for spec.config.configMapName, which goes by the ends of keys";
    fragments.leave(Check, &format!("left out: these fragments may set encryption, the heap or num_tokens; {advice}"));
    // A request that is left out is not the limit here: the operator read the manifest, not the pod.
    let request =
        rack.settings["resources"]["requests"]["memory"].as_str().and_then(|bytes| Quantity::from(bytes).value());
    match request.filter(|_| !has_own_heap) {
        Some(memory) => {
            let heap = (memory / 2).min(GIB).max((memory / 4).min(8 * GIB));
            config.assume_heap(
                heap >> 20 << 20,
                log,
                "as the operator chose it from the memory request; G1 replaces CMS",
            );
        }
        None => log.note(Check, "", "the old heap cannot be told; it is now half the memory limit, or 1Gi without one"),
    }
    config.apply(rack, log);
}

fn read_rack(mut entry: Field<'_>, mut rack: Rack) -> Rack {
    rack.name = entry.take("name").required("this is missing; name the rack").text().unwrap_or_default();
    pod::select_workers(entry.take("labels").labels(), entry.log, &mut rack);
    rack.set_pod("tolerations", entry.take("tolerations").list());
    rack.set_pod("affinity", entry.take("affinity").map());
    pod::finish(&mut rack, DOMAIN, entry.log);
    rack
}

fn leave_the_rest(spec: &mut Field<'_>) {
    let sidecar = ["sidecarEnv", "sidecarImage", "sidecarResources", "sidecarSecretVolumeSource"];
    spec.leave_all(&sidecar, Dropped, "nodes are managed through Jolokia, with no sidecar");
    spec.log.note(
        Check,
        "",
        "the Icarus sidecar is left out, and with it that operator's backups; see spec.management.backend",
    );
    spec.take("initImage").leave(Dropped, "the kernel is tuned from Cassandra's image");
    spec.take("restore").leave(Check, "left out: the new cluster starts empty");
}
