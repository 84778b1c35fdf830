//! `ringwright validate`, and the reading of manifests for the other commands.

use std::path::{Path, PathBuf};

use anyhow::anyhow;
use ringwright_api::{CassandraCluster, LoadError, MAX_LIVE_NODES};

use crate::exit::{Outcome, Stop, print};

#[derive(clap::Args)]
pub struct Args {
    /// YAML or JSON files; `-` is standard input.
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
}

pub fn load(file: &Path) -> Result<Vec<CassandraCluster>, LoadError> {
    if file == "-" {
        ringwright_api::load_reader("standard input", std::io::stdin())
    } else {
        ringwright_api::load_file(file)
    }
}

/// Says so if a cluster can be planned, but is too large to be run.
pub fn size_warning(cluster: &CassandraCluster) -> Option<String> {
    (cluster.goal().size() > MAX_LIVE_NODES)
        .then(|| format!("the operator runs at most {MAX_LIVE_NODES} nodes in a cluster, and would refuse this one"))
}

pub fn run(args: &Args) -> Result<Outcome, Stop> {
    let mut errors = Vec::new();
    for file in &args.files {
        match load(file) {
            Ok(clusters) => clusters.iter().try_for_each(|cluster| {
                let (names, goal) = (cluster.names(), cluster.goal());
                let (nodes, racks) = (goal.size(), cluster.spec.racks().len());
                let warning = size_warning(cluster).map(|warning| format!("; but {warning}")).unwrap_or_default();
                print(&format!(
                    "{}: {}/{} is valid: {nodes} node(s) in {racks} rack(s){warning}",
                    file.display(),
                    names.namespace(),
                    names.resource()
                ))
            })?,
            Err(error) => errors.push(format!("{:#}", anyhow!(error))),
        }
    }
    if errors.is_empty() { Ok(Outcome::Fine) } else { Err(Stop::BadInput(anyhow!(errors.join("\n")))) }
}
