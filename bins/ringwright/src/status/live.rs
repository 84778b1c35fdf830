//! Adds to a sheet what the nodes say, and what the planner would do from there.

use std::collections::BTreeSet;

use anyhow::{Result, anyhow, bail};
use ringwright_api::names::Names;
use ringwright_planner::{
    DiskUse, Goal, Ledger, Milestone, Observation, Slot,
    overview::{self, NodeLine, Overview, Progress},
    report,
};
use ringwright_sim::{PlannedStep, Scenario};

use super::sheet::{Node, Sheet, Step, Stream};

/// Beyond this many, silent nodes are only counted.
const NAMED_SILENCES: usize = 5;

pub struct Live {
    ledger: Option<Ledger>,
    seen: Observation,
    overview: Overview,
}

impl Live {
    /// Fails if every node is silent. They may only be so towards us, and would all be shown as down.
    pub fn new(ledger: Option<Ledger>, seen: Observation, overview: Overview) -> Result<Self> {
        let is_blind = seen.pods.values().all(|pod| pod.node.is_none())
            && ledger.as_ref().is_some_and(|ledger| !ledger.members.is_empty());
        if let Some(why) = seen.pods.values().find_map(|pod| pod.silence.as_ref()).filter(|_| is_blind) {
            bail!("no node can be read from here: {why}");
        }
        Ok(Self { ledger, seen, overview })
    }

    pub fn show_ring(&self, sheet: &mut Sheet, names: &Names) {
        let pods = |slots: BTreeSet<Slot>| slots.iter().map(|slot| names.pod(slot)).collect();
        let stream = |Progress { operation, bytes, total, senders, receivers, .. }| Stream {
            operation: operation.to_string(),
            bytes,
            total_bytes: total,
            from: pods(senders),
            to: pods(receivers),
        };
        let node = |line: NodeLine| Node {
            datacenter: line.datacenter.map(|name| name.to_string()),
            rack: line.rack.map(|name| name.to_string()),
            pod: line.member.as_ref().map(|(slot, _)| names.pod(slot)),
            state: line.member.map(|(_, state)| state.to_string()),
            code: line.code,
            address: line.address.map(|address| address.to_string()),
            host_id: line.host.map(|host| host.to_string()),
            load_bytes: line.load,
            disk_bytes: line.disk.map(|disk| disk.size),
            disk_free_bytes: line.disk.map(|disk| disk.free),
            disk_used_percent: line.disk.map(DiskUse::percent),
            tokens: line.tokens,
            owns: line.owns,
        };
        let Self { ledger, seen, overview } = self;
        sheet.seen_by = overview.view.as_ref().map(|(slot, _)| names.pod(slot));
        let lines = overview::nodes(ledger.as_ref(), seen, overview);
        let tight = lines
            .iter()
            .filter_map(|line| Some((line.disk.filter(|disk| disk.is_tight())?.percent(), &line.member.as_ref()?.0)));
        sheet.warnings.extend(tight.clone().max().map(|(percent, slot)| {
let others = Some(tight.count() - 1).filter(|more| *more > 0).map(|more| format!(" and {more} more"));
format!("a large compaction may soon find no room on {} ({percent}% full){}\nraise spec.storage.size or maxSize, clear snapshots, or add nodes", names.pod(slot), others.unwrap_or_default())
}));
        sheet.nodes = lines.into_iter().map(node).collect();
        sheet.streams =
            (!overview.transfers.is_empty()).then(|| overview::progress(overview).into_iter().map(stream).collect());

        let mut silences = seen.pods.iter().filter(|(_, pod)| pod.node.is_none()).filter_map(|(slot, pod)| {
            Some(format!("{} does not answer: {}", names.pod(slot), pod.problem.as_ref().or(pod.silence.as_ref())?))
        });
        sheet.notes.extend(silences.by_ref().take(NAMED_SILENCES));
        sheet.notes.extend(Some(silences.count()).filter(|more| *more > 0).map(|more| format!("nor do {more} more")));
        sheet.notes.extend(overview.gaps.iter().cloned());
        if overview.needs_keyspace {
            sheet.notes.push("ownership differs between keyspaces; name one with --keyspace".to_owned());
        }
    }

    pub fn show_next(self, sheet: &mut Sheet, names: &Names, goal: Result<Goal>) -> Result<()> {
        if sheet.ready && sheet.tasks.is_empty() {
            sheet.next = Some(Vec::new());
            return Ok(());
        }
        let members = self.ledger.iter().flat_map(|ledger| report(ledger, &self.seen).members);
        let mut working: BTreeSet<_> = members.filter(|member| member.working).map(|member| member.slot).collect();
        let plan = Scenario::new(goal?).starting_from_observation(self.ledger, self.seen).plan();
        let plan = plan.map_err(|failure| anyhow!(failure.detail))?;
        if let Some(block) = plan.blocked.first().filter(|_| sheet.blocked.is_empty()) {
            if plan.steps.is_empty() {
                sheet.notes.push(format!("no step can be planned: {}", block.message));
                return Ok(());
            }
            sheet.notes.push(format!("after these steps: {}", block.message));
        }
        // The simulated operator has just started, and so sends again the work that the real one is waiting for.
        let is_repeat = |step: &&PlannedStep| step.action != Milestone::DeleteVolume && working.remove(&step.slot);
        let step = |PlannedStep { action, slot, reason, .. }: &PlannedStep| Step {
            action: action.to_string(),
            pod: names.pod(slot),
            reason: reason.clone(),
        };
        sheet.next = Some(plan.steps.iter().skip_while(is_repeat).map(step).collect());
        Ok(())
    }
}
