//! One reader for each operator.

mod cass_operator;
mod casskop;
mod instaclustr;

use crate::{
    draft::{Draft, Operator},
    field::Field,
    input::Document,
    note::{
        Log,
        NoteKind::{Check, Dropped},
        quoted,
    },
};

pub(crate) const KINDS: &str =
    "a CassandraDatacenter of cass-operator, a CassandraCluster of CassKop or a CassandraDataCenter of Instaclustr";

/// Each operator's group, version and kind.
const RESOURCES: [(Operator, &str, &str, &str); 3] = [
    (Operator::DataStax, "cassandra.datastax.com", "v1beta1", "CassandraDatacenter"),
    (Operator::CassKop, "db.orange.com", "v2", "CassandraCluster"),
    (Operator::Instaclustr, "cassandraoperator.instaclustr.com", "v1alpha1", "CassandraDataCenter"),
];

/// `version` overrides the manifest's. `None` comes with a note or a refusal.
pub(crate) fn read(document: Document, version: Option<&str>, log: &Log) -> Option<Draft> {
    let operator = identify(&document, log)?;
    let mut resource = Field::root(document.value, log);
    resource.take("apiVersion").any();
    resource.take("kind").any();
    match operator {
        Operator::DataStax => cass_operator::read(resource, version),
        Operator::CassKop => casskop::read(resource, version),
        Operator::Instaclustr => instaclustr::read(resource, version),
    }
}

fn identify(document: &Document, log: &Log) -> Option<Operator> {
    let (Some(api_version), Some(kind)) = (document.value["apiVersion"].as_str(), document.value["kind"].as_str())
    else {
        log.refuse("", "this is not a Kubernetes resource: it needs an `apiVersion` and a `kind`");
        return None;
    };
    let (group, version) = api_version.split_once('/').unwrap_or((api_version, ""));
    match RESOURCES.iter().find(|known| known.1 == group && known.3.eq_ignore_ascii_case(kind)) {
        Some(&(operator, _, known, name)) if (known, name) == (version, kind) => return Some(operator),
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
