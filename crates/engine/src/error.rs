//! Why a pass could not finish.

use ringwright_planner::{Block, BlockReason};

/// A failure of the engine.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A request to the API server failed.
    #[error("cannot {what}")]
    Kubernetes {
        /// What was tried.
        what: String,
        /// The cause.
        source: Box<kube::Error>,
    },
    /// Something stands in the way that only a person can remove.
    #[error("{}", .0.message)]
    Blocked(Block),
    /// What was read has changed since. The next pass sees the change.
    #[error("{0} has changed since it was read")]
    Outdated(String),
    /// A node client cannot be used.
    #[error(transparent)]
    Node(#[from] ringwright_node::NodeError),
    /// The engine or its machine is at fault.
    #[error("{0}")]
    Internal(String),
}

impl Error {
    pub(crate) fn blocked(reason: BlockReason, message: String) -> Self {
        Self::Blocked(Block::new(reason, message))
    }

    /// Sorts a failed request by what has to happen next.
    pub(crate) fn request(what: String, source: kube::Error) -> Self {
        match &source {
            kube::Error::Api(status) if matches!(status.code, 404 | 409) => {
                Self::Outdated(format!("the object to {what}"))
            }
            kube::Error::Api(status) if matches!(status.code, 400 | 403 | 422 | 429) => {
                let cause: String = status.message.chars().take(600).collect();
                Self::blocked(BlockReason::WriteRefused, format!("Kubernetes refuses to {what}: {cause}"))
            }
            _ => Self::Kubernetes { what, source: Box::new(source) },
        }
    }
}

/// Names what a request was for.
pub(crate) trait During<T> {
    fn during(self, what: impl Into<String>) -> Result<T, Error>;
}

impl<T> During<T> for kube::Result<T> {
    fn during(self, what: impl Into<String>) -> Result<T, Error> {
        self.map_err(|source| Error::request(what.into(), source))
    }
}

/// What `cause` says, without the line breaks and stack frames that Cassandra's errors bring.
pub(crate) fn one_line(cause: &impl std::fmt::Display) -> String {
    let text = cause.to_string();
    let is_frame = |line: &&str| line.starts_with("at ") || line.starts_with("... ");
    text.lines().map(str::trim).filter(|line| !line.is_empty() && !is_frame(line)).collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_cause_keeps_its_words_and_loses_its_frames() {
        let trace = "it failed\n\tat org.apache.X(X.java:1)\n\t... 3 more\nCaused by: no space\r\n";
        assert_eq!(super::one_line(&trace), "it failed Caused by: no space");
    }
}
