//! Backups and restores: what the user asks for, and the ledger's record of them.

mod examine;
mod fit;
mod policy;
mod record;

pub use self::{
    examine::{Found, examine},
    policy::{BackupPolicy, RestoreRequest},
    record::{Backup, BackupPhase, Backups, CallReport, Failed, Made, Restore, RestorePhase},
};
