//! Completion of commands and flags: a script for a shell, or answers for kubectl.

use std::ffi::OsString;

use clap::{Arg, Command};
use clap_complete::Shell;

use crate::exit::{Outcome, Stop, print};

#[derive(clap::Args)]
pub struct Args {
    /// The shell.
    shell: Shell,
}

pub fn script(args: &Args, mut command: Command) -> Result<Outcome, Stop> {
    // The generator panics if it cannot write, as when its reader has gone.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut command, "ringwright", &mut script);
    print(&String::from_utf8_lossy(&script)).map(|()| Outcome::Fine)
}

/// kubectl passes the words after `kubectl ringwright`, the last of them unfinished. It takes a candidate on each
/// line, and then `:4` for no file names or `:0` for the shell's own guess.
pub fn for_kubectl(mut command: Command, words: impl Iterator<Item = OsString>) -> Result<Outcome, Stop> {
    command.build();
    let mut words: Vec<_> = words.map(|word| word.to_string_lossy().into_owned()).collect();
    let unfinished = words.pop().unwrap_or_default();
    let command = words.first().and_then(|name| command.find_subcommand(name)).unwrap_or(&command);
    let is_named = |arg: &Arg, word: &String| {
        arg.get_long().is_some_and(|long| *word == format!("--{long}"))
            || arg.get_short().is_some_and(|short| *word == format!("-{short}"))
    };
    let awaited = words
        .last()
        .and_then(|word| command.get_arguments().find(|arg| arg.get_action().takes_values() && is_named(arg, word)));
    let values = |arg: &Arg| arg.get_possible_values().into_iter().map(|value| value.get_name().to_owned());
    let mut candidates: Vec<String> = match awaited {
        Some(arg) => values(arg).collect(),
        None if unfinished.starts_with('-') => {
            let shown = command.get_arguments().filter(|arg| !arg.is_hide_set());
            shown.filter_map(|arg| Some(format!("--{}", arg.get_long()?))).collect()
        }
        None => {
            let names = command.get_subcommands().filter(|sub| !sub.is_hide_set()).map(|sub| sub.get_name().to_owned());
            names.chain(command.get_positionals().flat_map(values)).collect()
        }
    };
    let directive = if candidates.is_empty() { ":0" } else { ":4" };
    candidates.retain(|candidate| candidate.starts_with(&unfinished));
    candidates.push(directive.to_owned());
    print(&candidates.join("\n")).map(|()| Outcome::Fine)
}
