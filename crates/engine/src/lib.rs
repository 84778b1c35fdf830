//! The Ringwright operator's loop: observe, ask the planner, carry out one step, publish the status.
//!
//! The engine holds no policy, and nothing that correctness needs lives in its memory. It installs no global state:
//! the program chooses the TLS provider, the `k8s-openapi` version and the `tracing` subscriber.
//!
//! ```no_run
//! # async fn example(client: ringwright_engine::kube::Client) -> Result<(), ringwright_engine::Error> {
//! ringwright_engine::Engine::new(client, "registry.example.com/ringwright:0.1.0")?.run().await;
//! # Ok(()) }
//! ```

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
