//! How the ring is doing by the nodes' own word, since the operator may be frozen, dead or wrong.

use std::{cell::RefCell, collections::BTreeMap, net::IpAddr, time::Duration};

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use ringwright_api::names;
use ringwright_node::{Http, NodeClient, jolokia::Jolokia};
use ringwright_planner::{HostId, observation::Peer};
use serde_json::{Value, json};

use crate::{handle::Handle, scenarios::door::Key};

/// A node that takes longer counts as down, which can only delay a fault.
const DEADLINE: Duration = Duration::from_secs(3);
/// Streams are held to 1 MiB/s, so one with this much to go outlasts the kill.
const STREAM_REMAINDER: u64 = 2 << 20;

#[derive(Clone, Debug, Default)]
pub struct Node {
    pub pod: String,
    pub uid: String,
    pub rack: String,
    pub worker: Option<String>,
    /// Known if Cassandra answers, and its pod is not being deleted.
    pub host: Option<HostId>,
    /// Its view of the ring, if it serves clients.
    pub peers: Vec<Peer>,
    /// A stream that is far from its end.
    pub stream: Option<String>,
}

type Racks = BTreeMap<HostId, String>;

pub struct Surveyor {
    /// Kept, because a node that is down cannot say who it is.
    racks: RefCell<Racks>,
    jolokia: Jolokia,
    key: Key,
}

impl Surveyor {
    pub async fn new(cluster: &Handle) -> Result<Self> {
        Ok(Self { racks: RefCell::default(), jolokia: Jolokia::new(Http::new()?), key: Key::of(cluster).await? })
    }

    pub async fn look(&self, cluster: &Handle) -> Result<Vec<Node>> {
        let pods = cluster.pods().await?;
        let nodes = futures::future::join_all(pods.iter().map(|pod| self.look_at(pod))).await;
        self.racks.borrow_mut().extend(nodes.iter().filter_map(|node| Some((node.host?, node.rack.clone()))));
        Ok(nodes)
    }

    /// The nodes that may be struck now.
    pub async fn spare(&self, cluster: &Handle) -> Result<Vec<Node>> {
        let nodes = self.look(cluster).await?;
        Ok(spare(nodes, &self.racks.borrow()))
    }

    /// Whether no member is down, so that any node could be spared.
    pub async fn is_whole(&self, cluster: &Handle) -> Result<bool> {
        let spared = self.spare(cluster).await?;
        Ok(spared.iter().any(|node| node.rack != spared[0].rack))
    }

    async fn look_at(&self, pod: &Pod) -> Node {
        let silent = Node {
            pod: pod.name_any(),
            uid: pod.uid().unwrap_or_default(),
            rack: pod.labels().get(names::RACK).cloned().unwrap_or_default(),
            worker: pod.spec.as_ref().and_then(|spec| spec.node_name.clone()),
            ..Node::default()
        };
        let answer = tokio::time::timeout(DEADLINE, self.ask(pod, silent.clone())).await;
        answer.ok().and_then(Result::ok).unwrap_or(silent)
    }

    async fn ask(&self, pod: &Pod, mut node: Node) -> Result<Node> {
        let status = pod.status.as_ref().filter(|_| pod.metadata.deletion_timestamp.is_none());
        let address = status.and_then(|status| status.pod_ip.as_ref()).context("the pod does not run")?.parse()?;
        let target = self.key.target(address);
        let status = self.jolokia.status(&target).await?;
        node.host = status.host;
        if status.serving {
            node.peers = self.jolokia.ring(&target).await?.peers;
        }
        node.stream = self.stream(address).await?;
        Ok(node)
    }

    async fn stream(&self, node: IpAddr) -> Result<Option<String>> {
        let mbean = "org.apache.cassandra.net:type=StreamManager";
        let reply =
            self.key.jolokia(node, &json!({"type": "read", "mbean": mbean, "attribute": "CurrentStreams"})).await?;
        Ok(reply["value"].as_array().into_iter().flatten().find_map(under_way))
    }
}

