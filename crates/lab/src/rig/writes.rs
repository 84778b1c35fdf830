//! The stand-in kubelet writes from a cache, so its object may have gone or changed.

use anyhow::Result;

pub(super) fn unless_gone<T>(outcome: kube::Result<T>) -> Result<()> {
    match outcome {
        Err(kube::Error::Api(error)) if matches!(error.code, 404 | 409 | 422) => Ok(()),
        outcome => Ok(outcome.map(drop)?),
    }
}
