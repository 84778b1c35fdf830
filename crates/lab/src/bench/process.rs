//! The operator's process, and what Linux and its metrics say that it costs.

use std::{
    net::{Ipv4Addr, SocketAddr, TcpListener},
    process::Command,
    time::Duration,
};

use anyhow::{Context, Result};

use crate::{command::Daemons, handle::operator_binary, rig::operator::Rig};

/// The unit of times in `/proc`, which is the same on every Linux.
const CLOCK_TICK: Duration = Duration::from_millis(10);

/// An operator for all namespaces, with no proxy before the API server. It is killed when this is dropped.
pub struct Process {
    pid: u32,
    metrics: SocketAddr,
    http: reqwest::Client,
    _daemon: Daemons,
}

impl Process {
    pub fn start(rig: &Rig, name: &str) -> Result<Self> {
        let metrics = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?;
        let mut command = Command::new(operator_binary()?);
        command.args(["run", "--listen", &metrics.to_string()]).env("KUBECONFIG", rig.plane.kubeconfig());
        let mut daemon = Daemons::default();
        let pid = daemon.spawn(&mut command, rig.logs.join(name).with_extension("log"))?;
        Ok(Self { pid, metrics, http: reqwest::Client::builder().no_proxy().build()?, _daemon: daemon })
    }

    pub fn cpu(&self) -> Result<Duration> {
        cpu(self.pid)
    }

    pub fn mebibytes(&self, field: &str) -> Result<f64> {
        mebibytes(self.pid, field)
    }

    /// How many passes have ended, with any outcome.
    pub async fn passes(&self) -> Result<f64> {
        let request = self.http.get(format!("http://{}/metrics", self.metrics));
        Ok(total(&request.send().await?.text().await?, "ringwright_passes_total", |_| true))
    }
}

fn times(pid: u32, first: usize) -> Result<Duration> {
    let stat = std::fs::read_to_string(format!("/proc/{pid}/stat"))?;
    let times = stat.rsplit(')').next().unwrap_or_default().split_whitespace().skip(first).take(2);
    Ok(CLOCK_TICK * times.map(str::parse::<u32>).sum::<Result<_, _>>()?)
}

/// The processor time so far, in the program and in the kernel.
pub fn cpu(pid: u32) -> Result<Duration> {
    times(pid, 11)
}

/// The same for all the programs that this one has waited for.
pub fn cpu_of_children() -> Result<Duration> {
    times(std::process::id(), 13)
}

/// `VmRSS` is what is resident now, and `VmHWM` the most that ever was.
pub fn mebibytes(pid: u32, field: &str) -> Result<f64> {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status"))?;
    let line = status.lines().find(|line| line.starts_with(field)).context("the process has stopped")?;
    Ok(line.split_whitespace().nth(1).unwrap_or_default().parse::<f64>()? / 1024.0)
}

/// The sum of a Prometheus counter, over the series whose labels are `chosen`.
pub fn total(metrics: &str, name: &str, chosen: impl Fn(&str) -> bool) -> f64 {
    let series = metrics.lines().filter_map(|line| line.strip_prefix(name)?.strip_prefix('{')?.rsplit_once("} "));
    series.filter(|(labels, _)| chosen(labels)).filter_map(|(_, value)| value.parse::<f64>().ok()).sum()
}
