//! Whether routine repair keeps a large cluster's deadline, on the simulator.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use ringwright_planner::{DatacenterGoal, Goal, Replication, repair::Table};
use ringwright_sim::{Scenario, Sim};

const NODES: u32 = 300;
const TOKENS: usize = 16;
const KEYSPACES: u64 = 10;
const TABLES: u64 = 20;
const NODE_BYTES: u64 = 1 << 40;
const HOUR: Duration = Duration::from_secs(3600);
/// The operator's slowest poll. It really hears of a segment's end at once.
const POLL: Duration = Duration::from_secs(30);
const DAYS: u32 = 11;
const GROWTH_DAY: u32 = 5;
const LARGEST_RECORD: usize = 512 << 10;

fn goal(nodes: u32) -> Goal {
    Goal::new().with_datacenter("dc1", DatacenterGoal::spread(nodes, ["a", "b", "c"]).with_volume_bytes(2 * NODE_BYTES))
}

fn cluster() -> Sim {
    let names = || (0..KEYSPACES).map(|index| format!("app{index}"));
    let scenario = Scenario::new(goal(NODES)).starting_from(goal(NODES)).with_routine_repair().with_tokens(TOKENS);
    let replicated = |scenario: Scenario, name| scenario.with_keyspace(name, Replication::per_datacenter([("dc1", 3)]));
    let mut sim = names().fold(scenario.with_load(NODE_BYTES), replicated).start();
    // The nth largest table has an nth of the largest's size.
    let all: f64 = (1..=KEYSPACES * TABLES).map(|rank| 1.0 / rank as f64).sum();
    for (name, keyspace) in names().zip(0..) {
        let table = |index| {
            let mut table = Table::new(format!("table_number_{index}"));
            table.bytes = (NODE_BYTES as f64 / all / (keyspace * TABLES + index + 1) as f64) as u64;
            table
        };
        sim.set_tables(name, (0..TABLES).map(table));
    }
    sim
}

pub fn run() -> Result<()> {
    let (mut sim, mut oldest, mut largest) = (cluster(), Duration::ZERO, 0);
    for hour in 0..DAYS * 24 {
        if hour == GROWTH_DAY * 24 {
            sim.edit(goal(NODES + 3));
        }
        sim.pass_time(HOUR, POLL)?;
        let nearest = sim.repair_report().and_then(|report| report.nearest).context("no table has a deadline")?;
        let left = Duration::from_millis(nearest.at.0.saturating_sub(sim.world().now().0));
        oldest = oldest.max(Duration::from_secs(nearest.grace.into()) - left);
        if hour % 24 == 23 {
            println!("     day {}: {} segments so far", hour / 24 + 1, sim.world().repairs().done.len());
        }
        largest = largest.max(serde_json::to_vec(&sim.ledger().context("there is no ledger")?.repairs)?.len());
    }
    let (report, segments) = (sim.repair_report().context("there is no report")?, sim.world().repairs().done.len());
    let days = oldest.div_duration_f64(24 * HOUR);
    println!(
        "   {DAYS} days, {segments} segments; the oldest range reached {days:.2} days, and the record {} KiB",
        largest >> 10
    );
    ensure!(sim.world().members().len() == NODES as usize + 3, "the ring has not grown");
    ensure!(report.fresh + report.due == (KEYSPACES * TABLES) as usize, "some table was never repaired: {report:?}");
    ensure!(days <= 5.0 && largest < LARGEST_RECORD, "that is over half of the grace, or over 512 KiB");
    Ok(())
}
