#![doc = include_str!("../README.md")]

mod ask;
mod backends;
mod cache;
mod calls;
mod controller;
mod engine;
mod errand;
mod error;
mod execute;
mod fragments;
mod inspect;
pub mod leader;
mod metrics;
mod objects;
mod observe;
mod overview;
mod pace;
mod reconcile;
mod render;
mod secrets;
mod status;
mod store;
mod subject;
mod support;
mod tasks;

pub use engine::{Engine, Reconciled};
pub use error::Error;
pub use fragments::fragments;
pub use inspect::inspect;
pub use k8s_openapi;
pub use kube;
pub use overview::overview;
pub use prometheus_client;
pub use ringwright_api as api;
pub use ringwright_node as node;
pub use ringwright_planner as planner;
