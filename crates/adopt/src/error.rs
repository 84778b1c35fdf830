//! Why an adoption does not go on.

/// Why an adoption does not go on.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Each of these stands in the way, and names its way out.
    #[error("{}", .0.join("\n"))]
    Refused(Vec<String>),
    /// Kubernetes or a node did not do what it was asked. The command can be repeated.
    #[error("{0}")]
    Failed(String),
}

impl Error {
    pub(crate) fn refused(message: impl Into<String>) -> Self {
        Self::Refused(vec![message.into()])
    }
}
