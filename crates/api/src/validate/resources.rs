//! The rules for the merged pod's processor and memory.

use serde::Deserialize;
use serde_json::Value;

use super::{
    LEAST_HEAP,
    merged::{Container, Merged, Place},
};
use crate::{
    Quantity,
    problem::{Path, Problems, excerpt},
};

const GIB: u64 = 1 << 30;
/// Less than any JVM with Cassandra needs beside its heap, so that only what cannot run is refused.
const LEAST_OFF_HEAP: u64 = 128 << 20;

fn quantity(amount: &Value) -> Option<Quantity> {
    Quantity::deserialize(amount).ok()
}

/// The field that sets an amount of a container, or of the whole pod.
fn origin(rack: &Merged<'_>, container: Option<&Container<'_>>, kind: &str, name: &str) -> Path {
    let amount = |holder: Place| holder.field("resources").field(kind).field(name);
    let in_template = amount(container.map_or_else(Place::pod, Container::place));
    rack.written(&in_template).unwrap_or_else(|| match container {
        Some(main) if main.is_main() => rack.origin(&amount(Place::default())),
        Some(icarus) if icarus.is_sidecar() => {
            Path::default().at("spec.management.sidecar.resources").field(kind).field(name)
        }
        _ => rack.origin(&in_template),
    })
}

pub(super) fn check(rack: &Merged<'_>, problems: &mut Problems) {
    check_amounts(rack, None, problems);
    for container in rack.containers() {
        check_amounts(rack, Some(&container), problems);
        if container.is_main() {
            check_heap(rack, &container, problems);
        }
    }
}

fn check_amounts(rack: &Merged<'_>, container: Option<&Container<'_>>, problems: &mut Problems) {
    let resources = &container.map_or(&rack.pod, |container| container.merged)["resources"];
    for kind in ["requests", "limits"] {
        for (name, amount) in resources[kind].as_object().into_iter().flatten() {
            if problems.is_full() {
                return;
            }
            let (amount, limit) = (quantity(amount), quantity(&resources["limits"][name]));
            let shown =
                |amount: &Option<Quantity>| excerpt(&amount.as_ref().map(ToString::to_string).unwrap_or_default());
            let message = match [&amount, &limit].map(|amount| amount.as_ref().and_then(Quantity::thousandths)) {
                // Kubernetes also knows these two units, which are too small to matter.
                [None, _] if !shown(&amount).ends_with(['n', 'u']) => {
                    format!("`{}` is not a quantity; write a number and a unit such as Mi, Gi or m", shown(&amount))
                }
                [Some(asked), Some(most)] if asked > most => format!(
                    "{} is above the limit of {} at {}; lower the request, or raise the limit",
                    shown(&amount),
                    shown(&limit),
                    origin(rack, container, "limits", name)
                ),
                _ => continue,
            };
            problems.add(origin(rack, container, kind, name), message);
        }
    }
}

fn check_heap(rack: &Merged<'_>, main: &Container<'_>, problems: &mut Problems) {
    let memory = |holder: &Value| quantity(&holder["resources"]["limits"]["memory"])?.value();
    let limits = [(memory(main.merged), Some(main)), (memory(&rack.pod), None)];
    let limits = limits.into_iter().filter_map(|(limit, holder)| Some((limit?, holder)));
    let Some((limit, holder)) = limits.min_by_key(|(limit, _)| *limit) else { return };
    let limit_field = || origin(rack, holder, "limits", "memory");
    let stated = rack.settings.config.jvm.as_ref().and_then(|jvm| jvm.heap.as_ref()?.value());
    // The launcher knows only the limit in `resources`, and not that of a template.
    let heap = stated.or(memory(main.own).map(|limit| (limit / 2).min(31 * GIB))).unwrap_or(GIB);
    let needed = heap.saturating_add(LEAST_OFF_HEAP.max(heap / 10));
    let (heap_mib, needed_mib, name) = (heap >> 20, needed.div_ceil(1 << 20), &rack.name);
    if heap < LEAST_HEAP {
        let message = format!("this is too little for Cassandra in {name}; write a limit such as 2Gi");
        rack.refuse(&Place::at("resources.limits.memory"), message, problems);
    } else if needed > limit && stated.is_some() {
        let message = format!(
            "in {name} this heap needs a memory limit of at least {needed_mib}Mi, but {} is {}Mi; lower the heap to \
             about half the limit",
            limit_field(),
            limit >> 20
        );
        rack.refuse(&Place::at("config.jvm.heap"), message, problems);
    } else if needed > limit {
        let message = format!(
            "in {name} the heap of {heap_mib}Mi does not fit, since its default follows only `resources`; move this \
             limit there, or set config.jvm.heap"
        );
        problems.add(limit_field(), message);
    }
}
