//! How the operator can see less than there is.

use std::sync::Arc;

use ringwright_planner::{
    Observation, Slot,
    observation::{Mode, Ring},
};

use crate::kube::Kube;

/// A way in which the operator sees less than there is, for some more passes.
#[derive(Clone, Debug)]
pub(crate) struct Blindness {
    pub passes: u32,
    pub kind: Blind,
}

#[derive(Clone, Debug)]
pub(crate) enum Blind {
    /// The set bits choose the kinds that are old.
    Stale(Kube, u8),
    Pod(Slot),
    Claim(Slot),
    Answer(Slot, u8),
}

impl Blindness {
    pub fn distort_objects(&self, view: &mut Kube) {
        match &self.kind {
            Blind::Stale(old, kinds) => {
                let old = old.clone();
                let is_old = |bit: u8| kinds & (1 << bit) != 0;
                macro_rules! take {
                    ($($bit:literal $kind:ident)*) => { $(if is_old($bit) { view.$kind = old.$kind; })* };
                }
                take!(0 goal 1 ledger 2 roster 3 racks 4 pods 5 claims 6 budget);
            }
            Blind::Pod(slot) => drop(Arc::make_mut(&mut view.pods).remove(slot)),
            Blind::Claim(slot) => drop(Arc::make_mut(&mut view.claims).remove(slot)),
            Blind::Answer(..) => {}
        }
    }

    pub fn distort_answers(&self, seen: &mut Observation) {
        let Blind::Answer(slot, how) = &self.kind else { return };
        let Some(pod) = seen.pods.get_mut(slot) else { return };
        match (how, &mut pod.node) {
            (0, _) => (pod.launcher, pod.node, pod.ring) = (None, None, None),
            (1, _) => (pod.node, pod.ring) = (None, None),
            (2, Some(_)) => pod.ring = pod.ring.as_ref().map(|_| Arc::new(Ring::default())),
            (3, Some(node)) => node.mode = Mode::Unknown,
            (4, Some(node)) => node.load = None,
            _ => seen.keyspaces = None,
        }
    }
}
