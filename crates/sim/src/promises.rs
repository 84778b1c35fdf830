//! The promises that a run can break.

use std::fmt;

/// A promise that a run can break.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Invariant {
    /// No range loses a replica without hand-over.
    HandOver,
    /// No second replica of a range goes down by our choice.
    OneReplicaDown,
    /// One topology change at a time.
    OneChange,
    /// There is one ring.
    OneRing,
    /// No member starts at an address that the ring has for another.
    OwnAddress,
    /// No live member's claim is deleted.
    ClaimsKept,
    /// No range returns to a node that still has its old copy, which would bring deleted rows back.
    NoResurrection,
    /// No range is recorded as repaired later than it was, or while a new replica lacks it.
    HonestFreshness,
    /// No node takes part in two segments of repair at once.
    SegmentsApart,
    /// A backup that is said to exist does, and has the files of every node that owned tokens as it began.
    WholeBackups,
    /// A restore truncates nothing before its download is whole, and loads all of it while no tombstone is purged.
    CarefulRestores,
    /// Once logins work in a datacenter, they keep working.
    LoginsWork,
    /// No node is asked for work that its backend cannot do.
    SupportedWork,
    /// A rollout restarts no more members than its canary count.
    Canaries,
    /// The members, replicas and roles of a datacenter that someone else runs are left as they are.
    ForeignRingKept,
    /// A Blocked cluster whose members are all up lets a worker be drained.
    Drainable,
    /// It ends Blocked only if no safe step is left.
    NoSafeStepLeft,
    /// Once faults stop, the cluster matches the spec or is Blocked for a true reason.
    Converges,
    /// One of your own, by its name.
    Custom(String),
}

impl fmt::Display for Invariant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::HandOver => "no range loses a replica without hand-over",
            Self::OneReplicaDown => "no second replica goes down by our choice",
            Self::OneChange => "one topology change at a time",
            Self::OneRing => "one ring",
            Self::OwnAddress => "no member starts at the address of another",
            Self::ClaimsKept => "no live member's claim is deleted",
            Self::NoResurrection => "no range returns to a node before its cleanup",
            Self::HonestFreshness => "no range is reported fresher than it is",
            Self::SegmentsApart => "no node is in two segments",
            Self::WholeBackups => "a backup is whole",
            Self::CarefulRestores => "a restore loses and revives nothing",
            Self::LoginsWork => "logins keep working",
            Self::SupportedWork => "no node is asked for what its backend cannot do",
            Self::Canaries => "a rollout stops at its canary count",
            Self::ForeignRingKept => "someone else's datacenter is left as it is",
            Self::Drainable => "a block does not keep workers from being drained",
            Self::NoSafeStepLeft => "it is Blocked only with no safe step left",
            Self::Converges => "it settles, or is Blocked for a true reason",
            Self::Custom(name) => name,
        })
    }
}

pub(crate) type Verdict = Result<(), (Invariant, String)>;

pub(crate) fn ensure(holds: bool, invariant: Invariant, otherwise: impl FnOnce() -> String) -> Verdict {
    if holds { Ok(()) } else { Err((invariant, otherwise())) }
}
