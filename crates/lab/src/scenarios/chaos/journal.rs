//! Prints what happens as it happens, and counts the edits and faults.

use std::{cell::RefCell, collections::BTreeMap, fmt::Display, time::Instant};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Edit,
    OperatorKilled,
    OperatorFrozen,
    ApiServerRestarted,
    KilledMidStream,
    Evicted,
    CutOff,
    Wiped,
}

const NAMES: [(Kind, &str); 8] = [
    (Kind::Edit, "spec edited"),
    (Kind::OperatorKilled, "operator killed"),
    (Kind::OperatorFrozen, "operator frozen"),
    (Kind::ApiServerRestarted, "API server restarted"),
    (Kind::KilledMidStream, "Cassandra killed mid-stream"),
    (Kind::Evicted, "pod evicted"),
    (Kind::CutOff, "worker cut off"),
    (Kind::Wiped, "disk wiped"),
];

pub struct Journal {
    start: Instant,
    counts: RefCell<BTreeMap<Kind, usize>>,
}

impl Journal {
    pub fn begin() -> Self {
        Self { start: Instant::now(), counts: RefCell::default() }
    }

    pub fn say(&self, text: impl Display) {
        let seconds = self.start.elapsed().as_secs();
        println!("   {:>2}:{:02} {text}", seconds / 60, seconds % 60);
    }

    pub fn count(&self, kind: Kind, text: impl Display) {
        *self.counts.borrow_mut().entry(kind).or_default() += 1;
        self.say(format_args!("{} {text}", if kind == Kind::Edit { "EDIT " } else { "FAULT" }));
    }

    /// Names every kind, so that one which a short run did not reach shows as 0.
    pub fn totals(&self) -> String {
        let counts = self.counts.borrow();
        NAMES.map(|(kind, name)| format!("{name} {}", counts.get(&kind).unwrap_or(&0))).join(", ")
    }
}
