//! The commit log: how a node ships it, which times it covers, and how it is brought back.
//!
//! Only the mutations of users' tables are shipped, in pieces. Each is named by the positions that it lies between,
//! so a listing shows a gap, and a piece that is stored twice or late does no harm.

mod mutation;
mod piece;
mod read;
mod replay;
mod segment;
mod ship;
mod system;
mod window;

pub use self::{read::NodeLog, replay::Replay, window::Window};
