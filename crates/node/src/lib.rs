//! Clients that read and command Apache Cassandra nodes. Nothing here knows about Kubernetes.
//!
//! [`NodeClient`] is the management interface, [`Roles`] the little that needs CQL, and [`Launchers`] reads the
//! process that starts Cassandra. One client serves any number of nodes and reuses its connections.
//!
//! ```no_run
//! # async fn example() -> Result<(), ringwright_node::NodeError> {
//! use ringwright_node::{Credentials, NodeClient, Target, jolokia::Jolokia};
//!
//! let jolokia = Jolokia::new(ringwright_node::Http::new()?);
//! let node = Target::new([127, 0, 0, 1].into()).with_credentials(Credentials::new("ringwright", "secret"));
//! println!("{:?}", jolokia.status(&node).await?.mode);
//! # Ok(()) }
//! ```

mod client;
#[cfg(feature = "cql")]
mod cql;
mod error;
#[cfg(any(feature = "jolokia", feature = "launcher"))]
mod http;
#[cfg(feature = "jolokia")]
pub mod jolokia;
#[cfg(feature = "launcher")]
mod launcher;

pub use client::{Capabilities, Credentials, Job, Launchers, NodeClient, Roles, Target};
#[cfg(feature = "mock")]
pub use client::{MockLaunchers, MockNodeClient, MockRoles};
#[cfg(feature = "cql")]
pub use cql::Cql;
pub use error::NodeError;
#[cfg(any(feature = "jolokia", feature = "launcher"))]
pub use http::{Http, Transport};
#[cfg(feature = "launcher")]
pub use launcher::LauncherClient;
pub use ringwright_planner::operation::{Operation, OperationKind, Scope};
