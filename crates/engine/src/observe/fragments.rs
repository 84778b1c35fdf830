//! Reads the ConfigMaps that a spec refers to, for programs that plan from outside.

use kube::Client;
use ringwright_api::{CassandraCluster, Fragments};

use crate::{Error, objects::Kube};

/// The ConfigMaps that `cluster` refers to and that exist, for [`CassandraCluster::with_fragments`].
///
/// # Errors
/// If the API server cannot be read.
pub async fn fragments(client: Client, cluster: &CassandraCluster) -> Result<Fragments, Error> {
    Kube::new(client, cluster.names()).fragments(cluster).await
}
