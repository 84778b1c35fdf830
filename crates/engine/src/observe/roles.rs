//! Adds Cassandra's roles, and the state of the declared ones' Secrets, to what the planner reads.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use kube::ResourceExt;
use ringwright_node::{
    Target,
    cql::{Cql, RoleCatalog},
};
use ringwright_planner::{Name, Observation, declared::Password, ledger::WorkKind, look, observation::CallState};

use crate::{
    Error,
    error::one_line,
    kept_roles::{Occasion, Reading, RoleLogin},
    pass::Pass,
    secrets::{self, read_named},
};

/// A pass has other work to get to.
const DEADLINE: Duration = Duration::from_secs(20);

impl Pass<'_> {
    pub async fn read_roles(&self, seen: &mut Observation) -> Result<(), Error> {
        let (kept, Some(ledger)) = (&self.memory.roles, self.ledger()) else { return Ok(()) };
        let tries = ledger.pending.attempts().filter(|(work, _)| work.kind == WorkKind::Role);
        let calls: Vec<_> = tries.map(|(_, attempt)| (attempt.call, seen.calls.get(&attempt.call).cloned())).collect();
        let is_quiet = calls.iter().all(|(_, state)| *state != Some(CallState::Running));
        let source = look::role_source(&self.goal, ledger, seen).filter(|_| is_quiet);
        let Some((node, pod)) = source.and_then(|(slot, pod)| Some((self.reader().target(slot, pod)?.0, pod))) else {
            kept.expire();
            return Ok(());
        };
        let schema = pod.node.as_ref().and_then(|node| node.schema.clone());
        let occasion = Occasion { declared: self.goal.roles.clone(), calls, schema };
        let reading = match kept.recall(&occasion) {
            Some(reading) => reading,
            None => {
                let reading = Arc::new(self.reading(&node).await?);
                kept.keep(occasion, &reading);
                reading
            }
        };
        seen.roles = Some(reading.roles.clone());
        Ok(())
    }

    async fn reading(&self, node: &Target) -> Result<Reading, Error> {
        let RoleCatalog { mut roles, hashes } = match tokio::time::timeout(DEADLINE, Cql::new().roles(node)).await {
            Ok(Ok(catalog)) => catalog,
            Ok(Err(error)) => return Ok(failed(one_line(&error))),
            Err(_) => return Ok(failed("the node takes too long to answer".to_owned())),
        };
        let (last, mut logins) = (self.memory.roles.last(), BTreeMap::new());
        for role in self.objects.roles.values().filter(|role| role.logs_in()) {
            let (resource, name) = (Name::from(role.name_any()), role.secret_name());
            let secret = match read_named(self.kube, &name).await {
                Err(Error::Blocked(refusal)) => Err(Password::Unusable(refusal.message)),
                secret => secret?.ok_or_else(|| Password::Missing(name.into())),
            };
            let found = secret.and_then(|secret| {
                let credentials = secrets::role::credentials(role, &secret).map_err(Password::Unusable)?;
                Ok(RoleLogin { secret, credentials, checked: None })
            });
            let password = match found {
                Ok(login) => {
                    let earlier = last.as_ref().and_then(|last| last.logins.get(&resource));
                    let login = checked(login, hashes.get(&*role.spec.name), earlier).await?;
                    let is_in_force = login.checked.as_ref().is_some_and(|(_, agree)| *agree);
                    logins.insert(resource.clone(), login);
                    if is_in_force { Password::InForce } else { Password::New }
                }
                Err(fault) => fault,
            };
            roles.passwords.insert(resource, password);
        }
        Ok(Reading { roles: Ok(Arc::new(roles)), logins })
    }
}

fn failed(why: String) -> Reading {
    Reading { roles: Err(why), logins: BTreeMap::new() }
}

/// A comparison is slow on purpose, so it is made once, and off the operator's one thread.
async fn checked(login: RoleLogin, hash: Option<&String>, earlier: Option<&RoleLogin>) -> Result<RoleLogin, Error> {
    let Some(hash) = hash.cloned() else { return Ok(login) };
    let known = earlier.filter(|earlier| earlier.credentials == login.credentials).and_then(|it| it.checked.clone());
    if let Some(known) = known.filter(|(known, _)| *known == hash) {
        return Ok(RoleLogin { checked: Some(known), ..login });
    }
    let compare = move || RoleLogin { checked: Some((hash.clone(), login.credentials.has_hash(&hash))), ..login };
    tokio::task::spawn_blocking(compare).await.map_err(|error| Error::Internal(error.to_string()))
}
