//! The operator's only memory: one versioned document per cluster, written by compare-and-swap.

mod document;
mod edits;
mod member;
mod phases;
mod queue;
mod roster;
mod version_1;

pub use self::{
    document::{Ledger, Logins},
    member::Member,
    phases::{
        Absence, AbsencePhase, Change, DeadMember, Decommission, DecommissionPhase, Founding, FoundingPhase, Join,
        JoinPhase, Replacement, Restart, Takeover, TakeoverPhase, Upgrade, UpgradePhase,
    },
    queue::{Attempt, Queue, Work, WorkKind},
};
