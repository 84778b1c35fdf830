//! How a cluster is doing, for people. Nothing is decided from this.

mod backup;
mod declared;
mod degraded;
mod exposure;
mod members;
mod repair;
mod report;

pub use self::{
    backup::{BackupReport, BackupState, Window, backup_report},
    declared::{DeclaredReport, declared_report},
    degraded::Degraded,
    exposure::{Exposure, exposures},
    members::{MemberReport, MemberState},
    repair::{Deadline, RepairReport, RepairState, repair_report},
    report::{Report, report},
};
