//! What people want to know of a ring, beyond what the operator needs. Nothing is decided from this, and the
//! operator's passes never read it.

mod answers;
mod nodes;
mod streams;

pub use self::{
    answers::{Holding, Overview, Transfer},
    nodes::{NodeLine, nodes},
    streams::{Progress, progress},
};
