//! The resource that describes the cluster as it runs.

use ringwright_api::json::items;
use ringwright_api::{
    merge,
    names::Names,
    pod::{CONTAINER, DEFAULT_USER, ZONE_LABEL},
};
use serde_json::{Value, json};

use super::{
    Findings, Options, config,
    racks::{Member, Rack, members},
    volumes::{Layout, claim},
};
use crate::{
    Survey,
    objects::{name, text},
};

const KEPT_FIELDS: [&str; 6] =
    ["nodeSelector", "tolerations", "priorityClassName", "runtimeClassName", "hostNetwork", "serviceAccountName"];

/// The source's own Secret may have other keys, and goes with its owner.
pub(super) fn login_secret(names: &Names) -> String {
    format!("{}-adopted-login", names.resource())
}

/// Without what is null or empty, so that it is short and racks can be compared.
fn stated(value: Value) -> Value {
    match value {
        Value::Object(fields) => {
            // The entries of `cassandra.yaml` stay as they are.
            let fields = fields
                .into_iter()
                .map(|(key, value)| if key == "cassandraYaml" { (key, value) } else { (key, stated(value)) });
            fields.filter(|(_, value)| !value.is_null() && *value != json!({}) && *value != json!([])).collect()
        }
        Value::Array(all) => all.into_iter().map(stated).collect(),
        scalar => scalar,
    }
}

/// The repository and the tag, unless it is to be the official image. The launcher needs that one's layout.
fn image(member: &Member, options: &Options) -> (Value, bool) {
    let old = text(&member.container()["image"]);
    let split = |reference: &str| {
        let end = reference.find('@').unwrap_or(reference.len());
        let colon = reference[..end].rfind(':').filter(|colon| !reference[*colon..end].contains('/'));
        let tag = colon.map_or_else(
            || format!("{}{}", member.node.testimony.local.release_version, &reference[end..]),
            |colon| reference[colon + 1..].to_owned(),
        );
        (reference[..colon.unwrap_or(end)].to_owned(), tag)
    };
    let (repository, tag) = split(options.image.as_deref().unwrap_or(old));
    let is_official = repository.rsplit('/').next() == Some("cassandra") && !repository.contains("bitnami");
    let secrets: Vec<_> = items(&member.pod["spec"]["imagePullSecrets"]).iter().map(|secret| &secret["name"]).collect();
    let mut image = json!({"pullSecrets": secrets});
    if is_official || options.image.is_some() {
        // A tag such as `5.0` moves on, and the version has to stay.
        let is_exact = options.image.is_some()
            || tag.contains('@')
            || tag.starts_with(&member.node.testimony.local.release_version);
        merge(&mut image, &json!({"repository": repository, "tag": is_exact.then_some(tag)}));
    }
    (image, options.image.as_deref().map_or(is_official, |new| new == old))
}

fn pod_template(member: &Member, mounts: &[(&Value, &Value)], findings: &mut Findings) -> Value {
    let (old, [user, group]) = (&member.pod["spec"], member.node.user);
    let mut spec: Value =
        KEPT_FIELDS.iter().map(|field| (*field, old[field].clone())).filter(|(_, value)| *value != "default").collect();
    // Kubernetes adds these to every pod by itself.
    spec["tolerations"].as_array_mut().into_iter().for_each(|all| all.retain(|one| one["tolerationSeconds"] != 300));
    spec["nodeSelector"].as_object_mut().map(|labels| labels.remove(ZONE_LABEL));
    spec["affinity"]["nodeAffinity"] = old["affinity"]["nodeAffinity"].clone();
    // With other IDs every file would have to change its owner.
    let files = old["securityContext"]["fsGroup"].as_i64().unwrap_or_else(|| {
        findings.note(format!(
            "the new pods have the fsGroup {group}, so a first start may take minutes to change the files' group"
        ));
        group
    });
    spec["securityContext"] =
        json!({"runAsUser": user, "runAsGroup": group, "fsGroup": files, "runAsNonRoot": (user == 0).then_some(false)});
    spec["securityContext"].as_object_mut().into_iter().for_each(|ids| ids.retain(|_, id| *id != DEFAULT_USER));
    if !mounts.is_empty() {
        let mut volumes: Vec<_> = mounts.iter().map(|(_, volume)| volume).collect();
        volumes.dedup();
        spec["containers"] =
            json!([{"name": CONTAINER, "volumeMounts": mounts.iter().map(|(mount, _)| mount).collect::<Vec<_>>()}]);
        spec["volumes"] = json!(volumes);
    }
    json!({"spec": spec})
}

