//! The objects that follow from the spec with nothing to decide: Secrets, Services, configuration and ownership.

use std::collections::BTreeSet;

use futures::{FutureExt, future::BoxFuture};
use k8s_openapi::{api::core::v1::ConfigMap, apimachinery::pkg::apis::meta::v1::OwnerReference};
use kube::{Resource, ResourceExt};
use ringwright_api::{CassandraCluster, WhenDeleted, names};
use serde_json::json;

use crate::{Error, credentials::Need, objects::Object, reconcile::Pass, render, store};

type Write<'a> = BoxFuture<'a, Result<(), Error>>;

impl Pass<'_> {
    /// Makes whatever is missing. Returns whether anything was written.
    pub async fn support(&self) -> Result<bool, Error> {
        let is_current = self.ledger().is_some_and(|ledger| ledger.source == self.goal.source);
        if !is_current || self.goal.refusal.is_some() {
            return Ok(false);
        }
        let mut writes = self.missing()?;
        writes.extend(self.changes_of_owner());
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

        let services: BTreeSet<_> = render::services(self.cluster).iter().map(ResourceExt::name_any).collect();
        let made_by_us = |owner: &OwnerReference| Some(&owner.uid) == self.cluster.meta().uid.as_ref();
        let unused =
            self.objects.services.iter().filter(|(name, service)| {
                !services.contains(*name) && service.owner_references().iter().any(made_by_us)
            });
        writes.extend(unused.map(|(_, service)| self.kube.delete(&**service).boxed()));
        self.write_fenced(writes).await.map(drop)
    }

    /// Like the planner's steps, these writes follow only if the ledger, and so the spec, is not a stale read.
    async fn write_fenced(&self, writes: Vec<Write<'_>>) -> Result<bool, Error> {
        let Some(stored) = self.stored.as_ref().filter(|_| !writes.is_empty()) else { return Ok(false) };
        store::write(self.kube, self.cluster, Some(stored), &stored.ledger).await?;
        for write in writes {
            write.await?;
        }
        Ok(true)
    }

    fn configs(&self) -> impl Iterator<Item = (String, ringwright_planner::RackId)> {
        self.cluster
            .spec
            .racks()
            .into_iter()
            .filter_map(|rack| Some((self.kube.names.config(&rack, &self.goal.rack(&rack)?.revision), rack)))
    }

    fn create<K: Object>(&self, object: K) -> Write<'_> {
        async move { self.kube.create(&object).await.map(drop) }.boxed()
    }

    fn missing(&self) -> Result<Vec<Write<'_>>, Error> {
        let mut writes = Vec::new();
        for login in self.logins().filter(|login| login.need(self.ledger(), self.objects) == Need::Generate) {
            writes.push(self.create(login.generate(self.cluster)?));
        }
        let services = render::services(self.cluster).into_iter();
        writes.extend(
            services
                .filter(|service| !self.objects.services.contains_key(&service.name_any()))
                .map(|service| self.create(service)),
        );
        for (_, rack) in self.configs().filter(|(name, _)| !self.objects.config_maps.contains_key(name)) {
            writes.push(self.create(render::config(self.cluster, &rack, &self.cluster.spec.rack_settings(&rack))));
        }
        Ok(writes)
    }

    fn changes_of_owner(&self) -> Vec<Write<'_>> {
        let objects = self.objects;
        let deleted_with_it = self.cluster.spec.when_deleted() == WhenDeleted::Delete;
        // These are left without an owner when the resource is deleted with `--cascade=orphan`, or restored.
        let sets = objects.stateful_sets.values().filter_map(|set| self.set_owner(&**set, true));
        let roster = objects.config_maps.get(&self.kube.names.roster()).and_then(|map| self.set_owner(&**map, true));

        let is_ours = |secret: &&k8s_openapi::api::core::v1::Secret| self.kube.check_ours(*secret).is_ok();
        let generated =
            self.logins().filter(|login| !login.supplied).filter_map(|login| login.secret.as_ref().filter(is_ours));
        let secrets = generated.filter_map(|secret| self.set_owner(secret, deleted_with_it));
        let made_by_us = objects.claims.values().filter(|claim| claim.annotations().contains_key(names::RACK));
        let claims = made_by_us.filter_map(|claim| self.set_owner(&**claim, deleted_with_it));
        let ledger = self.stored.as_ref().and_then(|stored| self.set_owner(&stored.object, deleted_with_it));
        let budget = objects.budgets.values().filter_map(|budget| self.set_owner(&**budget, true));
        sets.chain(budget).chain(roster).chain(secrets).chain(claims).chain(ledger).collect()
    }

    fn set_owner<'s, K: Object>(&'s self, object: &'s K, owned: bool) -> Option<Write<'s>> {
        let is_cluster = |owner: &&OwnerReference| {
            owner.kind == CassandraCluster::kind(&()) && owner.api_version.starts_with("ringwright.dev/")
        };
        let (present, mut others): (Vec<_>, Vec<_>) = object.owner_references().iter().partition(is_cluster);
        let wanted = render::owner(self.cluster).filter(|_| owned);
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
                let live = self.kube.get::<CassandraCluster>(self.kube.names.resource()).await?;
                let same = |live: &CassandraCluster| {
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
