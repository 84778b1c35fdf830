//! The words that all of Ringwright's crates share: IDs, racks, replication, versions and fixed values.
//!
//! `ringwright-planner` re-exports them, so a program that uses the planner needs no dependency on this crate.

mod backend;
mod backup;
mod encryption;
mod expose;
mod ids;
mod pins;
mod replication;
mod topology;
mod version;

pub use backend::Backend;
pub use backup::{BackupId, BackupName};
pub use encryption::Encryption;
pub use expose::ExposeType;
pub use ids::{HostId, InvalidHostId, Name, RackId, Slot, Timestamp, Uid, remember};
pub use pins::Pins;
pub use replication::{Keyspaces, Replication, SYSTEM_AUTH, SYSTEM_KEYSPACES, SYSTEM_REPLICAS};
pub use topology::{RackSizes, split_racks};
pub use version::{InvalidVersion, Series, StorageMode, Version};
