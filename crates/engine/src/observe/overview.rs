//! Asks the nodes what only people want to know. The operator's passes never come here.

use futures::StreamExt;
use kube::Client;
use ringwright_api::CassandraCluster;
use ringwright_node::NodeError;
use ringwright_planner::{Ledger, Name, Observation, observation::Mode, overview::Overview};

use crate::{
    Error,
    observe::{
        inspect,
        nodes::{CONCURRENT_CALLS, Reader},
    },
};

/// Reads what [`inspect`](crate::inspect()) does, and also the ring's tokens, loads, ownership and streams.
///
/// The ownership is that of `keyspace`, or else of all the users' keyspaces if they are replicated alike.
///
/// # Errors
/// As for [`inspect`](crate::inspect()). What a node does not tell is in [`Overview::gaps`].
pub async fn overview(
    client: Client,
    cluster: &CassandraCluster,
    keyspace: Option<&str>,
) -> Result<(Option<Ledger>, Observation, Overview), Error> {
    let mut questions = Questions { keyspace: keyspace.map(Name::from), answers: Overview::default() };
    let (ledger, seen) = inspect::look(client, cluster, async |reader, seen| questions.ask(reader, seen).await).await?;
    Ok((ledger, seen, questions.answers))
}

struct Questions {
    keyspace: Option<Name>,
    answers: Overview,
}

impl Questions {
    pub async fn ask(&mut self, reader: &Reader<'_>, seen: &Observation) {
        self.ask_for_streams(reader, seen).await;
        self.ask_for_ring(reader, seen).await;
    }

    async fn ask_for_streams(&mut self, reader: &Reader<'_>, seen: &Observation) {
        let answering = seen.pods.iter().filter(|(_, pod)| pod.node.is_some());
        let reads: Vec<_> = answering
            .filter_map(|(slot, pod)| Some((slot, reader.target(slot, pod)?)))
            .map(|(slot, (target, nodes))| async move { (slot, nodes.transfers(&target).await) })
            .collect();
        let mut answers = futures::stream::iter(reads).buffered(CONCURRENT_CALLS);
        let mut failure = None;
        while let Some((slot, answer)) = answers.next().await {
            match answer {
                Ok(transfers) => drop(self.answers.transfers.insert(slot.clone(), transfers)),
                Err(error) => failure = Some(error),
            }
        }
        // Either end of a stream is enough.
        if let Some(error) = failure.filter(|_| self.answers.transfers.is_empty()) {
            self.answers.gaps.push(format!("streams are unknown: {error}"));
        }
    }

    async fn ask_for_ring(&mut self, reader: &Reader<'_>, seen: &Observation) {
        let answering = seen.pods.iter().filter(|(_, pod)| pod.node.is_some());
        // Only steady members have been asked for their views. While there is none, any node will do.
        let Some((slot, pod)) = answering.min_by_key(|(_, pod)| pod.ring.is_none()) else { return };
        let Some((target, nodes)) = reader.target(slot, pod) else { return };
        let ring = match &pod.ring {
            Some(ring) => Ok((**ring).clone()),
            None => nodes.ring(&target).await,
        };
        let Some(ring) = self.told("the ring is unknown", ring) else { return };
        self.answers.view = Some((slot.clone(), ring));

        let (holdings, ownership) =
            futures::join!(nodes.holdings(&target), nodes.ownership(&target, self.keyspace.clone()));
        self.answers.holdings = self.told("tokens are unknown", holdings).unwrap_or_default();
        match ownership {
            Err(NodeError::Unsupported { .. }) if self.keyspace.is_none() => {}
            // The node is still starting, which its row says.
            Err(NodeError::Refused { .. })
                if pod.node.as_ref().is_some_and(|node| matches!(node.mode, Mode::Starting | Mode::Joining)) => {}
            Err(NodeError::Refused { detail, .. }) if detail.contains("same replication settings") => {
                self.answers.needs_keyspace = true;
            }
            outcome => self.answers.ownership = self.told("ownership is unknown", outcome).unwrap_or_default(),
        }
    }

    fn told<T>(&mut self, otherwise: &str, answer: Result<T, NodeError>) -> Option<T> {
        answer.inspect_err(|error| self.answers.gaps.push(format!("{otherwise}: {error}"))).ok()
    }
}
