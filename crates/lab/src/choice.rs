//! Environment variables that narrow a scenario to some of its parts.

use anyhow::{Context, Result};

/// The parts that `choice`, the value of `variable`, names with commas between them. `None` if it is empty.
pub(crate) fn chosen<'a, T>(
    variable: &str,
    choice: &str,
    parts: impl Iterator<Item = &'a T> + Clone,
    name_of: fn(&T) -> &str,
) -> Result<Option<Vec<&'a T>>> {
    if choice.is_empty() {
        return Ok(None);
    }
    let known = parts.clone().map(name_of).collect::<Vec<_>>().join(", ");
    let named = |name| {
        let found = parts.clone().find(|part| name_of(part) == name);
        found.with_context(|| format!("{variable} names `{name}`, which is none of {known}"))
    };
    choice.split(',').map(named).collect::<Result<_>>().map(Some)
}
