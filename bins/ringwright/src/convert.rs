//! `ringwright convert`: other operators' manifests as ours.

use crate::exit::{Outcome, Stop};

#[derive(clap::Args)]
pub struct Args {}

pub fn run(_: &Args) -> Result<Outcome, Stop> {
    Err(Stop::Unknown(anyhow::anyhow!("this build cannot convert manifests yet")))
}
