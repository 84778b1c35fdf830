//! Work that a user asks for once. Tasks that do not conflict run side by side, and the others in order.

mod begin;
mod calls;
mod progress;
mod repair;
mod run;

pub use self::progress::note_progress;
use crate::{
    facts::Facts,
    proposal::{Flow, Propose, several},
};

pub fn go_on(facts: &Facts) -> Flow {
    let open = facts.open_tasks().map(|(task, run)| run::go_on(facts, task, run).for_task(&task.id));
    several(open.chain(facts.unbegun_tasks().map(|task| begin::begin(facts, task).for_task(&task.id))))
}
