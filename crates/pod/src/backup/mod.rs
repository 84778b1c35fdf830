//! The contract with a pod's `backup` container, which alone reaches the store.

mod log;
mod order;
mod schema;
mod store;

pub use self::{
    log::{ARCHIVING, Baseline, End, Position, SHIPPED, Shipped, log_folders, segment_id},
    order::{Answer, Contents, Gathered, Job, Moment, Order, Progress, Reply, Source, Staged},
    schema::{Column, Description, KeyspaceSchema, NodeTokens, Pick, Schema, Selection, TableSchema},
    store::{Place, Service, Side, StoreSettings},
};

/// The door's path to which an [`Order`] is posted. The answer is a [`Reply`].
pub const PATH: &str = "/backup";
/// Where the container listens. Unlike a port, it is out of the reach of the pod's other containers.
pub const SOCKET: &str = "/opt/ringwright/tools/backup.sock";
/// The key of the Secret that holds the encryption key.
pub const KEY: &str = "key";
/// The launcher writes this when Cassandra logs that it has left a file out of a load, which it then calls a success.
pub const SKIPPED: &str = "/opt/ringwright/tools/skipped";
