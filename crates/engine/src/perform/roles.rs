//! Writes the Secrets of declared roles. It sets a password only in a Secret that it creates.

use std::collections::BTreeMap;

use futures::FutureExt;
use k8s_openapi::{ByteString, api::core::v1::Secret};
use kube::{ResourceExt, core::ObjectMeta};
use ringwright_api::names;
use ringwright_planner::{BlockReason, Observation, Slot};
use serde_json::json;

use crate::{
    Error,
    pass::Pass,
    secrets::{
        Usage,
        certificate::Certificate,
        new_password,
        role::{Contact, is_kept_for},
    },
};

impl Pass<'_> {
    fn contact(&self, seen: &Observation) -> Contact<'_> {
        let keystore = self.secrets.keystores.iter().find(|keystore| keystore.usage == Usage::Cassandra);
        let material = keystore.filter(|_| self.cluster.spec.offers_client_tls()).and_then(|one| one.material.as_ref());
        let is_member = |slot: &Slot| self.ledger().is_some_and(|ledger| ledger.members.contains_key(slot));
        let outside = self.outside_addresses(seen).into_iter().filter(|(slot, _)| is_member(slot));
        Contact {
            cluster: self.cluster,
            authorities: material.map(|material| Certificate::bundle(&material.trusted)),
            outside: outside.map(|(slot, address)| (slot.rack.datacenter.to_string(), address)).collect(),
        }
    }

    /// It has no owner, since the role outlives its resource.
    pub(super) async fn generate_login(&self, resource: &str, seen: &Observation) -> Result<(), Error> {
        let role = self.objects.roles.get(resource).ok_or_else(|| Error::Outdated(resource.to_owned()))?;
        let entries = self.contact(seen).entries(role, None).into_iter().chain([("password", Some(new_password()?))]);
        let metadata = ObjectMeta {
            name: Some(role.secret_name()),
            labels: Some(self.kube.names.labels()),
            annotations: Some(BTreeMap::from([(names::ROLE.to_owned(), role.name_any())])),
            ..ObjectMeta::default()
        };
        let string_data = Some(entries.filter_map(|(key, text)| Some((key.to_owned(), text?))).collect());
        self.memory.roles.expire();
        match self.kube.create(&Secret { metadata, string_data, ..Secret::default() }).await {
            // The user has supplied one meanwhile.
            Err(Error::Blocked(block)) if block.reason == BlockReason::NameClash => Ok(()),
            created => created.map(drop),
        }
    }

    /// Brings the addresses and the CAs up to date. Returns whether anything was written.
    pub async fn update_logins(&self, seen: &Observation) -> Result<bool, Error> {
        let is_due = seen.roles.is_some() && self.is_current() && self.goal.refusal.is_none();
        let Some(reading) = self.memory.roles.last().filter(|_| is_due) else { return Ok(false) };
        let (contact, mut writes) = (self.contact(seen), Vec::new());
        let declared = self.goal.roles.iter().map(|role| &role.declaration).filter(|own| own.problem.is_none());
        // A second resource of one name must not write over the first's Secret.
        let managed = declared.filter(|own| {
            self.ledger().and_then(|it| it.roles.get(&own.name)).is_some_and(|it| it.resource == own.resource)
        });
        for own in managed {
            let both = self.objects.roles.get(&*own.resource).zip(reading.logins.get(&own.resource));
            let Some((role, login)) = both.filter(|(role, login)| is_kept_for(role, &login.secret)) else { continue };
            let changes = contact.changes(role, &login.secret).into_iter();
            let data: BTreeMap<_, _> =
                changes.map(|(key, text)| (key, text.map(|text| ByteString(text.into())))).collect();
            if !data.is_empty() && login.secret.immutable != Some(true) {
                self.memory.roles.expire();
                writes.push(self.kube.patch(&login.secret, json!({"data": data})).boxed());
            }
        }
        self.write_fenced(writes).await
    }
}
