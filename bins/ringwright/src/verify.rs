//! `ringwright verify`: runs a change on the simulator under every fault.

use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};
use ringwright_planner::Block;
use ringwright_sim::{Failure, Fault, Verification};
use serde_json::{Value, json};

use crate::{
    change::{self, Change, Output},
    exit::{Outcome, Stop, print},
    plan::{assumed, table},
};

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    #[command(flatten)]
    change: change::Args,
    /// How many random combinations of faults to try after the single ones.
    #[arg(long, default_value_t = 1000)]
    combinations: u32,
    /// The seed that victims and combinations follow from.
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// The seconds after which no further run of a cluster's change begins; 0 is no limit.
    #[arg(long, value_name = "SECONDS", default_value_t = 60)]
    time_limit: u32,
}

/// How often progress is told where there is no terminal to draw on.
const LINE_EVERY: Duration = Duration::from_secs(5);

struct Report {
    change: Change,
    /// What is refused even when nothing goes wrong.
    blocked: Vec<Block>,
    result: Result<Verification, Failure>,
}

pub async fn run(args: &Args) -> Result<Outcome, Stop> {
    let reports: Vec<_> = args.change.changes().await?.into_iter().map(|change| verify(args, change)).collect();
    print(&match args.change.output {
        Output::Json => format!("{:#}", json!({"clusters": reports.iter().map(as_json).collect::<Vec<_>>()})),
        Output::Table => reports.iter().map(as_text).collect::<Vec<_>>().join("\n\n"),
    })?;
    let fine = reports.iter().all(|report| report.blocked.is_empty() && report.result.is_ok());
    Ok(if fine { Outcome::Fine } else { Outcome::BlockedOrViolated })
}

fn verify(args: &Args, mut change: Change) -> Report {
    // The bar draws on standard error, and only if that is a terminal.
    let style = ProgressStyle::with_template("{msg} {wide_bar} {pos}/{len} runs, {eta} left")
        .unwrap_or_else(|_| ProgressStyle::default_bar());
    let bar = ProgressBar::no_length().with_style(style).with_message(change.names.resource().to_owned());
    let blocked = change.scenario.plan().map(|plan| plan.blocked).unwrap_or_default();
    let limit = if args.time_limit == 0 { Duration::MAX } else { Duration::from_secs(args.time_limit.into()) };
    let mut last_line: Option<Instant> = None;
    let result = change.scenario.verify_within(limit, args.combinations as usize, args.seed, |done, total| {
        bar.set_length(total as u64);
        bar.set_position(done as u64);
        if bar.is_hidden() && last_line.is_none_or(|last| last.elapsed() >= LINE_EVERY) {
            eprintln!("{}: {done} of {total} runs", bar.message());
            last_line = Some(Instant::now());
        }
    });
    bar.finish_and_clear();
    change.notes.splice(0..0, change.scenario.assumptions());
    Report { change, blocked, result }
}

fn as_json(Report { change, blocked, result }: &Report) -> Value {
    let runs = result.as_ref().ok().map(|done| {
        json!({"passes": done.passes, "singleFaults": done.single_faults, "combinations": done.combinations, "untried": done.untried, "endedBlocked": done.blocked})
    });
    let violation = result.as_ref().err().map(|failure| json!({"invariant": failure.invariant.to_string(), "message": failure.detail, "trace": failure.trace}));
    json!({
        "name": change.names.resource(),
        "namespace": change.names.namespace(),
        "assumptions": change.notes,
        "blocked": blocked,
        "runs": runs,
        "violation": violation,
    })
}

fn as_text(Report { change, blocked, result }: &Report) -> String {
    let mut parts = vec![format!("Cluster {}/{}", change.names.namespace(), change.names.resource())];
    parts.extend(blocked.iter().map(|block| format!("Blocked ({}): {}", block.reason, block.message)));
    match result {
        Err(failure) => parts.push(failure.to_string()),
        Ok(Verification { passes, single_faults, combinations, untried, blocked, coverage, .. }) => {
            parts.push(table(
                ["FAULT", "TIMES"],
                Fault::ALL.iter().map(|fault| [fault.to_string(), coverage.strikes(*fault).to_string()]),
            ));
            let runs = single_faults + combinations;
            let spread = if *untried == 0 { "at each of" } else { "spread over" };
            parts.push(format!(
                "No violation in {runs} simulated runs: {single_faults} with one fault, {spread} {passes} passes, and \
                 {combinations} with several.\n{} settled, and {blocked} ended Blocked for a true reason, such as a lost disk.",
                runs - blocked
            ));
            parts.extend((*untried > 0).then(|| {
                format!(
                    "The time ran out with {untried} of {} runs untried; --time-limit 0 makes them all.",
                    runs + untried
                )
            }));
        }
    }
    parts.push(assumed(&change.notes));
    parts.join("\n\n")
}
