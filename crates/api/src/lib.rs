//! Ringwright's resources: their types, their rules, the names of what is made from them, and a manifest loader.
//!
//! There is no Kubernetes client here. This crate picks no `k8s-openapi` version; the final binary does.
//! Hidden items are shared between Ringwright's own crates, and may change in any release.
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

mod crds;
mod fragments;
mod goal;
mod load;
mod merge;
pub mod names;
#[doc(hidden)]
pub mod pod;
mod problem;
mod quantity;
mod rack;
mod revision;
mod schedule;
mod schema;
mod spec;
mod status;
mod task;
mod validate;
mod yaml;

pub use crds::crds;
pub use fragments::Fragments;
pub use k8s_openapi;
pub use kube;
#[doc(hidden)]
pub use load::MAX_FILE_BYTES;
pub use load::{LoadError, Manifests, load_file, load_str};
#[doc(hidden)]
pub use merge::merge;
pub use problem::Problem;
#[doc(hidden)]
pub use problem::Remedy;
pub use quantity::Quantity;
pub use schedule::{CassandraSchedule, CassandraScheduleSpec, CassandraScheduleStatus};
pub use spec::{
    Authentication, Backend, CassandraCluster, CassandraClusterSpec, ClaimSettings, Config, DEFAULT_CONTROLLER,
    Datacenter, Image, Jvm, Keyspace, Management, Overrides, Parallelism, Prometheus, PullPolicy, Rack, Resources,
    Rollout, Sidecar, Storage, Tls, Upgrade, Volume, WhenDeleted,
};
pub use status::{CassandraClusterStatus, MemberStatus};
#[doc(hidden)]
pub use task::resolve_member;
pub use task::{CassandraTask, CassandraTaskSpec, CassandraTaskStatus, PodProgress, TaskOperation, TaskPhase};
pub use validate::MAX_LIVE_NODES;
#[doc(hidden)]
pub use yaml::decode;
#[doc(hidden)]
pub use {rack::RackSettings, ringwright_planner::launch::COMMIT_LOG_VOLUME};
