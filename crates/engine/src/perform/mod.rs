//! The second part of a pass: every write to Kubernetes, and every command to a node.

mod action;
mod call;
mod certificates;
mod history;
mod labels;
mod schedules;
mod supporting;
