//! Every decision that the Ringwright operator makes, as pure functions.
//!
//! [`decide`] takes what the user wants (a [`Goal`]), what has been recorded (the [`Ledger`]) and what was just seen
//! (an [`Observation`]), and returns one step with its reason. There is no I/O, clock or randomness here, so the
//! operator, `ringwright plan` and the simulator all run this same code.
//!
//! A [`Step`] names its [`Action`](step::Action), and [`topology`] tells which pod joins or leaves next.
//!
//! ```
//! use ringwright_planner::{DatacenterGoal, Goal, Next, Observation, decide};
//!
//! let goal = Goal::new().with_datacenter("dc1", DatacenterGoal::spread(3, ["a", "b", "c"]));
//! let decision = decide(&goal, None, &Observation::default());
//! assert!(matches!(decision.next, Next::Act(_)));
//! ```

pub mod backup;
mod balance;
mod block;
mod capacity;
pub mod declared;
mod encryption;
mod facts;
mod goal;
pub mod ledger;
pub mod look;
pub mod observation;
pub mod operation;
pub mod overview;
mod pairs;
pub mod precondition;
mod proposal;
pub mod repair;
mod replication;
mod schedule;
mod source;
mod status;
pub mod step;
pub mod task;
pub mod topology;
mod workflows;

pub use block::{Block, BlockReason};
pub use capacity::DiskUse;
pub use goal::{Adoption, DatacenterGoal, EncryptionChoice, Goal, RackGoal, Rollout};
#[doc(inline)]
pub use ledger::Ledger;
pub use observation::Observation;
#[doc(inline)]
pub use operation::Milestone;
pub use replication::needs_every_member;
pub use ringwright_pod as pod;
pub use ringwright_vocabulary::{
    Backend, BackupId, BackupName, Encryption, ExposeType, HostId, InvalidHostId, Keyspaces, Name, Pins, RackId,
    RackSizes, Replication, SYSTEM_AUTH, SYSTEM_KEYSPACES, SYSTEM_REPLICAS, Series, Slot, StorageMode, Timestamp, Uid,
    Version, split_racks,
};
pub use schedule::decide;
pub use source::Source;
pub use status::{
    BackupReport, BackupState, Deadline, DeclaredReport, Degraded, Exposure, MemberReport, MemberState, RepairReport,
    RepairState, Report, Window, backup_report, declared_report, exposures, repair_report, report,
};
#[doc(inline)]
pub use step::{Decision, Next, Step};
