//! Repair by segments, and members that stay away.

#[path = "../common/mod.rs"]
mod common;

mod absence;
mod hazards;
mod owed;
mod routine;
