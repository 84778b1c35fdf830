//! The contract between the Ringwright operator and the launcher in each pod, and the rule that gates every start of
//! Cassandra. The operator, the launcher and the simulator all use these same types and rules.
//!
//! Old launchers outlive operator upgrades, so every document here only ever gains fields that may be absent.

mod addresses;
pub mod backup;
mod config;
mod documents;
mod gate;
mod layout;
mod options;
mod state;

pub use addresses::{Addresses, Notice};
pub use config::{NodeConfig, data_directories};
pub use documents::{FirstRole, Founder, Grant, Home, Identity, Marker, Role, Roster, Ticket, VERSION, Volume};
pub use gate::{
    NEW_ADDRESS, Run, Start, adopted_marker, due_founder, next_marker, separated_marker, start_rule, upgraded_marker,
};
pub use layout::{
    AGENT_METRICS_PORT, CLOSED_HEADER, COMMIT_LOG_VOLUME, CQL_PORT, CQL_PROTOCOL, DATA_VOLUME, FIRST_ROLE,
    INTERNODE_PORT, JOLOKIA_PORT, MANAGEMENT_API_PORT, NOTICE_PATH, PORT, PROMETHEUS_PORT, SIDECAR_PORT,
    SNAPSHOTS_PATH, STATE_PATH, TRIAL_VARIABLE, WORKER_VARIABLE, inner, mounts,
};
pub use options::{JVM_VARIABLES, TLS_KEYS, refused_option};
pub use state::{LauncherState, LocalSnapshot};
