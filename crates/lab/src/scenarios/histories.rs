//! Seeded random histories on the simulator, in numbers that the test suite has no time for.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use ringwright_sim::{Coverage, History};

#[derive(Default)]
struct Totals {
    coverage: Coverage,
    /// By the first reason.
    blocked: BTreeMap<String, u64>,
    violations: Vec<(u64, String)>,
}

fn run_seeds(seeds: impl Iterator<Item = u64>) -> Totals {
    let mut totals = Totals::default();
    for seed in seeds {
        let history = History::random(seed);
        match history.run() {
            Ok(outcome) => {
                totals.coverage.merge(&outcome.coverage);
                if let Some(block) = outcome.blocked.first() {
                    *totals.blocked.entry(block.reason.to_string()).or_default() += 1;
                }
            }
            Err(failure) => totals.violations.push((seed, format!("{:?}\n{failure}", history.scenario))),
        }
    }
    totals
}

pub fn run(sample: bool) -> Result<()> {
    let count: u64 = if sample { 5_000 } else { 100_000 };
    let threads = std::thread::available_parallelism()?.get();
    let parts = std::thread::scope(|scope| {
        let workers: Vec<_> =
            (0..threads).map(|first| scope.spawn(move || run_seeds((0..count).skip(first).step_by(threads)))).collect();
        workers.into_iter().map(|worker| worker.join().ok().context("a history panicked")).collect::<Result<Vec<_>>>()
    })?;
    let mut all = Totals::default();
    for part in parts {
        all.coverage.merge(&part.coverage);
        part.blocked.into_iter().for_each(|(reason, count)| *all.blocked.entry(reason).or_default() += count);
        all.violations.extend(part.violations);
    }
    let (violated, blocked) = (all.violations.len() as u64, all.blocked.values().sum::<u64>());
    println!("{}", all.coverage);
    println!(
        "{count} histories: {} settled, {blocked} Blocked with no safe step left, {violated} violated",
        count - blocked - violated
    );
    for (reason, blocked) in &all.blocked {
        println!("   {reason}: {blocked}, or {:.2}%", *blocked as f64 * 100.0 / count as f64);
    }
    if !all.violations.is_empty() {
        all.violations.sort_by_key(|(_, story)| story.matches("Fault::").count());
        println!("the seeds: {:?}", all.violations.iter().take(200).map(|(seed, _)| seed).collect::<Vec<_>>());
        all.violations.iter().take(8).for_each(|(seed, story)| println!("\nHistory::random({seed}): {story}"));
        bail!("{violated} histories broke an invariant");
    }
    let (fault, kind, rarest) = all.coverage.pairs().min_by_key(|(.., met)| *met).context("there are no faults")?;
    println!(
        "{} possible pairs of fault and step; the rarest, {fault} at {kind:?}, met {rarest} times",
        all.coverage.pairs().count()
    );
    ensure!(sample || rarest > 0, "a possible pair never met");
    ensure!(blocked * 2 < count, "most histories should settle");
    Ok(())
}
