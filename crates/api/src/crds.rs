//! The definitions that have to be installed.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{CustomResourceDefinition, ValidationRule};
use kube::CustomResourceExt;

use crate::{CassandraCluster, CassandraKeyspace, CassandraRole, CassandraSchedule, CassandraTask};

/// The CustomResourceDefinitions of clusters, tasks, keyspaces, roles and schedules.
pub fn crds() -> Vec<CustomResourceDefinition> {
    // The rule cannot go on the type, which is also a schedule's template, and that may be edited.
    let mut task = CassandraTask::crd();
    let schemas =
        task.spec.versions.iter_mut().filter_map(|version| version.schema.as_mut()?.open_api_v3_schema.as_mut());
    for spec in schemas.filter_map(|schema| schema.properties.as_mut()?.get_mut("spec")) {
        spec.x_kubernetes_validations.get_or_insert_default().push(ValidationRule {
            rule: "self == oldSelf".to_owned(),
            message: Some("a task cannot be edited; delete it, and create one with another name".to_owned()),
            ..ValidationRule::default()
        });
    }
    vec![CassandraCluster::crd(), task, CassandraKeyspace::crd(), CassandraRole::crd(), CassandraSchedule::crd()]
}
