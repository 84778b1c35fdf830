//! `task --wait`: shows a task's progress until it ends.

use std::time::Duration;

use anyhow::anyhow;
use indicatif::{ProgressBar, ProgressStyle};
use kube::Api;
use ringwright_api::{CassandraTask, PodProgress, TaskPhase};

use crate::{
    connection::clusters::plainly,
    exit::{Outcome, Stop, print},
    inert,
};

const POLL: Duration = Duration::from_millis(500);
/// A repair can outlast a restart of the API server.
const READ_PATIENCE: u32 = 120;

pub async fn follow(tasks: &Api<CassandraTask>, name: &str) -> Result<Outcome, Stop> {
    // The bar draws on standard error, and only if that is a terminal.
    let style = ProgressStyle::with_template("{bar:30} {pos}/{len} pods {wide_msg}")
        .unwrap_or_else(|_| ProgressStyle::default_bar());
    let bar = ProgressBar::new(0).with_style(style).with_finish(indicatif::ProgressFinish::AndClear);
    let (mut shown, mut failed_reads) = (Vec::<PodProgress>::new(), 0);
    loop {
        tokio::time::sleep(POLL).await;
        let task = match tasks.get_opt(name).await {
            Ok(task) => task.ok_or_else(|| Stop::Unknown(anyhow!("task {name} was deleted")))?,
            Err(error) if failed_reads == READ_PATIENCE => {
                return Err(Stop::Unknown(plainly(error).context("cannot read the task")));
            }
            Err(_) => {
                failed_reads += 1;
                continue;
            }
        };
        failed_reads = 0;
        let (has_ended, status) = (task.has_ended(), task.status.unwrap_or_default());
        for pod in status.pods.iter().filter(|pod| pod.phase != TaskPhase::Waiting && !shown.contains(pod)) {
            let error = pod.error.as_ref().map(|error| format!(": {error}")).unwrap_or_default();
            bar.suspend(|| print(&inert::line(&format!("{}  {:?}{error}", pod.pod, pod.phase))))?;
        }
        if has_ended {
            bar.finish_and_clear();
            print(&inert::line(&format!("{:?}: {}", status.phase, status.message)))?;
            return Ok(if status.phase == TaskPhase::Succeeded { Outcome::Fine } else { Outcome::BlockedOrViolated });
        }
        bar.set_length(status.pods.len() as u64);
        bar.set_position(status.pods.iter().filter(|pod| pod.ended_at.is_some()).count() as u64);
        bar.set_message(inert::line(&status.message));
        shown = status.pods;
    }
}
