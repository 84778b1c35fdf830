//! `ringwright manifests`: what has to be applied to install the operator. A test holds the Helm chart to the same.

use std::collections::BTreeSet;

use anyhow::Result;
use ringwright_api::names;
use serde_json::{Value, json};

use crate::names::dns_label;

pub const DEFAULT_IMAGE: &str = concat!("ringwright:", env!("CARGO_PKG_VERSION"));
const NAME: &str = "ringwright";
const OWN_NAMESPACE: &str = "ringwright-system";
const RBAC: &str = "rbac.authorization.k8s.io";
const RULES: &str = include_str!("../deploy/chart/files/rules.yaml");
const PORT: u16 = 8080;

#[derive(clap::Args)]
pub struct Args {
    /// Print only the CustomResourceDefinitions.
    #[arg(long)]
    crds: bool,
    /// Print everything but the CustomResourceDefinitions.
    #[arg(long, conflicts_with = "crds")]
    no_crds: bool,
    /// The operator's image.
    #[arg(long, default_value = DEFAULT_IMAGE, value_parser = image)]
    image: String,
    /// The namespace that the operator runs in. Any but the default has to exist already.
    #[arg(long, default_value = OWN_NAMESPACE, value_parser = dns_label)]
    operator_namespace: String,
    /// Serve only this namespace, with a Role in place of the ClusterRole. It can be repeated; the default is all.
    #[arg(long, short, value_parser = dns_label)]
    namespace: Vec<String>,
    /// How many replicas to run. One works, and the others stand by.
    #[arg(long, default_value_t = 1)]
    replicas: u8,
}

/// The name also goes into the pod's arguments, where Kubernetes would expand `$(NAME)`.
fn image(text: &str) -> Result<String, &'static str> {
    let is_plain = !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "._-/:@[]".contains(c));
    is_plain.then(|| text.to_owned()).ok_or("this is not an image's name, such as registry.example.com/ringwright:1")
}

pub fn render(args: &Args) -> Result<String> {
    let mut objects = Vec::new();
    if !args.no_crds {
        objects.extend(ringwright_api::crds().iter().map(|crd| json!(crd)));
    }
    if !args.crds {
        let served = args.namespace.iter().map(String::as_str).collect();
        // Another namespace may hold other things, which `kubectl delete --filename` would take with it.
        if args.operator_namespace == OWN_NAMESPACE {
            let metadata =
                json!({"name": OWN_NAMESPACE, "labels": {"pod-security.kubernetes.io/enforce": "restricted"}});
            objects.push(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}));
        }
        objects.extend(access(&args.operator_namespace, &served)?);
        objects.push(deployment(args, &served));
    }
    let documents = objects.iter().map(serde_saphyr::to_string).collect::<Result<Vec<_>, _>>()?;
    Ok(documents.join("---\n"))
}

fn metadata(name: &str, namespace: Option<&str>) -> Value {
    let mut metadata = json!({"name": name, "labels": {"app.kubernetes.io/name": NAME}});
    if let Some(namespace) = namespace {
        metadata["namespace"] = json!(namespace);
    }
    metadata
}

fn access(home: &str, served: &BTreeSet<&str>) -> Result<Vec<Value>> {
    let grant = |name: &str, namespace: Option<&str>, rules: &Value| {
        let (version, metadata) = (format!("{RBAC}/v1"), metadata(name, namespace));
        let kind = if namespace.is_some() { "Role" } else { "ClusterRole" };
        [
            json!({"apiVersion": version, "kind": kind, "metadata": metadata, "rules": rules}),
            json!({
                "apiVersion": version,
                "kind": format!("{kind}Binding"),
                "metadata": metadata,
                "roleRef": {"apiGroup": RBAC, "kind": kind, "name": name},
                "subjects": [{"kind": "ServiceAccount", "name": NAME, "namespace": home}],
            }),
        ]
    };
    let rules: Value = serde_saphyr::from_str(RULES)?;
    // A request to create has no name yet that a rule could match.
    let lease = json!([
        {"apiGroups": ["coordination.k8s.io"], "resources": ["leases"], "verbs": ["create"]},
        {"apiGroups": ["coordination.k8s.io"], "resources": ["leases"], "resourceNames": [NAME], "verbs": ["get", "update"]},
    ]);

    let mut objects =
        vec![json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata(NAME, Some(home))})];
    objects.extend(grant(&format!("{NAME}-lease"), Some(home), &lease));
    if served.is_empty() {
        objects.extend(grant(NAME, None, &rules));
    }
    objects.extend(served.iter().flat_map(|namespace| grant(NAME, Some(namespace), &rules)));
    Ok(objects)
}

fn deployment(args: &Args, served: &BTreeSet<&str>) -> Value {
    let selector = json!({"matchLabels": {"app.kubernetes.io/name": NAME}});
    let apart =
        json!({"weight": 100, "podAffinityTerm": {"labelSelector": selector, "topologyKey": "kubernetes.io/hostname"}});
    json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": metadata(NAME, Some(&args.operator_namespace)),
        "spec": {
            "replicas": args.replicas,
            // A replica that finds its CRDs outdated is not ready, and the old ones go on working meanwhile.
            "strategy": {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}},
            "selector": selector,
            "template": {
                // The NetworkPolicies of database pods admit pods with the second.
                "metadata": {"labels": {"app.kubernetes.io/name": NAME, names::OPERATOR: "true"}},
                "spec": {
                    "serviceAccountName": NAME,
                    "nodeSelector": {"kubernetes.io/os": "linux"},
                    "affinity": {"podAntiAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [apart]}},
                    "securityContext": {"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}},
                    "containers": [container(&args.image, served)],
                },
            },
        },
    })
}

fn container(image: &str, served: &BTreeSet<&str>) -> Value {
    let mut args = vec![
        "run".to_owned(),
        format!("--launcher-image={image}"),
        format!("--lease={NAME}"),
        "--identity=$(POD_NAME)".to_owned(),
        format!("--listen=:{PORT}"),
    ];
    args.extend(served.iter().map(|namespace| format!("--namespace={namespace}")));
    json!({
        "name": NAME,
        "image": image,
        "args": args,
        "env": [{"name": "POD_NAME", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}],
        "ports": [{"name": "metrics", "containerPort": PORT}],
        "readinessProbe": {"httpGet": {"path": "/readyz", "port": "metrics"}, "periodSeconds": 2, "timeoutSeconds": 5},
        "livenessProbe": {"httpGet": {"path": "/healthz", "port": "metrics"}, "periodSeconds": 20, "timeoutSeconds": 10},
        "resources": {"requests": {"cpu": "50m", "memory": "64Mi"}},
        "securityContext": {
            "allowPrivilegeEscalation": false,
            "readOnlyRootFilesystem": true,
            "capabilities": {"drop": ["ALL"]},
        },
        "terminationMessagePolicy": "FallbackToLogsOnError",
    })
}
