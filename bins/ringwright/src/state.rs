//! What was seen of live clusters, and the file that `--save-state` keeps it in. It holds no secret.

use std::{fs::File, io::Read, path::Path, time::Duration};

use anyhow::{Context, Result, ensure};
use ringwright_api::{CassandraCluster, Fragments};
use ringwright_planner::{Ledger, Observation};
use serde::{Deserialize, Serialize};

use crate::connection::Connection;

const VERSION: u32 = 1;
/// The state of 1,000 nodes is about 2 MiB.
const MAX_BYTES: u64 = 32 << 20;
const DEADLINE: Duration = Duration::from_secs(180);

#[derive(Serialize, Deserialize)]
pub struct State {
    version: u32,
    pub clusters: Vec<Seen>,
}

#[derive(Serialize, Deserialize)]
pub struct Seen {
    pub namespace: String,
    pub name: String,
    pub ledger: Option<Ledger>,
    pub observation: Observation,
    /// The ConfigMaps that the manifest refers to.
    #[serde(default)]
    pub fragments: Fragments,
}

impl State {
    /// Looks at each cluster. One whose manifest has no namespace gets the kubeconfig's, as with kubectl.
    pub async fn live(connection: &Connection, clusters: &mut [CassandraCluster]) -> Result<Self> {
        let client = connection.client().await?;
        let mut state = Self { version: VERSION, clusters: Vec::new() };
        for cluster in clusters {
            let namespace =
                cluster.metadata.namespace.get_or_insert_with(|| client.default_namespace().to_owned()).clone();
            let name = cluster.names().resource().to_owned();
            let inspection = tokio::time::timeout(DEADLINE, ringwright_engine::inspect(client.clone(), cluster)).await;
            let (ledger, observation) = inspection.context("the API server does not answer")??;
            let is_blind = ledger.as_ref().is_some_and(Ledger::may_hold_data)
                && observation.pods.values().all(|pod| pod.launcher.is_none() && pod.node.is_none());
            if let Some(why) = observation.pods.values().find_map(|pod| pod.silence.as_ref()).filter(|_| is_blind) {
                anyhow::bail!("no pod of {namespace}/{name} can be read through pods/proxy: {why}");
            }
            let fragments = ringwright_engine::fragments(client.clone(), cluster).await?;
            state.clusters.push(Seen { namespace, name, ledger, observation, fragments });
        }
        Ok(state)
    }

    pub fn read(file: &Path) -> Result<Self> {
        let read = || -> Result<Self> {
            let mut bytes = Vec::new();
            let reader: Box<dyn Read> =
                if file == "-" { Box::new(std::io::stdin()) } else { Box::new(File::open(file)?) };
            reader.take(MAX_BYTES + 1).read_to_end(&mut bytes)?;
            ensure!(bytes.len() as u64 <= MAX_BYTES, "it is larger than {} MiB", MAX_BYTES >> 20);
            let state: Self = serde_json::from_slice(&bytes).context("it was not written by --save-state")?;
            ensure!(state.version == VERSION, "it has format {}, and this build reads {VERSION}", state.version);
            for Seen { observation, .. } in &state.clusters {
                let pods: u64 = observation.racks.values().map(|rack| u64::from(rack.replicas)).sum();
                let is_small = pods <= 5000
                    && observation.pods.keys().chain(observation.claims.keys()).all(|slot| slot.ordinal < 5000);
                ensure!(is_small, "it has over 5,000 nodes");
            }
            Ok(state)
        };
        read().with_context(|| format!("cannot use {}", file.display()))
    }

    pub fn save(&self, file: &Path) -> Result<()> {
        std::fs::write(file, serde_json::to_vec(self)?).with_context(|| format!("cannot write {}", file.display()))
    }
}
