//! Faults of the operator and the API server.

use std::time::Duration;

use anyhow::Result;
use fastrand::Rng;
use k8s_openapi::api::core::v1::Pod;
use kube::{
    Api, Client,
    api::{DeleteParams, ListParams},
};
use rustix::process::{Pid, Signal, kill_process};
use tokio::time::sleep;

use super::{
    api_server::{self, Outage},
    journal::{Journal, Kind},
    schedule::{self, ControlFault},
};
use crate::{
    handle::until,
    scenarios::{hands::Frozen, operator},
};

/// A kubelet restarts a container at once the first time, and after 10 s the second.
const RESTART: Duration = Duration::from_secs(15);

/// Goes on until it is dropped, which ends the fault in progress.
pub async fn run(client: &Client, journal: &Journal, random: Rng) -> Result<()> {
    for (pause, fault) in schedule::control_faults(random) {
        sleep(pause).await;
        match fault {
            ControlFault::KillOperator => {
                kill_process(revive_operator(client).await?, Signal::KILL)?;
                journal.count(Kind::OperatorKilled, "the operator is killed");
            }
            ControlFault::FreezeOperator(length) => {
                let _frozen = Frozen::new(revive_operator(client).await?)?;
                journal.count(Kind::OperatorFrozen, format!("the operator is frozen for {} s", length.as_secs()));
                sleep(length).await;
            }
            ControlFault::RestartApiServer(length) => {
                let outage = Outage::begin()?;
                let what = format!("the API server is killed, and started after {} s", length.as_secs());
                journal.count(Kind::ApiServerRestarted, what);
                sleep(length).await;
                drop(outage);
                api_server::await_ready(client).await?;
                journal.say("the API server is ready");
            }
        }
        // An operator that was killed, or has lost its lease, needs a moment to end.
        sleep(Duration::from_secs(2)).await;
        revive_operator(client).await?;
    }
    Ok(())
}

/// A kubelet's back-off grows to five minutes, in which nothing would be tested. A new pod has none.
pub async fn revive_operator(client: &Client) -> Result<Pid> {
    let running = async |patience| until("the operator", patience, async || operator::process()).await;
    if let Ok(process) = running(RESTART).await {
        return Ok(process);
    }
    let pods = Api::<Pod>::namespaced(client.clone(), operator::NAMESPACE);
    pods.delete_collection(&DeleteParams::default(), &ListParams::default()).await?;
    running(Duration::from_secs(240)).await
}
