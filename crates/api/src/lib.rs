//! Ringwright's resources: their types, their rules, the names of what is made from them, and a manifest loader.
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

mod adoption;
mod backup;
mod crds;
mod cron;
mod declared;
mod fragments;
mod goal;
pub mod json;
mod load;
mod merge;
pub mod names;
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
pub use declared::{CassandraKeyspace, CassandraKeyspaceSpec, CassandraRole, CassandraRoleSpec, DeclaredStatus, Grant};
pub use fragments::Fragments;
pub use k8s_openapi;
pub use kube;
pub use load::{LoadError, MAX_FILE_BYTES, Manifests, load_file, load_str};
pub use merge::merge;
pub use problem::{Problem, Remedy};
pub use quantity::Quantity;
pub use rack::{RackSettings, StoreMounts};
pub use ringwright_planner::{Backend, ExposeType, declared::Permission, operation::TaskOperation};
pub use ringwright_pod::COMMIT_LOG_VOLUME;
pub use schedule::{CassandraSchedule, CassandraScheduleSpec, CassandraScheduleStatus};
pub use spec::{
    AdoptedMember, Adoption, Authentication, Backup, CassandraCluster, CassandraClusterSpec, ClaimSettings, Config,
    DEFAULT_CONTROLLER, Datacenter, Expose, Image, InheritedRack, InheritedVolume, Jvm, Keyspace, Management,
    Overrides, Parallelism, Prometheus, PullPolicy, Rack, Repair, Resources, RestoreFrom, Rollout, ServiceMetadata,
    Sidecar, Storage, Store, Tls, Upgrade, Volume, WhenDeleted,
};
pub use status::{
    BackupStatus, CassandraClusterStatus, LastBackup, MemberStatus, PointInTime, RepairDeadline, RepairStatus,
    RepairTables,
};
pub use task::{CassandraTask, CassandraTaskSpec, CassandraTaskStatus, PodProgress, TaskPhase, resolve_member};
pub use validate::{MAX_LIVE_NODES, is_managed_setting};
pub use yaml::decode;