fn under_way(stream: &Value) -> Option<String> {
    [("Rx", "received"), ("Tx", "sent")].into_iter().find_map(|(way, verb)| {
        let bytes = |part: &str| stream[format!("{part}{way}Bytes")].as_u64();
        let (done, total, kind) = (bytes("current")?, bytes("total")?, stream["description"].as_str()?);
        (done > 0 && total.saturating_sub(done) >= STREAM_REMAINDER)
            .then(|| format!("{kind}, {} of {} KiB {verb}", done >> 10, total >> 10))
    })
}

/// Each of the three racks holds one replica of everything, so a fault has to keep to the rack that is already impaired,
/// if there is one.
fn spare(mut nodes: Vec<Node>, racks: &Racks) -> Vec<Node> {
    let serves = |host| nodes.iter().any(|node| node.host == Some(host) && !node.peers.is_empty());
    let owners = || nodes.iter().flat_map(|node| &node.peers).filter(|peer| peer.owner);
    let down = owners().filter(|peer| !(peer.alive && serves(peer.host)));
    // A host that was never seen could be in any rack.
    let impaired: Vec<_> = down.map(|peer| racks.get(&peer.host)).collect();
    let is_known = owners().next().is_some();
    nodes.retain(|node| is_known && impaired.iter().all(|rack| *rack == Some(&node.rack)));
    nodes
}

#[cfg(test)]
mod tests {
    use ringwright_planner::observation::PeerState;

    use super::*;

    /// A healthy ring, in the racks that start the pods' names.
    fn ring() -> Vec<Node> {
        let peer = |host| Peer::new(HostId::from_u128(host), [127, 0, 0, 1].into(), PeerState::Normal, true, true);
        let peers: Vec<_> = (0..4).map(peer).collect();
        let node = |(pod, own): (&str, &Peer)| Node { host: Some(own.host), peers: peers.clone(), ..silent(pod) };
        ["a0", "a1", "b0", "c0"].into_iter().zip(&peers).map(node).collect()
    }

    fn silent(pod: &str) -> Node {
        Node { pod: pod.to_owned(), rack: pod[..1].to_owned(), ..Node::default() }
    }

    fn spared(nodes: &[Node]) -> Vec<String> {
        let racks = ring().into_iter().filter_map(|node| Some((node.host?, node.rack))).collect();
        spare(nodes.to_vec(), &racks).into_iter().map(|node| node.pod).collect()
    }

    #[test]
    fn faults_keep_to_the_rack_that_is_impaired() {
        let mut nodes = ring();
        nodes.push(silent("b1"));
        assert_eq!(spared(&nodes), ["a0", "a1", "b0", "c0", "b1"]);
        nodes.remove(1);
        assert_eq!(spared(&nodes), ["a0"]);
        nodes[1] = silent("b0");
        assert!(spared(&nodes).is_empty());
    }

    #[test]
    fn a_node_that_answers_is_still_down_while_a_peer_says_so() {
        let mut nodes = ring();
        nodes[0].peers[3].alive = false;
        assert_eq!(spared(&nodes), ["c0"]);
    }

    #[test]
    fn nobody_is_struck_while_it_is_unknown_what_is_down() {
        assert!(spared(&[silent("a0")]).is_empty());
        let mut nodes = ring();
        nodes[0].peers[3].host = HostId::from_u128(9);
        assert!(spared(&nodes).is_empty());
    }

    #[test]
    fn only_a_stream_that_has_begun_and_is_far_from_its_end_counts() {
        let sent = |done: u64| json!({"description": "Unbootstrap", "currentTxBytes": done, "totalTxBytes": 6 << 20});
        assert_eq!(under_way(&sent(1 << 20)).as_deref(), Some("Unbootstrap, 1024 of 6144 KiB sent"));
        assert_eq!((under_way(&sent(0)), under_way(&sent(5 << 20))), (None, None));
    }
}
