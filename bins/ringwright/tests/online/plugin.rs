//! The kubectl plugin, and completions.

use std::{
    path::{Path, PathBuf},
    process::Command,
};

use crate::{BINARY, run};

/// The binary under another name.
fn installed_as(name: &str) -> PathBuf {
    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name).with_extension(std::env::consts::EXE_EXTENSION);
    let _ = std::fs::remove_file(&path);
    std::fs::hard_link(BINARY, &path).expect("both are in the target folder");
    path
}

#[test]
fn as_a_plugin_it_goes_by_kubectls_name() {
    let (_, help) = run(Command::new(installed_as("kubectl-ringwright")).args(["status", "--help"]));
    assert!(help.contains("Usage: kubectl ringwright status"), "{help}");
}

#[test]
fn kubectl_is_given_commands_flags_and_values_to_complete() {
    let completer = installed_as("kubectl_complete-ringwright");
    let cases = [
        ("st", "status\n:4\n"),
        ("status --w", "--watch\n:4\n"),
        ("status --watch -o ", "table\njson\n:4\n"),
        ("completions z", "zsh\n:4\n"),
        ("plan --to ", ":0\n"),
    ];
    for (words, expected) in cases {
        assert_eq!(run(Command::new(&completer).args(words.split(' '))), (Some(0), expected.to_owned()), "{words}");
    }
}

#[test]
fn every_shell_gets_a_script_that_knows_the_flags() {
    for shell in ["bash", "zsh", "fish", "powershell", "elvish"] {
        let (code, script) = run(Command::new(BINARY).args(["completions", shell]));
        assert!(code == Some(0) && script.contains("all-namespaces"), "{shell}");
    }
}
