//! The second part of a pass: every write to Kubernetes, and every command to a node.

mod action;
mod backup;
mod call;
mod certificates;
mod history;
mod labels;
mod restore;
mod roles;
mod schedules;
mod services;
mod store;
mod supporting;
mod trial;
