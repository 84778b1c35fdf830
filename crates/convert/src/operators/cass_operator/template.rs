//! `podTemplateSpec`, which is a patch for cass-operator's containers and has to become one for ours.

use serde_json::{Value, json};

use crate::{
    draft::Rack,
    field::Field,
    note::NoteKind::{Check, Dropped},
    pod,
};

const OWN_CONTAINERS: [&str; 3] = ["server-config-init", "server-config-init-base", "server-system-logger"];
const OWN_PORTS: [&str; 9] =
    ["native", "tls-native", "internode", "tls-internode", "jmx", "mgmt-api-http", "prometheus", "metrics", "thrift"];

/// `pod` is the template's `spec`, less its placement. Returns the Cassandra container's image, if it names one.
pub(super) fn read<'a>(
    spec: &mut Field<'a>,
    mut template: Field<'a>,
    mut pod: Field<'a>,
    rack: &mut Rack,
) -> Option<Field<'a>> {
    let mut metadata = template.take("metadata");
    for (own, additional) in [("labels", "additionalLabels"), ("annotations", "additionalAnnotations")] {
        let (path, mut additional) = (format!("podTemplate.metadata.{own}"), spec.take(additional));
        rack.set(&path, metadata.take(own).labels());
        if additional.is_set() {
            additional.note(Check, "the pods get these, but other objects do not");
        }
        rack.set(&path, additional.labels());
    }
    if spec.take("readOnlyRootFilesystem").flag() == Some(false) {
        rack.set_container("securityContext.readOnlyRootFilesystem", false);
    }

    let mut image = None;
    for list in ["initContainers", "containers"] {
        for mut container in pod.take(list).items() {
            let name = container.peek()["name"].as_str().unwrap_or_default();
            if OWN_CONTAINERS.contains(&name) {
                container.leave(Dropped, "this adjusted a container of cass-operator's that the new pods do not have");
            } else if name == "cassandra" && list == "containers" {
                image = Some(container.take("image")).filter(Field::is_set);
                read_main(container, rack);
            } else if name.is_empty() {
                container.refuse("this container has no name; add one");
            } else {
                rack.set_pod(list, vec![Value::from(container.map())]);
            }
        }
    }
    rack.share("image.pullSecrets", pod::secret_names(pod.take("imagePullSecrets").items()));
    let mut context = pod.take("securityContext");
    if context.is_set() && ["runAsUser", "runAsGroup", "fsGroup"].iter().any(|id| context.peek()[id].is_null()) {
        context.note(Check, "this no longer replaces the default: a user or group that it leaves out is 999");
    }
    rack.set_pod("securityContext", context.map());
    rack.set("podTemplate.spec", pod.map());
    // The newer field comes last, and wins.
    for field in ["serviceAccount", "serviceAccountName"] {
        rack.set_pod("serviceAccountName", spec.take(field).text());
    }
    image
}

fn read_main(mut container: Field<'_>, rack: &mut Rack) {
    container.take("name").any();
    container.leave_all(&["command", "args"], Check, "left out: the launcher starts Cassandra");
    let probes = ["livenessProbe", "readinessProbe", "startupProbe"];
    container.leave_all(&probes, Dropped, "the launcher tells readiness, and a node that streams must not be killed");
    rack.share("image.pullPolicy", container.take("imagePullPolicy").text());

    let resources = pod::resources(container.take("resources"));
    if let Some(settings) = rack.settings.as_object_mut().filter(|_| !resources.is_null())
        && settings.insert("resources".to_owned(), resources).is_some()
    {
        container.log.note(Dropped, "spec.resources", "those in podTemplateSpec came first");
    }
    let mut ports = Vec::new();
    for mut port in container.take("ports").items() {
        if OWN_PORTS.iter().any(|own| port.peek()["name"] == *own) {
            port.leave(Dropped, "Ringwright declares its own ports");
        } else {
            let mut port = port.map();
            // Ports merge by name, so one without would replace all of ours.
            port.entry("name").or_insert_with(|| format!("port-{}", ports.len()).into());
            ports.push(port);
        }
    }
    rack.set_container("ports", ports);
    pod::carry_env(container.take("env"), rack);
    if !container.peek()["lifecycle"].is_null() {
        let path = format!("{}.lifecycle", container.path);
        container.log.note(
            Check,
            &path,
            "kept, but the new pod has no management API, and drains itself after preStop",
        );
    }
    let mut rest = container.map();
    if !rest.is_empty() {
        rest.insert("name".to_owned(), "cassandra".into());
        rack.set_pod("containers", json!([rest]));
    }
}
