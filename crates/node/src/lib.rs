//! Clients that read and command Apache Cassandra nodes. Nothing here knows about Kubernetes.
//!
//! [`NodeClient`] is the management interface, and [`CqlAdmin`] the little that only CQL can change. One client serves any
//! number of nodes and reuses its connections.
//!
//! | Feature | Gives |
//! |---|---|
//! | `jolokia` | `jolokia::Jolokia`, which can do everything |
//! | `management_api` | `management_api::ManagementApi`, for k8ssandra's server |
//! | `sidecar` | `sidecar::Icarus`, for Instaclustr's sidecar |
//! | `cql` | `cql::WithCql`, which fills the gaps of those two, and `cql::Cql`, the [`CqlAdmin`] |
//! | `launcher` | `LauncherClient`, which reads the launcher of a pod |
//! | `http` | `Transport`, with `Http` and `Dialled`. The backends and `launcher` turn it on. |
//! | `mock` | `mockall` mocks of [`NodeClient`] and [`CqlAdmin`]. It is the only one that is off by default. |
//!
//! ```no_run
//! # #[cfg(all(feature = "sidecar", feature = "cql"))]
//! # async fn example() -> Result<(), ringwright_node::NodeError> {
//! use ringwright_node::{Credentials, Http, NodeClient, Operation, Scope, Target, cql::WithCql, sidecar::Icarus};
//!
//! let icarus = WithCql::new(Icarus::new(Http::new()?));
//! let node = Target::new([127, 0, 0, 1].into()).with_superuser(Credentials::new("admin", "secret"));
//! for keyspace in icarus.keyspaces(&node).await?.into_keys() {
//!     icarus.run(&node, &Operation::Cleanup(Scope::new(keyspace))).await?;
//! }
//! # Ok(()) }
//! ```

// Each backend uses only a part of what they share.
#![cfg_attr(
    not(all(feature = "jolokia", feature = "management_api", feature = "sidecar", feature = "cql")),
    allow(dead_code)
)]

#[cfg(feature = "launcher")]
mod backup;
mod client;
#[cfg(feature = "cql")]
pub mod cql;
mod dial;
#[cfg(feature = "http")]
mod dialled;
#[cfg(feature = "http")]
mod direct;
mod error;
#[cfg(feature = "http")]
mod http;
mod job;
#[cfg(feature = "jolokia")]
pub mod jolokia;
#[cfg(feature = "launcher")]
mod launcher;
#[cfg(feature = "management_api")]
pub mod management_api;
#[cfg(feature = "http")]
mod pool;
#[cfg(feature = "sidecar")]
pub mod sidecar;
mod stream;
mod text;
mod tls;

/// Goes on every implementation of this crate's traits.
pub use async_trait::async_trait;
#[cfg(feature = "launcher")]
pub use backup::BackupClient;
pub use client::{Capabilities, CqlAdmin, Credentials, Job, Launchers, NodeClient, Target};
#[cfg(feature = "mock")]
pub use client::{MockCqlAdmin, MockNodeClient};
pub use dial::{CqlPort, Dial, Tcp};
#[cfg(feature = "http")]
pub use dialled::{Dialled, Doors};
#[cfg(feature = "http")]
pub use direct::Http;
pub use error::NodeError;
#[cfg(feature = "http")]
pub use http::{Request, Response, Transport};
#[cfg(feature = "launcher")]
pub use launcher::LauncherClient;
pub use ringwright_planner::operation::{Operation, OperationKind, Scope};
pub use stream::Stream;
pub use tls::Tls;
