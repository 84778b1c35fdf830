//! How a command ends.

use std::{
    io::{ErrorKind, Write},
    process::ExitCode,
};

/// The command found out what it was asked.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Outcome {
    Fine,
    BlockedOrViolated,
}

/// The command did not.
pub enum Stop {
    BadInput(anyhow::Error),
    Unknown(anyhow::Error),
}

impl From<ringwright_api::LoadError> for Stop {
    fn from(error: ringwright_api::LoadError) -> Self {
        Self::BadInput(error.into())
    }
}

pub fn code(ending: Result<Outcome, Stop>) -> ExitCode {
    let (code, error) = match ending {
        Ok(Outcome::Fine) => return ExitCode::SUCCESS,
        Ok(Outcome::BlockedOrViolated) => return ExitCode::from(1),
        Err(Stop::BadInput(error)) => (2, error),
        Err(Stop::Unknown(error)) => (3, error),
    };
    describe(&error).lines().for_each(|line| eprintln!("error: {}", crate::inert::line(line)));
    ExitCode::from(code)
}

/// An error with its causes.
pub fn describe(error: &anyhow::Error) -> String {
    // Some errors already quote their cause.
    let mut causes: Vec<_> = error.chain().map(ToString::to_string).collect();
    causes.dedup_by(|cause, wrapper| wrapper.contains(&**cause));
    causes.join(": ")
}

/// Writes to standard output. A reader that has seen enough, such as `head`, is no error.
pub fn print(text: &str) -> Result<(), Stop> {
    match writeln!(std::io::stdout(), "{}", text.trim_end()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(Stop::Unknown(error.into())),
        _ => Ok(()),
    }
}
