//! Scenarios on real Kubernetes with real Cassandra.

pub mod backends;
pub mod cold_start;
pub mod datacenters;
pub mod delete_and_restore;
pub mod demo;
pub mod down_to_one;
pub mod drain;
pub mod encryption;
mod evidence;
mod hands;
pub mod interrupted;
pub mod lifecycle;
pub mod namespaces;
mod operator;
mod outsider;
pub mod racks;
pub mod replace;
pub mod rollout;
pub mod scale;
pub mod security;
pub mod space;
mod status;
pub mod tasks;
mod tls;
pub mod upgrade;
pub mod volumes;
mod workload;
