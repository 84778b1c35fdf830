//! The store's code, on files that are laid out like a node's.

mod hazards;
mod node;
mod servers;
