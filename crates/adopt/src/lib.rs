#![doc = include_str!("../README.md")]

mod error;
mod objects;
mod pods;
mod proposal;
mod record;
mod source;
mod survey;

pub use error::Error;
pub use objects::{Kind, Namespace};
pub use pods::{Node, Pods, ThroughApi};
pub use proposal::{Options, Proposal};
pub use record::{Edit, Record, Set};
pub use source::Source;
pub use survey::Survey;
