//! Repair by segments, and members that stay away.

mod absence;
mod hazards;
mod owed;
mod routine;
