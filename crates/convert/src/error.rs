//! Why a conversion fails.

/// Why nothing was converted.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A file cannot be read.
    #[error("cannot read {file}")]
    #[non_exhaustive]
    Unreadable {
        /// The file's name.
        file: String,
        /// The cause.
        source: std::io::Error,
    },
    /// The input is malformed, or asks for a cluster that Ringwright cannot run.
    #[error("{}", messages.join("\n"))]
    #[non_exhaustive]
    Refused {
        /// One line per problem, with the file and the field where there is one.
        messages: Vec<String>,
    },
}

impl Error {
    pub(crate) fn refused(message: String) -> Self {
        Self::Refused { messages: vec![message] }
    }
}
