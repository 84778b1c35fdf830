//! The Python of the tutorial and of the lab passes its linter and its type checker.

use std::process::Command;

use anyhow::{Result, ensure};

#[test]
fn ruff_and_mypy_find_nothing() -> Result<()> {
    let tools = ringwright_lab::python_checkers()?;
    for (tool, flags) in [
        ("ruff", "check --no-cache"),
        ("ruff", "format --no-cache --check --line-length 120"),
        // The driver has no type annotations of its own.
        ("mypy", "--strict --ignore-missing-imports --cache-dir /dev/null"),
    ] {
        let mut command = Command::new(tools.join(tool));
        command.current_dir("../..").args(flags.split(' ')).args(["docs/examples/app.py", "fixtures/lab/driver.py"]);
        let output = command.output()?;
        ensure!(
            output.status.success(),
            "{tool}: {}",
            String::from_utf8_lossy(&[output.stdout, output.stderr].concat())
        );
    }
    Ok(())
}
