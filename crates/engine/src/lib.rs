#![doc = include_str!("../README.md")]

mod backends;
mod calls;
mod cluster;
mod context;
mod controller;
mod engine;
mod error;
mod kept_roles;
mod layout;
pub mod leader;
mod ledger;
mod memory;
mod objects;
mod observe;
mod pace;
mod pass;
mod perform;
mod reconcile;
mod render;
mod secrets;
mod status;

pub use engine::{Engine, Reconciled};
pub use error::Error;
pub use k8s_openapi;
pub use kube;
pub use observe::{forward::Forward, fragments::fragments, inspect::inspect, overview::overview, snapshots::snapshots};
pub use prometheus_client;
pub use ringwright_api as api;
pub use ringwright_node as node;
pub use ringwright_planner as planner;
