//! The operator's log, on standard output.

use std::io::IsTerminal;

use anyhow::{Context, Result};
use tracing_subscriber::EnvFilter;

/// The Kubernetes client reports every failed request, and the engine reports those that matter.
const DEFAULT_FILTER: &str = "info,kube_client=off";

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
}

pub fn start(format: Format) -> Result<()> {
    let asked = std::env::var(EnvFilter::DEFAULT_ENV).unwrap_or_default();
    // Later directives win, so a plain level leaves the client quiet.
    let filter = EnvFilter::try_new(format!("{DEFAULT_FILTER},{asked}"))
        .with_context(|| format!("RUST_LOG is `{asked}`, which is not a filter such as `debug`"))?;
    let logs = tracing_subscriber::fmt().with_env_filter(filter).with_target(false);
    match format {
        Format::Text => logs.with_ansi(std::io::stdout().is_terminal()).init(),
        Format::Json => logs.json().flatten_event(true).with_current_span(false).with_span_list(true).init(),
    }
    Ok(())
}
