//! What has to hold once the faults have ended and the cluster is Ready.

use std::{collections::BTreeSet, time::Duration};

use anyhow::{Context, Result, ensure};
use futures::TryStreamExt;
use ringwright_api::CassandraClusterStatus;
use ringwright_planner::observation::PeerState;
use serde_json::json;

use super::{
    clients::Record,
    history::{Change, Harm},
    ring::SETTING,
    survey::{Node, Surveyor},
    table,
};
use crate::{
    handle::{Handle, until},
    scenarios::{hands, workload},
};

/// Gossip forgets a node that never owned tokens after half a minute of silence.
const GOSSIP_PATIENCE: Duration = Duration::from_secs(90);

pub async fn ensure_data(cluster: &Handle, record: &Record) -> Result<()> {
    let (history, session) = (&record.history, workload::connect(cluster).await?);
    let (quorum, replicas) = table::read(cluster, &session).await?;
    let harms = history.judge(&quorum, &replicas);
    let (writes, deletes, unknown) =
        (history.acknowledged(Change::Write), history.acknowledged(Change::Delete), history.unknown());
    println!(
        "   acknowledged writes {writes}, acknowledged deletes {deletes}, outcome unknown {unknown}, \
         longest time with no acknowledgement {:.1} s",
        record.longest_gap.as_secs_f64()
    );
    record.errors_in_gap.iter().for_each(|(error, count)| println!("      {count} times in it: {error}"));
    let count = |kind| harms.iter().filter(|(_, harm)| *harm == kind).count();
    let [lost, returned, invented, minority] = [Harm::Lost, Harm::Returned, Harm::Invented, Harm::Minority].map(count);
    println!(
        "   rows read {}, lost {lost}, returned {returned}, invented {invented}, right on only one replica {minority}",
        quorum.len()
    );
    // Some are expected. None at all, after a node was down, would mean that the replicas were not read apart.
    println!("   rows on each replica: {:?}", replicas.each_ref().map(|replica| replica.len()));
    for (row, harm) in harms.iter().take(10) {
        let (read, own) = (quorum.get(row), replicas.each_ref().map(|replica| replica.get(row)));
        println!("   row {row}: {harm:?}: read {read:?}, replicas {own:?}, after {}", history.describe(*row));
    }
    ensure!(harms.is_empty(), "{} rows are wrong", harms.len());
    ensure!(deletes > 0 && writes + deletes > unknown, "too few requests were acknowledged to show anything");
    table::ensure_ballast(&session).await
}

/// Every node has to see exactly the members, all alive. Gossip may also remember that a node has left.
pub async fn ensure_ring(cluster: &Handle, surveyor: &Surveyor, status: &CassandraClusterStatus) -> Result<()> {
    let members: BTreeSet<_> = status.members.iter().filter_map(|member| member.host_id.clone()).collect();
    let is_whole = |node: &Node| {
        let present = || node.peers.iter().filter(|peer| peer.owner || peer.state != PeerState::Left);
        present().all(|peer| peer.owner && peer.alive && peer.state == PeerState::Normal)
            && present().count() == members.len()
            && present().map(|peer| peer.host.to_string()).collect::<BTreeSet<_>>() == members
    };
    let mut dissenter = None;
    let agreement = until("a ring with no dead entry", GOSSIP_PATIENCE, async || {
        dissenter = surveyor.look(cluster).await?.into_iter().find(|node| !is_whole(node));
        Ok(dissenter.is_none().then_some(()))
    });
    agreement.await.with_context(|| format!("the members are {members:?}, but there is {dissenter:?}"))?;

    // Drivers find their nodes in these tables, which can keep an entry that gossip has dropped.
    let login = cluster.superuser().await?;
    for (member, address) in status.members.iter().zip(workload::addresses(status)?) {
        let session = workload::login(address, &login).await?;
        for table in ["peers", "peers_v2"] {
            let rows = session.query_iter(format!("SELECT toJson(host_id) FROM system.{table}"), ()).await?;
            let hosts = rows.rows_stream::<(String,)>()?.map_ok(|(host,)| host.trim_matches('"').to_owned());
            let mut listed: Vec<_> = hosts.try_collect().await?;
            listed.extend(member.host_id.clone());
            listed.sort();
            ensure!(listed.iter().eq(&members), "by system.{table}, {} has {listed:?} for {members:?}", member.pod);
        }
    }
    println!("   each of the {} members sees the others alive, and nobody else", members.len());
    Ok(())
}

/// Ready is the operator's word. This asks the nodes and the claims whether the last edits have arrived.
pub async fn ensure_spec(cluster: &Handle, status: &CassandraClusterStatus) -> Result<()> {
    let (spec, size) = (&cluster.manifest["spec"], status.members.len());
    ensure!(json!(size) == spec["datacenters"][0]["size"], "the cluster is Ready with {size} members");
    let (pods, claims) = (cluster.pods().await?.len(), cluster.claims().await?);
    ensure!(pods == size && claims.len() == 2 * size, "{size} members have {pods} pods and the claims {claims:?}");

    let login = cluster.superuser().await?;
    for (member, address) in status.members.iter().zip(workload::addresses(status)?) {
        let (pod, session) = (&member.pod, workload::login(address, &login).await?);
        let value = workload::setting(&session, SETTING).await?;
        ensure!(json!(value.parse::<u32>()?) == spec["config"]["cassandraYaml"][SETTING], "{pod} runs with {value}");

        let volume = hands::volume(cluster, &format!("data-{pod}")).await?;
        let room = rustix::fs::statvfs(&volume).map(|disk| format!("{}Mi", (disk.f_blocks * disk.f_frsize) >> 20))?;
        ensure!(spec["storage"]["size"] == room, "the volume of {pod} has {room}");
    }
    Ok(())
}
