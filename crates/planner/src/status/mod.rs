//! How a cluster is doing, for people. Nothing is decided from this.

mod degraded;
mod exposure;
mod members;
mod report;

pub use self::{
    degraded::Degraded,
    exposure::{Exposure, exposures},
    members::{MemberReport, MemberState},
    report::{Report, report},
};
