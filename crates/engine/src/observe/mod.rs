//! The first part of a pass: the goal, Kubernetes' objects and the nodes' answers become what the planner reads.

mod containers;
pub(crate) mod events;
pub(crate) mod forward;
pub(crate) mod fragments;
mod goal;
pub(crate) mod inspect;
mod metadata;
pub(crate) mod mounts;
pub(crate) mod nodes;
pub(crate) mod objects;
mod outside;
pub(crate) mod overview;
mod roles;
pub(crate) mod snapshots;
pub(crate) mod trial;