/// The rack's settings, and its entry of `inheritedRacks`.
fn describe(
    survey: &Survey,
    rack: &Rack,
    member: &Member,
    keeps_java: bool,
    findings: &mut Findings,
) -> Option<[Value; 2]> {
    let layout = Layout::of(rack, member).map_err(|why| findings.refuse(why)).ok()?;
    let (config, mounts) = config::carry(rack, member, &layout, keeps_java, findings);
    let resources = &member.container()["resources"];
    let settings = json!({
        "storage": layout.storage(survey, rack, member, findings),
        "resources": {"requests": resources["requests"], "limits": resources["limits"]},
        "config": config,
        "podTemplate": pod_template(member, &mounts, findings),
    });
    let service = rack.set["spec"]["serviceName"].as_str().filter(|name| !name.is_empty());
    let inherited = json!({
        "datacenter": rack.id.datacenter, "rack": rack.id.name, "statefulSet": name(rack.set),
        "service": service.map_or_else(|| format!("{}-headless", name(rack.set)), str::to_owned),
        "data": layout.data.as_inherited(), "commitLog": layout.commit_log.map(|log| log.as_inherited()),
    });
    Some([settings, inherited].map(stated))
}

pub(super) fn write(survey: &Survey, racks: &[Rack], options: &Options, findings: &mut Findings) -> Value {
    let (Some(first), Some(source)) = (members(racks).next(), survey.sources.first()) else { return Value::Null };
    let names = Names::new(&survey.namespace, options.name.as_deref().unwrap_or(source.name()));
    let (local, (image, keeps_java)) = (&first.node.testimony.local, image(first, options));
    let (mut described, mut adopted) = (Vec::new(), Vec::new());
    for rack in racks {
        let mut each: Vec<_> =
            rack.members.iter().filter_map(|member| describe(survey, rack, member, keeps_java, findings)).collect();
        each.dedup();
        if each.len() > 1 {
            findings.refuse(format!(
                "the pods of StatefulSet {} differ in their settings, which only racks can; make them alike",
                name(rack.set)
            ));
        }
        let Some([settings, inherited]) = each.pop() else { continue };
        for member in &rack.members {
            let claim = claim(survey, text(&inherited["data"]["claimTemplate"]), member);
            adopted.push(json!({"pod": name(member.pod), "hostId": member.host, "claimUid": claim.map(|claim| &claim["metadata"]["uid"])}));
        }
        described.push((rack, settings, inherited));
    }
    let keeps_apart = |member: &Member| {
        let terms =
            &member.pod["spec"]["affinity"]["podAntiAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"];
        !items(terms).is_empty()
    };
    let mode = first.storage_mode();
    let authentication = match first.has_passwords() {
        true => json!({"superuserSecretName": login_secret(&names), "keepCassandraRole": true}),
        false => json!({"enabled": false}),
    };
    let mut spec = json!({
        "version": local.release_version,
        "clusterName": local.cluster_name,
        "image": image,
        "authentication": authentication,
        "tls": {"internode": false, "client": false},
        "allowSharedWorkers": (!members(racks).all(keeps_apart)).then_some(true),
        "rollout": {"canary": 1},
        "adoption": {"members": adopted},
        "inheritedRacks": described.iter().map(|(.., inherited)| inherited).collect::<Vec<_>>(),
        "storage": {"size": described.first().map(|(_, settings, _)| &settings["storage"]["size"])},
        "config": {"cassandraYaml": stated(json!({"num_tokens": local.tokens.len(), "partitioner": local.partitioner, "storage_compatibility_mode": mode}))},
    });
    for (rack, settings, _) in &described {
        let zone = rack.members.first().map(|member| &member.pod["spec"]["nodeSelector"][ZONE_LABEL]);
        let mut own = json!({"name": rack.id.name, "size": rack.members.len(), "zone": zone});
        for (field, value) in settings.as_object().into_iter().flatten() {
            let is_shared = described.iter().all(|(_, other, _)| other[field] == *value);
            merge(if is_shared { &mut spec } else { &mut own }, &json!({field: value}));
        }
        merge(&mut spec, &json!({"datacenters": [{"name": rack.id.datacenter, "racks": [own]}]}));
    }
    findings.note(
        "the pods' labels, annotations, variables, init containers and spread constraints are left out".to_owned(),
    );
    json!({"metadata": {"name": names.resource(), "namespace": names.namespace()}, "spec": stated(spec)})
}
