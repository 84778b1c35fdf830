//! What the chart and `ringwright manifests` print.

use std::{collections::BTreeMap, process::Command};

use anyhow::Result;
use serde_json::{Value, json};

use crate::{helm, output, refusal, ringwright};

/// By `<kind>/<namespace>/<name>`.
pub fn objects(command: &mut Command) -> Result<BTreeMap<String, Value>> {
    let key = |object: &Value| {
        let parts = [&object["kind"], &object["metadata"]["namespace"], &object["metadata"]["name"]];
        parts.map(|part| part.as_str().unwrap_or_default()).join("/")
    };
    let documents: Vec<Value> = serde_saphyr::from_multiple(&output(command)?)?;
    Ok(documents.into_iter().map(|object| (key(&object), object)).collect())
}

/// Helm writes every whole number alike, while a schema's bounds are floats.
fn with_floats(value: &Value) -> Value {
    match value {
        Value::Number(number) => json!(number.as_f64()),
        Value::Array(items) => items.iter().map(with_floats).collect(),
        Value::Object(fields) => fields.iter().map(|(name, field)| (name.clone(), with_floats(field))).collect(),
        other => other.clone(),
    }
}

#[test]
fn the_chart_has_the_crds_of_this_build() -> Result<()> {
    assert!(
        output(&mut ringwright("manifests --crds"))? == include_str!("../../deploy/chart/files/crds.yaml"),
        "run `cargo run --bin ringwright manifests --crds > bins/ringwright/deploy/chart/files/crds.yaml`"
    );
    Ok(())
}

#[test]
fn the_chart_and_the_command_make_the_same_objects() -> Result<()> {
    for (flags, values) in [
        ("", "--namespace ringwright-system"),
        (
            "--no-crds --operator-namespace 123 -n true -n 123 -n true --replicas 2 --image localhost:5000/rw:1.0",
            "--namespace 123 --set crds=false,replicas=2,image.repository=localhost:5000/rw \
             --set-string image.tag=1.0,namespaces={true,123,true}",
        ),
    ] {
        let mut printed = objects(&mut ringwright(&format!("manifests {flags}")))?;
        let charted = objects(&mut helm(&format!("template ringwright CHART {values}"))?)?;
        assert_eq!(printed.remove("Namespace//ringwright-system").is_some(), flags.is_empty());
        assert_eq!(Vec::from_iter(printed.keys()), Vec::from_iter(charted.keys()));
        assert_eq!(printed.contains_key("ClusterRole//ringwright"), flags.is_empty());
        for (key, mut object) in printed {
            if object["kind"] == "CustomResourceDefinition" {
                object["metadata"]["annotations"] = json!({"helm.sh/resource-policy": "keep"});
            }
            assert!(with_floats(&object) == with_floats(&charted[&key]), "{key}:\n{object}\n{}", charted[&key]);
        }
    }
    Ok(())
}

#[test]
fn values_stay_text() -> Result<()> {
    let odd = "a: \"b\" #c\n- $(POD_NAME) {{ .Release }} 'd'";
    let values = json!({
        "controllerName": odd, "log": {"level": odd}, "podAnnotations": {"note": odd, "scrape": "true"},
        "priorityClassName": "1", "image": {"pullSecrets": ["no"]}, "tolerations": [{"key": odd}],
    });
    let mut template = helm("template shop CHART --namespace ops --set-json")?;
    let all = objects(template.arg(values.to_string()))?;
    let pod = &all["Deployment/ops/shop-ringwright"]["spec"]["template"];
    let (spec, container, escaped) = (&pod["spec"], &pod["spec"]["containers"][0], odd.replace('$', "$$"));
    assert_eq!(pod["metadata"]["annotations"], values["podAnnotations"]);
    assert_eq!((&spec["priorityClassName"], &spec["tolerations"]), (&json!("1"), &values["tolerations"]));
    assert_eq!(spec["imagePullSecrets"], json!([{"name": "no"}]));
    assert_eq!(container["args"][5], format!("--controller-name={escaped}"));
    assert_eq!(container["env"][1], json!({"name": "RUST_LOG", "value": escaped}));
    Ok(())
}

#[test]
fn mistakes_are_refused_by_name() -> Result<()> {
    for (setting, name) in [("replica=2", "replica"), ("log.format=xml", "format"), ("namespaces={A}", "namespaces")] {
        let said = refusal(&mut helm(&format!("template ringwright CHART --set {setting}"))?);
        assert!(said.contains(name), "{said}");
    }
    for (args, name) in [
        ("manifests --image $(HOME)", "--image"),
        ("manifests --namespace a,b", "--namespace"),
        ("run --listen 8080", "--listen"),
        ("run --lease one", "--identity"),
    ] {
        let said = refusal(&mut ringwright(args));
        assert!(said.contains(name), "{said}");
    }
    let said = refusal(ringwright("run").env("RUST_LOG", "kube=loud"));
    assert!(said.contains("RUST_LOG is `kube=loud`"), "{said}");
    Ok(())
}

#[test]
fn the_cloud_example_pulls_from_one_registry_and_is_monitored() -> Result<()> {
    let values = "../../docs/examples/cloud-values.yaml";
    output(&mut helm(&format!("lint --strict CHART --values {values}"))?)?;
    let all = objects(&mut helm(&format!("template ringwright CHART --namespace ops --values {values}"))?)?;
    let pod = &all["Deployment/ops/ringwright"]["spec"]["template"];
    let rules: Value = serde_saphyr::from_str(include_str!("../../deploy/chart/files/alerts.yaml"))?;
    assert_eq!(all["PrometheusRule/ops/ringwright"]["spec"], rules);
    let monitor = &all["PodMonitor/ops/ringwright"]["spec"];
    assert_eq!(monitor["selector"], all["Deployment/ops/ringwright"]["spec"]["selector"]);
    assert_eq!(monitor["podMetricsEndpoints"][0]["port"], pod["spec"]["containers"][0]["ports"][0]["name"]);

    let cluster = json!(ringwright_api::load_file("../../docs/examples/cloud.yaml")?.first());
    assert_eq!(cluster["spec"]["image"]["pullSecrets"][0], pod["spec"]["imagePullSecrets"][0]["name"]);
    let plan = output(&mut ringwright("plan --to ../../docs/examples/cloud.yaml"))?;
    assert_eq!(plan.matches("  found  ").count(), 6, "{plan}");
    Ok(())
}

#[test]
fn the_manual_has_every_value() -> Result<()> {
    let values: BTreeMap<String, Value> = serde_saphyr::from_str(include_str!("../../deploy/chart/values.yaml"))?;
    for name in values.keys() {
        assert!(include_str!("../../../../docs/install.md").contains(&format!("`{name}")), "{name}");
    }

    Ok(())
}
