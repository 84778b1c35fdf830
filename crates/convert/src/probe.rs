//! Asks our own validation what it accepts, so that its rules are not kept in two places.

use ringwright_api::{CassandraCluster, CassandraClusterSpec, merge};
use serde_json::{Value, json};

/// What is wrong with the smallest cluster once `spec` is laid over it.
fn objection(spec: &Value) -> Option<String> {
    let mut whole = json!({"version": "5.0.0", "storage": {"size": "1Gi"}, "datacenters": [{"name": "dc", "size": 1}]});
    merge(&mut whole, spec);
    let spec = match serde_json::from_value(whole) {
        Ok(spec) => spec,
        Err(error) => return Some(error.to_string()),
    };
    let problem = CassandraCluster::new("probe", spec).validate().into_iter().next()?;
    Some(problem.message().to_owned())
}

pub(crate) fn accepts_version(version: &str) -> bool {
    objection(&json!({"version": version})).is_none()
}

pub(crate) fn accepts_volume_size(size: &str) -> bool {
    objection(&json!({"storage": {"size": size}})).is_none()
}

pub(crate) fn accepts_backup(backup: Value) -> bool {
    objection(&json!({"backup": backup})).is_none()
}

pub(crate) fn accepts_variable(name: &str) -> bool {
    let container = json!({"name": "cassandra", "env": [{"name": name}]});
    objection(&json!({"podTemplate": {"spec": {"containers": [container]}}})).is_none()
}

/// Whether this entry of `client_encryption_options` stays the user's when `tls.client` is on.
pub(crate) fn accepts_beside_client_tls(key: &str) -> bool {
    let yaml = json!({"client_encryption_options": {key: true}});
    objection(&json!({"tls": {"client": true}, "config": {"cassandraYaml": yaml}})).is_none()
}

/// Whether these encryption options bring certificates or switches of their own, so that `spec.tls` keeps out.
pub(crate) fn is_own_tls(section: &str, options: &Value) -> bool {
    let spec = json!({"version": "5.0.0", "datacenters": [], "config": {"cassandraYaml": {section: options}}});
    serde_json::from_value(spec)
        .is_ok_and(|spec: CassandraClusterSpec| !spec.encrypts_internode() || !spec.offers_client_tls())
}

/// Why a cluster of this version cannot have this `config`.
pub(crate) fn config_objection(version: &str, config: Value) -> Option<String> {
    objection(&json!({"version": version, "config": config}))
}
