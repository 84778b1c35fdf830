//! Scenarios on real Kubernetes with real Cassandra.

pub mod backends;
pub mod demo;
pub mod down_to_one;
mod evidence;
pub mod interrupted;
pub mod lifecycle;
pub mod namespaces;
mod operator;
pub mod scale;
pub mod space;
mod workload;
