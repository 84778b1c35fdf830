//! Keeps the roles and their Secrets from pass to pass, since each reading is a login and a request for each Secret.

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, Instant},
};

use k8s_openapi::api::core::v1::Secret;
use parking_lot::Mutex;
use ringwright_node::Credentials;
use ringwright_planner::{
    Name,
    declared::{DeclaredRole, Roles},
    observation::CallState,
};

/// How long a change by hand, of a role or of its Secret, can go unseen.
const LIFE: Duration = Duration::from_secs(30);
const LIFE_OF_A_FAILURE: Duration = Duration::from_secs(5);

/// What a reading holds for. The end of a call changes it, so that the next decision follows from a new one.
#[derive(PartialEq)]
pub(crate) struct Occasion {
    pub declared: Vec<DeclaredRole>,
    pub calls: Vec<(u64, Option<CallState>)>,
    pub schema: Option<Name>,
}

/// A role's Secret, as it was read.
pub(crate) struct RoleLogin {
    pub secret: Secret,
    pub credentials: Credentials,
    /// The hash in Cassandra that was compared with the password, and whether they agree.
    pub checked: Option<(String, bool)>,
}

pub(crate) struct Reading {
    pub roles: Result<Arc<Roles>, String>,
    /// By the name of the role's resource.
    pub logins: BTreeMap<Name, RoleLogin>,
}

#[derive(Default)]
pub(crate) struct KeptRoles(Mutex<Kept>);

#[derive(Default)]
struct Kept {
    reading: Option<Arc<Reading>>,
    holds: Option<(Occasion, Instant)>,
}

impl KeptRoles {
    /// The last reading, however old.
    pub fn last(&self) -> Option<Arc<Reading>> {
        self.0.lock().reading.clone()
    }

    pub fn recall(&self, occasion: &Occasion) -> Option<Arc<Reading>> {
        let kept = self.0.lock();
        let holds = kept.holds.as_ref().is_some_and(|(known, until)| known == occasion && Instant::now() < *until);
        kept.reading.clone().filter(|_| holds)
    }

    pub fn keep(&self, occasion: Occasion, reading: &Arc<Reading>) {
        let until = Instant::now() + if reading.roles.is_ok() { LIFE } else { LIFE_OF_A_FAILURE };
        *self.0.lock() = Kept { reading: Some(Arc::clone(reading)), holds: Some((occasion, until)) };
    }

    /// Something that was read has changed.
    pub fn expire(&self) {
        self.0.lock().holds = None;
    }
}
