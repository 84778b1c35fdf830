//! Why work on a store has failed.

use std::{io, path::Path};

/// Each says what is wrong, for people, and holds no secret.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The settings or the secrets cannot be used.
    #[error("{0}")]
    Settings(String),
    /// The store is out of reach, or refuses.
    #[error("the store {0}")]
    Store(String),
    /// No backup, or more than one, is the one that was asked for.
    #[error("{0}")]
    NotFound(String),
    /// The backup was made with another key, or there is none.
    #[error("{0}")]
    Key(String),
    /// An object is missing, or is not what was stored.
    #[error("the backup is damaged: {0}")]
    Damaged(String),
    /// A node's files cannot be read or written, or are not what they should be.
    #[error("{0}")]
    Disk(String),
}

impl Error {
    pub(crate) fn on(path: &Path) -> impl Fn(io::Error) -> Self {
        move |error| Self::Disk(format!("{}: {error}", path.display()))
    }
}

impl From<object_store::Error> for Error {
    fn from(error: object_store::Error) -> Self {
        // The library's own text begins with the request and its timing, and has the cause last.
        let cause = std::iter::successors(Some(&error as &dyn std::error::Error), |&error| error.source()).last();
        let cause = cause.map(ToString::to_string).unwrap_or_default();
        let tag = |name: &str| Some(cause.split_once(&format!("<{name}>"))?.1.split(['<', '\n']).next()?.to_owned());
        Self::Store(match (tag("Code"), tag("Message")) {
            (Some(code), message) => format!("refuses with {code}: {}", message.unwrap_or_default()),
            (None, _) => format!("cannot be used: {}", cause.chars().take(300).collect::<String>()),
        })
    }
}

/// Runs work that reads a disk or hashes, so that transfers go on meanwhile.
pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Error> + Send + 'static,
) -> Result<T, Error> {
    tokio::task::spawn_blocking(work).await.map_err(|error| Error::Disk(error.to_string()))?
}
