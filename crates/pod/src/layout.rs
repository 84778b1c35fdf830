//! The ports, paths and mounts of a pod.

/// Where the launcher serves its door over mutual TLS, and `/ready` and `/metrics` without.
pub const PORT: u16 = 8779;
/// The door's path to the [`LauncherState`](crate::LauncherState).
pub const STATE_PATH: &str = "/state";
/// The door's path to each [`LocalSnapshot`](crate::LocalSnapshot), by its name.
pub const SNAPSHOTS_PATH: &str = "/snapshots";
/// The door's path to which other launchers post a [`Notice`](crate::Notice). The answer is the host ID of the one that agrees.
pub const NOTICE_PATH: &str = "/notice";
/// The protocol, in the TLS handshake, of a connection that the door passes on to the CQL port.
pub const CQL_PROTOCOL: &[u8] = b"cql";
/// The header of the door's own answer, when the server behind it does not listen.
pub const CLOSED_HEADER: &str = "ringwright-closed";
/// Where the Jolokia agent listens, on loopback.
pub const JOLOKIA_PORT: u16 = 8778;
/// Where the door listens too, for tools that know the management API.
pub const MANAGEMENT_API_PORT: u16 = 8080;
/// Where the Icarus sidecar listens, on loopback.
pub const SIDECAR_PORT: u16 = 4567;
/// Where Cassandra's metrics are served, if that is asked for.
pub const PROMETHEUS_PORT: u16 = 9404;
/// Where nodes talk to each other.
pub const INTERNODE_PORT: u16 = 7000;
/// Where Cassandra's clients connect.
pub const CQL_PORT: u16 = 9042;
/// Where the management API's agent has its own metrics.
pub const AGENT_METRICS_PORT: u16 = 9000;

/// The ports of a pod's loopback on which servers listen behind the launcher.
pub mod inner {
    /// The management API's server.
    pub const MANAGEMENT_API: u16 = 18080;
    /// The Prometheus agent.
    pub const METRICS: u16 = 19404;
    /// The metrics of the management API's agent.
    pub const AGENT_METRICS: u16 = 19000;
    /// Cassandra, while it runs alone. It is not the usual port, which the probe and side containers try.
    pub const CQL: u16 = 19042;
}

/// The key of the logins' Secret, and the mounted file, with the superuser's name and the hash of its password.
pub const FIRST_ROLE: &str = "first-role.json";
/// The variable with the cluster's [`Identity`](crate::Identity), in a pod that only tries a configuration.
pub const TRIAL_VARIABLE: &str = "RINGWRIGHT_TRIAL";
/// The variable with the address of the worker, in a pod that has a host port.
pub const WORKER_VARIABLE: &str = "RINGWRIGHT_WORKER_IP";
/// The name of the volume that holds the data and the marker.
pub const DATA_VOLUME: &str = "data";
/// The name of the volume that holds the commit log, where there is a separate one.
pub const COMMIT_LOG_VOLUME: &str = "commitlog";

/// Where the pod's volumes are mounted in the Cassandra container.
pub mod mounts {
    /// The data volume.
    pub const DATA: &str = "/var/lib/cassandra";
    /// The commit log's own volume, if it has one.
    pub const COMMIT_LOG: &str = "/var/lib/cassandra-commitlog";
    /// The launcher, the agent and the files that the launcher writes.
    pub const TOOLS: &str = "/opt/ringwright/tools";
    /// The rack's configuration, as `node.json`.
    pub const CONFIG: &str = "/opt/ringwright/config";
    /// The roster as `roster.json`, and its seeds' DNS names as `seeds`.
    pub const ROSTER: &str = "/opt/ringwright/roster";
    /// The pod's `ticket` annotation.
    pub const POD: &str = "/opt/ringwright/pod";
    /// The management `username` and `password`.
    pub const MANAGEMENT: &str = "/opt/ringwright/management";
    /// Cassandra's `tls.crt`, `tls.key` and `ca.crt`, and their `revision`. It is empty until TLS is asked for.
    pub const KEYSTORE: &str = "/opt/ringwright/keystore";
    /// The same files for the door.
    pub const MANAGEMENT_KEYSTORE: &str = "/opt/ringwright/management-keystore";
    /// A `token` that names the pod's service account.
    pub const ACCOUNT: &str = "/opt/ringwright/account";
    /// The file [`FIRST_ROLE`](super::FIRST_ROLE).
    pub const LOGINS: &str = "/opt/ringwright/logins";
}
