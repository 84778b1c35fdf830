//! `ringwright convert`: other operators' manifests as ours.

use std::{
    fs::File,
    io::Write,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use ringwright_convert::{Conversion, Converter};

use crate::exit::{Outcome, Stop, print};

#[derive(clap::Args)]
#[command(
    after_help = "The manifests go to standard output. What was left out, added or changed goes to standard error."
)]
pub struct Args {
    /// YAML or JSON files; `-` is standard input. Datacenters of one cluster are merged.
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// A full 4.1 or 5.0 version, such as 5.0.9, to use in place of the manifests'.
    #[arg(long, value_name = "VERSION")]
    cassandra_version: Option<String>,
}

fn read(converter: Converter, file: &Path) -> Result<Converter> {
    if file == "-" {
        return Ok(converter.read("standard input", std::io::stdin())?);
    }
    let reader = File::open(file).with_context(|| format!("cannot read {file:?}"))?;
    Ok(converter.read(&file.to_string_lossy(), reader)?)
}

fn convert(args: &Args) -> Result<Conversion> {
    let mut converter = Converter::new();
    if let Some(version) = &args.cassandra_version {
        converter = converter.with_cassandra_version(version);
    }
    Ok(args.files.iter().try_fold(converter, |converter, file| read(converter, file))?.convert()?)
}

pub fn yaml(cluster: &ringwright_api::CassandraCluster) -> Result<String> {
    // The end of a block scalar would be lost when the output is trimmed.
    Ok(serde_saphyr::to_string_with_options(cluster, serde_saphyr::ser_options! { prefer_block_scalars: false })?)
}

pub fn run(args: &Args) -> Result<Outcome, Stop> {
    let conversion = convert(args).map_err(Stop::BadInput)?;
    let documents: Result<Vec<_>, _> = conversion.clusters.iter().map(yaml).collect();
    print(&documents.map_err(Stop::Unknown)?.join("---\n"))?;
    // Last, so that a terminal shows them below the manifests. A reader that has gone is no error.
    let _ = conversion.notes.iter().try_for_each(|note| writeln!(std::io::stderr(), "{note}"));
    Ok(Outcome::Fine)
}
