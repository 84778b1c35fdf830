//! The rule that a rack's pods run in its zone.

use serde_json::Value;

use super::merged::{Merged, Place, text};
use crate::json::items;
use crate::problem::{Problems, excerpt};

/// A worker that has the deprecated label has the same zone in both.
const ZONE_LABELS: [&str; 2] = [crate::pod::ZONE_LABEL, "failure-domain.beta.kubernetes.io/zone"];
const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";

pub(super) fn check(rack: &Merged<'_>, problems: &mut Problems) {
    let Some(zone) = rack.settings.zone.as_deref() else { return };
    let message =
        || format!("this rules out `{}`, the zone of {}; remove it, or the rack's `zone`", excerpt(zone), rack.name);
    for label in ZONE_LABELS {
        if rack.pod["nodeSelector"][label].as_str().is_some_and(|selected| selected != zone) {
            rack.refuse(&Place::pod().field("nodeSelector").field(label), message(), problems);
        }
    }
    // A worker has to meet one of the terms, and all of that term's expressions.
    let terms = items(&rack.pod["affinity"]["nodeAffinity"][REQUIRED]["nodeSelectorTerms"]);
    let rules_out = |term: &Value| items(&term["matchExpressions"]).iter().any(|expression| excludes(expression, zone));
    if !terms.is_empty() && terms.iter().all(rules_out) {
        let place = Place::at("podTemplate.spec.affinity.nodeAffinity").field(REQUIRED).field("nodeSelectorTerms");
        rack.refuse(&place, message(), problems);
    }
}

fn excludes(expression: &Value, zone: &str) -> bool {
    let (key, is_listed) = (text(&expression["key"]), items(&expression["values"]).iter().any(|value| value == zone));
    match text(&expression["operator"]) {
        "In" => ZONE_LABELS.contains(&key) && !is_listed,
        // A worker without the deprecated label meets these two.
        "NotIn" => key == ZONE_LABELS[0] && is_listed,
        "DoesNotExist" => key == ZONE_LABELS[0],
        _ => false,
    }
}
