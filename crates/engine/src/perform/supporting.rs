//! The objects that follow from the spec with nothing to decide: Secrets, Services, configuration and ownership.

use std::collections::BTreeSet;

use futures::FutureExt;
use k8s_openapi::api::{core::v1::ConfigMap, networking::v1::NetworkPolicy};
use kube::{Api, Resource, ResourceExt, api::DynamicObject};
use ringwright_api::{Backend, WhenDeleted, names};
use serde_json::json;

use crate::{
    Error,
    error::During,
    objects::Object,
    pass::{Pass, Write},
    render,
    secrets::{self, Need},
};

impl Pass<'_> {
    /// Makes whatever is missing. Returns whether anything was written.
    pub async fn support(&self) -> Result<bool, Error> {
        if !self.is_current() {
            return Ok(false);
        }
        // This does not depend on the spec, and a pod may have to be made again whatever is wrong with that.
        let templates = self.outdated_launchers()?;
        if !templates.is_empty() || self.goal.refusal.is_some() {
            return self.write_fenced(templates).await;
        }
        let mut writes = self.missing()?;
        writes.extend(self.guard_icarus()?);
        // One of those may be about to change, and could not be patched as it was seen.
        if writes.is_empty() {
            writes = self.changes_of_owner();
        }
        self.write_fenced(writes).await
    }

    /// Removes the configuration that no pod uses any more. The cluster must be settled.
    pub async fn sweep(&self) -> Result<(), Error> {
        // A stopped cluster's templates may be of any age.
        if self.goal.stopped {
            return Ok(());
        }
        let wanted: BTreeSet<_> = self.configs().map(|(name, _)| name).collect();
        let is_unused = |map: &&ConfigMap| {
            map.immutable == Some(true) && map.labels().contains_key(names::RACK) && !wanted.contains(&map.name_any())
        };
        let unused = self.objects.config_maps.values().map(|map| &**map).filter(is_unused);
        let mut writes: Vec<_> = unused.map(|map| self.kube.delete(map).boxed()).collect();

        let upgraded =
            self.objects.stateful_sets.values().filter(|set| set.annotations().contains_key(names::PREVIOUS_TEMPLATE));
        let forget = || json!({"metadata": {"annotations": {names::PREVIOUS_TEMPLATE: null}}});
        writes.extend(upgraded.map(|set| self.kube.patch(&**set, forget()).boxed()));

        writes.extend(self.removals_of_services());
        self.write_fenced(writes).await.map(drop)
    }

    fn configs(&self) -> impl Iterator<Item = (String, ringwright_planner::RackId)> {
        self.cluster
            .spec
            .racks()
            .into_iter()
            .filter_map(|rack| Some((self.kube.names.config(&rack, &self.goal.rack(&rack)?.revision), rack)))
    }

    /// No pod restarts for this. One that is made anew then needs no image that a registry may have dropped.
    fn outdated_launchers(&self) -> Result<Vec<Write<'_>>, Error> {
        let layer = || ringwright_api::pod::launcher_layer(&self.kube.names, &self.context.launcher_image);
        let hash = self.memory.launcher_hash.get_or_init(|| render::launcher_hash(&layer()).to_owned());
        let sets = self.objects.stateful_sets.values().filter(|set| set.metadata.deletion_timestamp.is_none());
        let updated =
            sets.filter(|set| render::has_other_launcher(set, hash)).map(|set| render::with_launcher(set, &layer()));
        updated.map(|set| Ok(self.put(set?))).collect()
    }

    fn guard_icarus(&self) -> Result<Option<Write<'_>>, Error> {
        let is_allowed =
            self.cluster.spec.management.as_ref().is_none_or(|management| management.network_policy != Some(false));
        let present = self.objects.policies.get(&self.kube.names.network_policy());
        if !is_allowed || !secrets::uses(self.cluster, self.objects, Backend::Icarus) {
            return Ok(present.map(|policy| self.kube.delete(&**policy).boxed()));
        }
        let wanted = render::network_policy(self.cluster, self.kube.client.default_namespace())?;
        Ok(match present {
            Some(policy) if policy.spec == wanted.spec => None,
            Some(policy) => Some(self.put(NetworkPolicy { metadata: policy.metadata.clone(), ..wanted })),
            None => Some(self.put(wanted)),
        })
    }

    fn missing(&self) -> Result<Vec<Write<'_>>, Error> {
        let mut writes = Vec::new();
        for login in self.secrets.logins().filter(|login| login.need(self.ledger(), self.objects) == Need::Generate) {
            writes.push(self.put(login.generate(self.cluster)?));
        }
        let superuser = self.secrets.superuser.as_ref().and_then(|login| login.credentials().ok());
        let history = self.secrets.history.as_ref().zip(superuser);
        let logins = history.map(|(history, wanted)| history.with(self.cluster, wanted)).transpose()?;
        writes.extend(logins.flatten().map(|secret| self.put(secret)));
        writes.extend(self.changes_of_services());
        for (_, rack) in self.configs().filter(|(name, _)| !self.objects.config_maps.contains_key(name)) {
            writes.push(self.put(render::config(self.cluster, &rack, &self.cluster.spec.rack_settings(&rack))));
        }
        Ok(writes)
    }

    fn changes_of_owner(&self) -> Vec<Write<'_>> {
        let objects = self.objects;
        let deleted_with_it = self.cluster.spec.when_deleted() == WhenDeleted::Delete;
        // While it can be rolled back, an adopted cluster must outlive the resource.
        let is_ours = self.cluster.spec.adoption.is_none();
        // These are left without an owner when the resource is deleted with `--cascade=orphan`, or restored.
        let sets = objects.stateful_sets.values().filter_map(|set| self.set_owner(&**set, is_ours));
        let maps = [self.kube.names.roster(), self.kube.names.authorities()].into_iter();
        let maps = maps.filter_map(|name| self.set_owner(&**objects.config_maps.get(&name)?, true));
        let policies = objects.policies.values().filter_map(|policy| self.set_owner(&**policy, true));

        let generated = self.secrets.generated().filter(|secret| self.kube.check_ours(*secret).is_ok());
        let secrets = generated.filter_map(|secret| self.set_owner(secret, deleted_with_it));
        let made_by_us = objects.claims.values().filter(|claim| claim.annotations().contains_key(names::RACK));
        let claims = made_by_us.filter_map(|claim| self.set_owner(&**claim, deleted_with_it));
        let ledger = self.stored.as_ref().and_then(|stored| self.set_owner(&stored.object, deleted_with_it));
        let budget = objects.budgets.values().filter_map(|budget| self.set_owner(&**budget, true));
        sets.chain(budget).chain(maps).chain(policies).chain(secrets).chain(claims).chain(ledger).collect()
    }

    fn set_owner<'s, K: Object>(&'s self, object: &'s K, owned: bool) -> Option<Write<'s>> {
        let (present, mut others): (Vec<_>, Vec<_>) =
            object.owner_references().iter().partition(|owner| self.cluster.is_kind_of(owner));
        let wanted = self.cluster.as_owner().filter(|_| owned);
        if object.meta().deletion_timestamp.is_some()
            || present.iter().map(|owner| &owner.uid).eq(wanted.iter().map(|owner| &owner.uid))
        {
            return None;
        }
        others.extend(&wanted);
        let patch = json!({"metadata": {"ownerReferences": others}});
        Some(
            async move {
                // An owner that is already gone would have the object collected at once, so a cache will not do.
                let (client, names) = (self.kube.client.clone(), &self.kube.names);
                let resources = Api::namespaced_with(client, names.namespace(), &self.cluster.kind());
                let live = resources.get_opt(names.resource()).await.during("read the resource")?;
                let same = |live: &DynamicObject| {
                    live.uid() == self.cluster.uid() && live.meta().generation == self.cluster.meta().generation
                };
                if !live.as_ref().is_some_and(same) {
                    return Err(Error::Outdated("the resource".to_owned()));
                }
                self.kube.patch(object, patch).await
            }
            .boxed(),
        )
    }
}
