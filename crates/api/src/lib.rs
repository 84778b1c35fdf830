//! The `CassandraCluster` resource: its types, its rules, the names of what is made from it, and a manifest loader.
//!
//! There is no Kubernetes client here. This crate picks no `k8s-openapi` version; the final binary does.
//!
//! ```
//! let manifest = "
//! apiVersion: ringwright.dev/v1beta1
//! kind: CassandraCluster
//! metadata: {name: shop}
//! spec:
//!   version: 5.0.9
//!   storage: {size: 100Gi}
//!   datacenters: [{name: dc1, size: 3}]
//! ";
//! let clusters = ringwright_api::load_str("shop.yaml", manifest)?;
//! assert_eq!(clusters[0].goal().size(), 3);
//! # Ok::<(), ringwright_api::LoadError>(())
//! ```

mod fragments;
mod goal;
mod load;
mod merge;
pub mod names;
mod problem;
mod quantity;
mod rack;
mod schema;
mod spec;
mod status;
mod validate;
mod yaml;

pub use fragments::Fragments;
pub use load::{LoadError, MAX_FILE_BYTES, load_file, load_reader, load_str};
pub use merge::merge;
pub use problem::Problem;
pub use quantity::Quantity;
pub use rack::{COMMIT_LOG_VOLUME, RackSettings};
pub use spec::{
    Authentication, Backend, CassandraCluster, CassandraClusterSpec, ClaimSettings, Config, DEFAULT_CONTROLLER,
    Datacenter, Image, Jvm, Management, Overrides, Prometheus, PullPolicy, Rack, Resources, Sidecar, Storage, Volume,
    WhenDeleted,
};
pub use status::{CassandraClusterStatus, MemberStatus};
pub use validate::MAX_LIVE_NODES;
