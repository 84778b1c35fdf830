//! One module for each thing that an administrator would name. Each function maps facts to a proposal, and knows of no
//! other workflow. The schedule has their order.

pub mod absence;
pub mod adoption;
pub mod backup;
pub mod balancers;
pub mod budget;
pub mod calls;
pub mod copies;
pub mod dead_joiners;
pub mod decommission;
pub mod encryption;
pub mod fixed_values;
pub mod found;
pub mod join;
pub mod keyspaces;
pub mod logins;
pub mod maintenance;
pub mod members;
pub mod pods;
pub mod recovery;
pub mod removal;
pub mod repair;
pub mod replacement;
pub mod replication;
pub mod restore;
pub mod roles;
pub mod rollout;
mod segments;
mod shared;
pub mod stop;
pub mod tasks;
pub mod trial;
pub mod upgrade;
pub mod volumes;
