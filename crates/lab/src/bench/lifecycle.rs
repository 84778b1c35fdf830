//! Creates, restarts and shrinks one cluster: by a script, by Ringwright and by the peer, one after another.

use std::time::Instant;

use anyhow::Result;
use kube::ResourceExt;

use super::{
    figures::Figures,
    floor::Floor,
    ours::Ours,
    process::Process,
    workload::{Contender, Workload, add_keyspace, watch},
};
use crate::rig::{
    kubelet::{Kubelet, holds_data, is_ready},
    operator::Rig,
    peer,
};

pub async fn measure(with_ours: bool, peer: Option<&peer::Release>, figures: &mut Figures) -> Result<()> {
    eprintln!("== lifecycle: create 30 nodes, restart them, and shrink to 24");
    let rig = Rig::start("bench-lifecycle").await?;
    let client = rig.plane.client();
    let mut ours = Vec::new();
    if with_ours {
        let floor = time(Floor::new(&client).await?, "_floor", figures).await?;
        let _operator = Process::start(&rig, "ringwright")?;
        ours = time(Ours::new(&client).await?, "", figures).await?;
        for (((_, name), ours), floor) in Workload::ALL.iter().zip(&ours).zip(floor) {
            figures.record(format!("{name}_over_floor"), ours / floor);
        }
        let (mut lone, start) = (Ours::new(&client).await?, Instant::now());
        lone.resize(1).await?;
        let seconds = start.elapsed().as_secs_f64();
        figures.record("create_1_s", seconds);
        ours.first().into_iter().for_each(|thirty| figures.record("create_30_over_1", thirty / seconds));
    }

    let Some(peer) = peer else { return Ok(()) };
    let peer = time(
        peer.start(&rig, |client, namespace| {
            let kubelet = Kubelet::start_without_launchers(client, namespace);
            super::workload::prepare(&kubelet);
            kubelet
        })
        .await?,
        "_peer",
        figures,
    )
    .await?;
    for (((_, name), ours), peer) in Workload::ALL.iter().zip(&ours).zip(peer) {
        figures.record(format!("{name}_peer_over_ours"), peer / ours);
    }
    Ok(())
}

/// The seconds that each workload takes.
async fn time(mut contender: impl Contender, suffix: &str, figures: &mut Figures) -> Result<Vec<f64>> {
    let mut times = Vec::new();
    for (workload, name) in Workload::ALL {
        contender.rest().await?;
        let pods = contender.kubelet().pods.state();
        let outdated: Vec<_> = pods.iter().filter(|_| workload == Workload::Restart).map(|pod| pod.uid()).collect();
        let start = Instant::now();
        contender.perform(workload).await?;
        let done = |kubelet: &Kubelet| is_done(kubelet, workload.size() as usize, &outdated).then_some(());
        watch(contender.kubelet(), &format!("{name}{suffix}"), done).await?;
        let seconds = start.elapsed().as_secs_f64();
        figures.record(format!("{name}{suffix}_s"), seconds);
        times.push(seconds);
        if workload == Workload::Create {
            add_keyspace(contender.kubelet());
        }
    }
    Ok(times)
}

fn is_done(kubelet: &Kubelet, size: usize, outdated: &[Option<String>]) -> bool {
    let (pods, claims) = (kubelet.pods.state(), kubelet.claims.state());
    let sizes =
        [pods.len(), claims.iter().filter(|claim| holds_data(claim)).count(), kubelet.cassandra.nodes().ring.size()];
    sizes == [size; 3] && pods.iter().all(|pod| is_ready(pod) && !outdated.contains(&pod.uid()))
}
