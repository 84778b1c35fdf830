//! One reader for each operator.

mod cass_operator;
mod casskop;
mod instaclustr;
mod k8ssandra;

use crate::{
    backups::Schedule,
    draft::{Draft, Operator},
    field::Field,
    input::Document,
    note::{
        Log,
        NoteKind::{Check, Dropped},
        quoted,
    },
};

pub(crate) const KINDS: &str = "a CassandraDatacenter of cass-operator, a K8ssandraCluster, a CassandraCluster of CassKop or a \
                                CassandraDataCenter of Instaclustr";

#[derive(Clone, Copy)]
enum Kind {
    Of(Operator),
    K8ssandra,
    MedusaSchedule,
    CassKopBackup,
}

/// Each one's group, version and kind.
const RESOURCES: [(Kind, &str, &str, &str); 6] = [
    (Kind::Of(Operator::DataStax), "cassandra.datastax.com", "v1beta1", "CassandraDatacenter"),
    (Kind::Of(Operator::CassKop), "db.orange.com", "v2", "CassandraCluster"),
    (Kind::Of(Operator::Instaclustr), "cassandraoperator.instaclustr.com", "v1alpha1", "CassandraDataCenter"),
    (Kind::K8ssandra, "k8ssandra.io", "v1alpha1", "K8ssandraCluster"),
    (Kind::MedusaSchedule, "medusa.k8ssandra.io", "v1alpha1", "MedusaBackupSchedule"),
    (Kind::CassKopBackup, "db.orange.com", "v2", "CassandraBackup"),
];

/// `version` overrides the manifest's. An answer with nothing in it comes with a note or a refusal.
pub(crate) fn read(document: Document, version: Option<&str>, log: &Log) -> (Vec<Draft>, Option<Schedule>) {
    let Some(kind) = identify(&document, log) else { return (Vec::new(), None) };
    let mut resource = Field::root(document.value, log);
    resource.take("apiVersion").any();
    resource.take("kind").any();
    let draft = match kind {
        Kind::Of(Operator::DataStax) => cass_operator::read(resource, version),
        Kind::Of(Operator::CassKop) => casskop::read(resource, version),
        Kind::Of(Operator::Instaclustr) => instaclustr::read(resource, version),
        Kind::K8ssandra => return (k8ssandra::read(resource, version), None),
        Kind::MedusaSchedule | Kind::CassKopBackup => {
            let spec = resource.take("spec");
            resource.any();
            return (
                Vec::new(),
                if matches!(kind, Kind::MedusaSchedule) {
                    Schedule::of_medusa(spec)
                } else {
                    Schedule::of_casskop(spec)
                },
            );
        }
    };
    (Vec::from_iter(draft), None)
}

fn identify(document: &Document, log: &Log) -> Option<Kind> {
    let (Some(api_version), Some(kind)) = (document.value["apiVersion"].as_str(), document.value["kind"].as_str())
    else {
        log.refuse("", "this is not a Kubernetes resource: it needs an `apiVersion` and a `kind`");
        return None;
    };
    let (group, version) = api_version.split_once('/').unwrap_or((api_version, ""));
    match RESOURCES.iter().find(|known| known.1 == group && known.3.eq_ignore_ascii_case(kind)) {
        Some(&(found, _, known, name)) if (known, name) == (version, kind) => return Some(found),
        Some((_, _, known, name)) => {
            log.refuse(
                "",
                &format!(
                    "{} of {} cannot be converted; only {name} of {group}/{known} can",
                    quoted(kind),
                    quoted(api_version)
                ),
            );
        }
        None if group == "ringwright.dev" => log.note(Dropped, "", "this is a resource of Ringwright's already"),
        None => log.note(
            Check,
            "",
            &format!("this {} is not converted; apply it yourself if it is still needed", quoted(kind)),
        ),
    }
    None
}
