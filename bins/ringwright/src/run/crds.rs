//! Checks that the installed CRDs know every field of this build. The API server silently drops any other.
//!
//! It reads the API server's OpenAPI document, which any account may, and not the CRDs, which takes a ClusterRole.

use std::time::Duration;

use axum::http::Request;
use kube::{Client, Resource};
use ringwright_api::{CassandraCluster, json::items};
use serde_json::{Value, json};
use tokio::sync::watch;

const WAY_OUT: &str = "upgrade the Helm chart, or run `ringwright manifests --crds | kubectl apply -f -`";
const POLL: Duration = Duration::from_secs(1);
/// The client has no read time-out of its own.
const DEADLINE: Duration = Duration::from_secs(20);

/// Waits until the CRDs will do, and meanwhile keeps `obstacle` saying why not.
pub async fn await_current(client: &Client, obstacle: &watch::Sender<Option<String>>) {
    let wanted = json!(ringwright_api::crds());
    while let Err(problem) = check(client, &wanted).await {
        if obstacle.send_replace(Some(problem.clone())).as_ref() != Some(&problem) {
            tracing::error!("{problem}");
        }
        tokio::time::sleep(POLL).await;
    }
    obstacle.send_replace(None);
    tracing::info!("ready");
}

async fn check(client: &Client, wanted: &Value) -> Result<(), String> {
    let path = format!("/openapi/v3/apis/{}", CassandraCluster::api_version(&()));
    let request = Request::get(&path).body(Vec::new()).map_err(|error| error.to_string())?;
    let document = match tokio::time::timeout(DEADLINE, client.request::<Value>(request)).await {
        Ok(Ok(document)) => document,
        Ok(Err(kube::Error::Api(status))) if status.code == 404 => Value::Null,
        Ok(Err(kube::Error::Api(status))) if status.code == 403 => {
            tracing::warn!("going on without checking the CRDs, since this account may not get {path}");
            return Ok(());
        }
        Ok(Err(error)) => return Err(format!("cannot ask the API server for the CRDs: {:#}", anyhow::anyhow!(error))),
        Err(_) => return Err("cannot ask the API server for the CRDs: it does not answer".to_owned()),
    };
    let problems: Vec<_> = items(wanted).iter().filter_map(|crd| problem(crd, &document)).collect();
    if problems.is_empty() { Ok(()) } else { Err(format!("{}; {WAY_OUT}", problems.join("; "))) }
}

fn problem(crd: &Value, document: &Value) -> Option<String> {
    let (name, kind) = (crd["metadata"]["name"].as_str()?, &crd["spec"]["names"]["kind"]);
    let mut schemas = document["components"]["schemas"].as_object().into_iter().flat_map(|schemas| schemas.values());
    let is_it =
        |schema: &&Value| items(&schema["x-kubernetes-group-version-kind"]).iter().any(|of| of["kind"] == *kind);
    let Some(installed) = schemas.find(is_it) else { return Some(format!("the CRD {name} is not installed")) };
    let lack = first_lack(&crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"], installed, "")?;
    Some(format!("the CRD {name} is older than this operator: it lacks {}", lack.trim_start_matches('.')))
}

/// A field or a choice that only `wanted` has. More in `installed` is fine, so that the operator can be rolled back.
fn first_lack(wanted: &Value, installed: &Value, path: &str) -> Option<String> {
    if installed.is_null() {
        return (!wanted.is_null()).then(|| path.to_owned());
    }
    if let Some(choices) = installed["enum"].as_array()
        && let Some(choice) =
            items(&wanted["enum"]).iter().find(|choice| !choice.is_null() && !choices.contains(choice))
    {
        return Some(format!("the value {choice} of {path}"));
    }
    let mut fields = wanted["properties"].as_object().into_iter().flatten();
    let mut members = ["items", "additionalProperties"].into_iter().filter(|key| wanted[key].is_object());
    fields
        .find_map(|(name, field)| first_lack(field, &installed["properties"][name], &format!("{path}.{name}")))
        .or_else(|| members.find_map(|key| first_lack(&wanted[key], &installed[key], &format!("{path}[]"))))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_the_installed_schema_lacks_counts() {
        let racks = |fields: Value| json!({"properties": {"racks": {"items": {"properties": fields}}}});
        let old = racks(json!({"mode": {"enum": ["A"]}}));
        let with_field = racks(json!({"mode": {"enum": ["A"]}, "zone": {"type": "string"}}));
        let with_choice = racks(json!({"mode": {"enum": ["A", "B"]}}));
        assert_eq!(first_lack(&with_field, &old, "spec").as_deref(), Some("spec.racks[].zone"));
        assert_eq!(first_lack(&with_choice, &old, "spec").as_deref(), Some("the value \"B\" of spec.racks[].mode"));
        assert_eq!(first_lack(&old, &with_field, "spec").or(first_lack(&old, &with_choice, "spec")), None);
    }
}
