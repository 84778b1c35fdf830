//! `ringwright plan`: prints what the planner does on the simulator.

use anyhow::Context;
use comfy_table::{Table, presets::NOTHING};
use ringwright_api::names::Names;
use ringwright_sim::{Plan, PlannedStep, RackChange};
use serde_json::{Value, json};

use crate::{
    change::{Args, Change, Output},
    exit::{Outcome, Stop, print},
};

pub async fn run(args: &Args) -> Result<Outcome, Stop> {
    let mut plans = Vec::new();
    for Change { names, scenario, notes } in args.changes().await? {
        let mut plan = scenario
            .plan()
            .with_context(|| format!("cannot work out a plan for {}", names.resource()))
            .map_err(Stop::Unknown)?;
        plan.assumptions.extend(notes);
        plans.push((names, plan));
    }
    print(&match args.output {
        Output::Json => format!(
            "{:#}",
            json!({"clusters": plans.iter().map(|(names, plan)| as_json(names, plan)).collect::<Vec<_>>()})
        ),
        Output::Table => plans.iter().map(|(names, plan)| as_text(names, plan)).collect::<Vec<_>>().join("\n\n"),
    })?;
    Ok(if plans.iter().all(|(_, plan)| plan.blocked.is_empty()) { Outcome::Fine } else { Outcome::BlockedOrViolated })
}

fn as_json(names: &Names, plan: &Plan) -> Value {
    let step = |PlannedStep { action, slot, wave, reason, .. }: &PlannedStep| {
        json!({
            "action": action,
            "datacenter": slot.rack.datacenter,
            "rack": slot.rack.name,
            "ordinal": slot.ordinal,
            "pod": names.pod(slot),
            "wave": wave,
            "reason": reason,
        })
    };
    let rack = |RackChange { rack, before, after, .. }: &RackChange| json!({"datacenter": rack.datacenter, "rack": rack.name, "before": before, "after": after});
    json!({
        "name": names.resource(),
        "namespace": names.namespace(),
        "assumptions": plan.assumptions,
        "racks": plan.racks.iter().map(rack).collect::<Vec<_>>(),
        "steps": plan.steps.iter().map(step).collect::<Vec<_>>(),
        "blocked": plan.blocked,
    })
}

pub fn table<const N: usize>(header: [&str; N], rows: impl Iterator<Item = [String; N]>) -> String {
    let mut table = Table::new();
    table.load_style(NOTHING).set_header(header).add_rows(rows);
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    table.trim_fmt()
}

pub fn assumed(assumptions: &[String]) -> String {
    assumptions.iter().fold("Assumed:".to_owned(), |text, assumption| format!("{text}\n  - {assumption}"))
}

pub fn as_text(names: &Names, plan: &Plan) -> String {
    let racks = plan.racks.iter().map(|one| {
        [one.rack.datacenter.to_string(), one.rack.name.to_string(), one.before.to_string(), one.after.to_string()]
    });
    let steps = plan
        .steps
        .iter()
        .map(|step| [step.wave.to_string(), step.action.to_string(), names.pod(&step.slot), step.reason.clone()]);
    let mut parts = vec![
        format!("Cluster {}/{}", names.namespace(), names.resource()),
        table(["DATACENTER", "RACK", "BEFORE", "AFTER"], racks),
    ];
    parts.push(if plan.steps.is_empty() {
        "No steps.".to_owned()
    } else {
        table(["WAVE", "ACTION", "POD", "REASON"], steps)
    });
    parts.extend(plan.blocked.iter().map(|block| format!("Blocked ({}): {}", block.reason, block.message)));
    parts.push(assumed(&plan.assumptions));
    parts.join("\n\n")
}
