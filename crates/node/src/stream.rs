//! What every connection is.

use tokio::io::{AsyncRead, AsyncWrite};

/// A connection's bytes, in both directions.
pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}
