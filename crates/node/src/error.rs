//! What can go wrong, sorted by what the caller may do next.

use std::net::IpAddr;

/// A failed call. No variant holds a secret.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the fields are the same throughout: who was asked, and what happened")]
pub enum NodeError {
    /// Nothing was sent. Trying again is safe.
    #[error("cannot reach {node}: {detail}")]
    NotSent { node: IpAddr, detail: String },
    /// The caller has kept the request back, because something that it requires does not hold.
    #[error("nothing was sent to {node}: {detail}")]
    Withheld { node: IpAddr, detail: String },
    /// The node may be acting on the request. Look at it before trying again.
    #[error("{node} gave no usable answer: {detail}")]
    OutcomeUnknown { node: IpAddr, detail: String },
    /// The node said no, or the work failed.
    #[error("{node} answered: {detail}")]
    Refused { node: IpAddr, detail: String },
    /// This backend cannot do that.
    #[error("the {backend} backend cannot {operation}")]
    Unsupported { backend: &'static str, operation: &'static str },
    /// The client could not be built.
    #[error("cannot set up the client: {0}")]
    Setup(String),
}

impl NodeError {
    pub(crate) fn refused(node: IpAddr, detail: impl Into<String>) -> Self {
        Self::Refused { node, detail: detail.into() }
    }

    pub(crate) fn not_sent(node: IpAddr, detail: impl Into<String>) -> Self {
        Self::NotSent { node, detail: detail.into() }
    }

    pub(crate) fn no_certificate(node: IpAddr) -> Self {
        Self::not_sent(node, "there is no certificate for its management port")
    }

    pub(crate) fn unknown(node: IpAddr, detail: impl Into<String>) -> Self {
        Self::OutcomeUnknown { node, detail: detail.into() }
    }
}
