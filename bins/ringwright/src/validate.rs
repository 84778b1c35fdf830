//! `ringwright validate`, and the reading of manifests for the other commands.

use std::path::{Path, PathBuf};

use anyhow::anyhow;
use kube::ResourceExt;
use ringwright_api::{CassandraCluster, LoadError, MAX_LIVE_NODES, Manifests};

use crate::exit::{Outcome, Stop, print};

#[derive(clap::Args)]
pub struct Args {
    /// YAML or JSON files; `-` is standard input.
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
}

pub fn load(file: &Path) -> Result<Manifests, LoadError> {
    if file == "-" { Manifests::from_reader("standard input", std::io::stdin()) } else { Manifests::from_file(file) }
}

/// Says so if a cluster can be planned, but is too large to be run.
pub fn size_warning(cluster: &CassandraCluster) -> Option<String> {
    (cluster.goal().size() > MAX_LIVE_NODES)
        .then(|| format!("the operator runs at most {MAX_LIVE_NODES} nodes in a cluster, and would refuse this one"))
}

fn findings(all: &Manifests) -> impl Iterator<Item = String> {
    let clusters = all.clusters.iter().map(|cluster| {
        let (names, nodes, racks) = (cluster.names(), cluster.goal().size(), cluster.spec.racks().len());
        let warning = size_warning(cluster).map(|warning| format!("; but {warning}")).unwrap_or_default();
        format!("{}/{} is valid: {nodes} node(s) in {racks} rack(s){warning}", names.namespace(), names.resource())
    });
    let warnings = all.clusters.iter().flat_map(|cluster| {
        let names = cluster.names();
        let line = move |warning| format!("warning: {}/{}: {warning}", names.namespace(), names.resource());
        cluster.warnings().into_iter().map(line)
    });
    let tasks = all.tasks.iter().map(|task| format!("task {} is valid", task.name_any()));
    clusters
        .chain(warnings)
        .chain(tasks)
        .chain(all.keyspaces.iter().map(|keyspace| format!("keyspace {} is valid", keyspace.name_any())))
        .chain(all.roles.iter().map(|role| format!("role {} is valid", role.name_any())))
        .chain(all.schedules.iter().map(|schedule| format!("schedule {} is valid", schedule.name_any())))
}

pub fn run(args: &Args) -> Result<Outcome, Stop> {
    let mut errors = Vec::new();
    for file in &args.files {
        match load(file) {
            Ok(all) => findings(&all).try_for_each(|finding| print(&format!("{}: {finding}", file.display())))?,
            Err(error) => errors.push(format!("{:#}", anyhow!(error))),
        }
    }
    if errors.is_empty() { Ok(Outcome::Fine) } else { Err(Stop::BadInput(anyhow!(errors.join("\n")))) }
}
