//! The last part of a pass: telling people what is going on. Nothing is decided from any of it.

pub(crate) mod cluster;
pub(crate) mod declared;
pub(crate) mod metrics;
pub(crate) mod tasks;

pub(crate) use self::cluster::time;
