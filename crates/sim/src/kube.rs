//! The API server's objects. Each has a version, so that a write from an old view fails as it really would.

use std::{collections::BTreeMap, sync::Arc};

use ringwright_planner::{
    Goal, Ledger, RackId, Slot,
    observation::{ClaimView, PodView, RackView, TrialView},
};
use ringwright_pod::Roster;

#[derive(Clone, Debug)]
pub struct Versioned<T> {
    pub value: T,
    pub version: u64,
}

/// Each kind is shared until it is written, so that old views cost little to keep.
#[derive(Clone, Debug)]
pub struct Kube {
    pub goal: Arc<Goal>,
    pub ledger: Option<Versioned<Arc<Ledger>>>,
    pub roster: Option<Versioned<Arc<Roster>>>,
    /// The disruption budget's `minAvailable`.
    pub budget: Option<Versioned<u32>>,
    pub racks: Arc<BTreeMap<RackId, Versioned<RackView>>>,
    /// Only the part of each view that Kubernetes knows.
    pub pods: Arc<BTreeMap<Slot, Versioned<PodView>>>,
    pub claims: Arc<BTreeMap<Slot, Arc<[ClaimView]>>>,
    pub trial: Option<TrialView>,
    pub clock: u64,
}

pub fn version<T>(object: Option<&Versioned<T>>) -> Option<u64> {
    object.map(|object| object.version)
}

impl Kube {
    pub fn new(goal: Goal) -> Self {
        Self {
            goal: Arc::new(goal),
            ledger: None,
            roster: None,
            budget: None,
            racks: Arc::default(),
            pods: Arc::default(),
            claims: Arc::default(),
            trial: None,
            clock: 0,
        }
    }

    pub fn stamp<T>(&mut self, value: T) -> Versioned<T> {
        self.clock += 1;
        Versioned { value, version: self.clock }
    }

    pub fn put_rack(&mut self, rack: &RackId, view: RackView) {
        let stamped = self.stamp(view);
        Arc::make_mut(&mut self.racks).insert(rack.clone(), stamped);
    }

    pub fn put_pod(&mut self, slot: &Slot, view: PodView) {
        let stamped = self.stamp(view);
        Arc::make_mut(&mut self.pods).insert(slot.clone(), stamped);
    }

    pub fn edit_rack(&mut self, rack: &RackId, edit: impl FnOnce(&mut RackView)) {
        if let Some(mut view) = self.racks.get(rack).map(|rack| rack.value.clone()) {
            edit(&mut view);
            self.put_rack(rack, view);
        }
    }

    pub fn edit_pod(&mut self, slot: &Slot, edit: impl FnOnce(&mut PodView)) {
        if let Some(mut view) = self.pods.get(slot).map(|pod| pod.value.clone()) {
            edit(&mut view);
            self.put_pod(slot, view);
        }
    }

    pub fn wants_pod(&self, slot: &Slot) -> bool {
        self.racks.get(&slot.rack).is_some_and(|rack| slot.ordinal < rack.value.replicas)
    }
}
