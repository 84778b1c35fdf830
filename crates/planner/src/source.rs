//! Which version of a resource something came from.

use serde::{Deserialize, Serialize};

use crate::{Timestamp, Uid};

/// One generation of one resource.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Source {
    /// The resource's UID, which changes when it is deleted and applied again.
    pub uid: Uid,
    /// When the resource was created. UIDs have no order; this gives them one.
    pub created: Timestamp,
    /// The resource's generation.
    pub generation: i64,
}

impl Source {
    /// Names a generation of a resource.
    pub fn new(uid: Uid, created: Timestamp, generation: i64) -> Self {
        Self { uid, created, generation }
    }
}
