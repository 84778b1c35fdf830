//! What can go wrong, and when.

use std::fmt;

/// Something that goes wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Fault {
    /// The operator dies after storing the ledger, before the step's action.
    CrashMidStep,
    /// The operator dies after the step, and forgets its calls.
    Crash,
    /// A node acts on a call, but its answer is lost.
    LostReply,
    /// The operator freezes before the step's action, another takes over, and the first then sends it.
    LateStep,
    /// For a while, some kinds of object are read as they were earlier.
    StaleView,
    /// For a while, a pod, a claim or part of a node's answer is missing.
    PartialView,
    /// For a while, gossip takes long to arrive.
    SlowGossip,
    /// A pod is deleted, and comes back at a new address.
    Eviction,
    /// A container is killed, and comes back at the same address.
    ContainerCrash,
    /// Two pods are deleted, and come back at each other's address.
    AddressSwap,
    /// The streaming of a join or a departure fails.
    BrokenStream,
    /// A rack's workers are away for a while, or a node that someone else runs.
    ZoneOutage,
    /// A volume comes back empty.
    DiskLoss,
    /// A member's worker is gone for good, and the user asks for that member to be replaced or removed. Or a node that
    /// someone else runs is gone for good.
    WorkerLoss,
    /// A worker is drained, which evicts a pod if the disruption budget allows.
    Drain,
    /// The user changes a size or the pods' configuration.
    SpecEdit,
}

impl Fault {
    /// Every fault.
    pub const ALL: &[Self] = &[
        Self::CrashMidStep,
        Self::Crash,
        Self::LostReply,
        Self::LateStep,
        Self::StaleView,
        Self::PartialView,
        Self::SlowGossip,
        Self::Eviction,
        Self::ContainerCrash,
        Self::AddressSwap,
        Self::BrokenStream,
        Self::ZoneOutage,
        Self::DiskLoss,
        Self::WorkerLoss,
        Self::Drain,
        Self::SpecEdit,
    ];

    /// This fault at the operator's pass number `pass`, counted from 0.
    pub fn at(self, pass: usize) -> Injection {
        Injection { pass, fault: self, seed: 0 }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}"))
    }
}

/// A fault, and when it strikes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Injection {
    /// The operator's pass during or after which it strikes, counted from 0.
    pub pass: usize,
    /// The fault.
    pub fault: Fault,
    /// Chooses its victim and its length.
    pub seed: u64,
}

impl Injection {
    /// The same fault with another victim and length.
    #[must_use]
    pub fn with_seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }
}
