//! `ringwright manifests`: what has to be applied to install the operator.

use anyhow::Result;
use serde_json::{Value, json};

const NAME: &str = "ringwright";

#[derive(clap::Args)]
pub struct Args {
    /// Print only the CustomResourceDefinitions.
    #[arg(long)]
    crds: bool,
    /// The operator's image.
    #[arg(long, default_value = concat!("ringwright:", env!("CARGO_PKG_VERSION")))]
    image: String,
    /// The namespace that the operator runs in.
    #[arg(long, default_value = "ringwright-system")]
    operator_namespace: String,
}

pub fn render(args: &Args) -> Result<String> {
    let mut objects: Vec<_> = ringwright_api::crds().iter().map(|crd| json!(crd)).collect();
    if !args.crds {
        objects.extend(access(&args.operator_namespace));
        objects.push(deployment(args));
    }
    let documents = objects.iter().map(serde_saphyr::to_string).collect::<Result<Vec<_>, _>>()?;
    Ok(documents.join("---\n"))
}

fn access(namespace: &str) -> [Value; 4] {
    let rule = |group: &str, resources: &[&str], verbs: &[&str]| json!({"apiGroups": [group], "resources": resources, "verbs": verbs});
    let rules = [
        rule("ringwright.dev", &["cassandraclusters", "cassandraschedules"], &["get", "list", "watch"]),
        rule("ringwright.dev", &["cassandratasks"], &["get", "list", "watch", "create", "delete"]),
        rule(
            "ringwright.dev",
            &["cassandraclusters/status", "cassandratasks/status", "cassandraschedules/status"],
            &["update"],
        ),
        rule("policy", &["poddisruptionbudgets"], &["get", "list", "watch", "create", "patch"]),
        rule("apps", &["statefulsets"], &["get", "list", "watch", "create", "update", "patch", "delete"]),
        rule("", &["configmaps"], &["get", "list", "watch", "create", "update", "patch", "delete"]),
        rule("", &["services"], &["get", "list", "watch", "create", "delete"]),
        rule("", &["pods", "persistentvolumeclaims"], &["list", "watch", "patch", "delete"]),
        rule("", &["pods/eviction"], &["create"]),
        // Secrets are read by name only, never listed.
        rule("", &["secrets"], &["get", "create", "update", "patch"]),
        rule(
            "networking.k8s.io",
            &["networkpolicies"],
            &["get", "list", "watch", "create", "update", "patch", "delete"],
        ),
        rule("events.k8s.io", &["events"], &["create", "patch"]),
    ];
    let rbac = "rbac.authorization.k8s.io";
    [
        json!({
            "apiVersion": "v1",
            "kind": "Namespace",
            "metadata": {"name": namespace},
        }),
        json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": NAME, "namespace": namespace}}),
        json!({"apiVersion": format!("{rbac}/v1"), "kind": "ClusterRole", "metadata": {"name": NAME}, "rules": rules}),
        json!({
            "apiVersion": format!("{rbac}/v1"),
            "kind": "ClusterRoleBinding",
            "metadata": {"name": NAME},
            "roleRef": {"apiGroup": rbac, "kind": "ClusterRole", "name": NAME},
            "subjects": [{"kind": "ServiceAccount", "name": NAME, "namespace": namespace}],
        }),
    ]
}

fn deployment(args: &Args) -> Value {
    let labels = json!({"app.kubernetes.io/name": NAME});
    json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": NAME, "namespace": args.operator_namespace, "labels": labels},
        "spec": {
            "replicas": 1,
            "strategy": {"type": "Recreate"},
            "selector": {"matchLabels": labels},
            "template": {
                "metadata": {"labels": {"app.kubernetes.io/name": NAME, "ringwright.dev/operator": "true"}},
                "spec": {
                    "serviceAccountName": NAME,
                    "securityContext": {"runAsNonRoot": true, "runAsUser": 65532, "seccompProfile": {"type": "RuntimeDefault"}},
                    "containers": [{
                        "name": NAME,
                        "image": args.image,
                        "args": ["run", "--launcher-image", args.image],
                        "resources": {"requests": {"cpu": "50m", "memory": "64Mi"}},
                        "securityContext": {
                            "allowPrivilegeEscalation": false,
                            "readOnlyRootFilesystem": true,
                            "capabilities": {"drop": ["ALL"]},
                        },
                    }],
                },
            },
        },
    })
}
