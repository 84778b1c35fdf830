//! Every decision that the Ringwright operator makes, as pure functions.
//!
//! [`decide`] takes what the user wants (a [`Goal`]), what has been recorded (the [`Ledger`]) and what was just seen
//! (an [`Observation`]), and returns one step with its reason. There is no I/O, clock or randomness here, so the
//! operator, `ringwright plan` and the simulator all run this same code.
//!
//! What this documentation shows is stable. Hidden items are shared between Ringwright's own crates, and may change in
//! any release.
//!
//! ```
//! use ringwright_planner::{DatacenterGoal, Goal, Next, Observation, decide};
//!
//! let goal = Goal::new().with_datacenter("dc1", DatacenterGoal::spread(3, ["a", "b", "c"]));
//! let decision = decide(&goal, None, &Observation::default());
//! assert!(matches!(decision.next, Next::Act(_)));
//! ```

mod block;
mod capacity;
mod decide;
mod degraded;
mod encryption;
mod exposure;
mod goal;
mod ids;
#[doc(hidden)]
pub mod launch;
#[doc(hidden)]
pub mod ledger;
pub mod observation;
pub mod operation;
pub mod overview;
mod replication;
mod report;
mod sequel;
#[doc(hidden)]
pub mod step;
pub mod task;
mod topology;

pub use block::{Block, BlockReason};
pub use decide::decide;
#[doc(hidden)]
pub use degraded::Degraded;
pub use encryption::{Encryption, EncryptionChoice};
#[doc(hidden)]
pub use exposure::{Exposure, exposures};
pub use goal::{DatacenterGoal, Goal, Pins, RackGoal, Rollout, Source};
pub use ids::{HostId, InvalidHostId, Name, RackId, Slot, Timestamp, Uid};
#[doc(inline)]
pub use ledger::Ledger;
pub use observation::Observation;
pub use replication::{Keyspaces, Replication, SYSTEM_AUTH};
#[doc(hidden)]
pub use report::{MemberReport, MemberState, Report, report};
#[doc(inline)]
pub use step::{Decision, Milestone, Next, Step};
pub use topology::split_racks;
