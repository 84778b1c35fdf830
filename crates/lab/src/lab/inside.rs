//! What differs for a process that runs inside the lab.

use std::{
    env,
    ffi::OsString,
    path::{Path, PathBuf},
};

use anyhow::Result;

use super::images;
use crate::{host, tools};

pub const INSIDE: &str = "RINGWRIGHT_INSIDE_LAB";

/// Whether this process was started by [`run_inside`](super::run_inside) or `lab exec`.
pub fn is_inside() -> bool {
    env::var_os(INSIDE).is_some()
}

/// `PATH` inside the lab: the operator's binary, the Kubernetes tools, then the caller's.
pub fn path() -> Result<OsString> {
    let operator = env::var_os(images::OPERATOR_VARIABLE).map(PathBuf::from);
    let operator = operator.and_then(|binary| binary.parent().map(Path::to_owned));
    Ok(env::join_paths(operator.into_iter().chain([tools::kubernetes()?]).chain(host::search_path()))?)
}
