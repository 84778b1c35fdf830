//! The resources for what is inside a cluster: keyspaces and roles.

mod keyspace;
mod role;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, ObjectMeta};
use ringwright_planner::declared::{Declaration, is_reserved_keyspace};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub(crate) use self::{keyspace::KEYSPACE_SCHEMA, role::ROLE_SCHEMA};
pub use self::{
    keyspace::{CassandraKeyspace, CassandraKeyspaceSpec},
    role::{CassandraRole, CassandraRoleSpec, Grant},
};
use crate::{
    Problem,
    goal::source_of,
    names::is_object_name,
    problem::{Path, Problems},
    validate::check_identifier,
};

/// Whether Cassandra has what is declared.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct DeclaredStatus {
    /// The generation of the spec that this status is about.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// Ready.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
}

fn declaration(metadata: &ObjectMeta, name: &str, problems: &[Problem]) -> Declaration {
    let mut declaration = Declaration::new(name);
    (declaration.resource, declaration.source) =
        (metadata.name.as_deref().unwrap_or_default().into(), source_of(metadata));
    let problems: Vec<_> = problems.iter().map(ToString::to_string).collect();
    declaration.problem = (!problems.is_empty()).then(|| problems.join("\n"));
    declaration
}

fn check_names(metadata: &ObjectMeta, cluster: &str, problems: &mut Problems) {
    for (field, name) in [("metadata.name", metadata.name.as_deref().unwrap_or_default()), ("spec.cluster", cluster)] {
        if name.len() > 63 || !is_object_name(name) {
            problems.add(Path::default().at(field), "use at most 63 lower-case letters, digits, dashes and dots");
        }
    }
}

fn check_keyspace(name: &str, path: Path, problems: &mut Problems) {
    if is_reserved_keyspace(name) {
        problems.add(path.clone(), "this keyspace is Cassandra's own; name one of yours");
    }
    check_identifier(name, path, problems);
}
