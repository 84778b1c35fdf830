//! Writes the keystores, one step of a renewal at a time.

use std::collections::BTreeSet;

use futures::FutureExt;
use k8s_openapi::api::core::v1::Secret;
use ringwright_api::Backend;
use ringwright_node::NodeError;
use ringwright_planner::{Block, BlockReason, Observation};

use crate::{
    Error,
    pass::{Pass, Write},
    render,
    secrets::{Keystore, Usage, authority::YEAR, certificate::Certificate, material::Material, read_named, renewal},
};

impl Pass<'_> {
    /// Takes each keystore one step further, if one is due. Returns whether anything was written.
    pub(crate) async fn renew_certificates(&self, seen: &Observation) -> Result<bool, Error> {
        if !self.is_current() {
            return Ok(false);
        }
        let (now, mut writes, mut refusal) = ((seen.now.0 / 1000).cast_signed(), Vec::new(), None);
        for keystore in &self.secrets.keystores {
            let present = keystore.material.as_ref();
            let wanted = match keystore.secret.as_ref().map(|secret| self.kube.check_ours(secret)) {
                Some(Err(clash)) => return Err(clash),
                _ => self.wanted(keystore, seen, &mut refusal).await?,
            };
            match wanted.and_then(|wanted| renewal::next(present, wanted, self.all_loaded(keystore, seen), now)) {
                Some(next) => {
                    tracing::info!(revision = next.revision(), "writing the certificates in Secret {}", keystore.name);
                    let metadata = || render::lasting_metadata(self.cluster, keystore.name.clone());
                    let secret =
                        keystore.secret.clone().unwrap_or_else(|| Secret { metadata: metadata(), ..Secret::default() });
                    writes.push(self.put(Secret { data: Some(next.data()), ..secret }));
                }
                None if keystore.usage == Usage::Cassandra => {
                    writes.extend(present.and_then(|present| self.publish_authorities(present)))
                }
                None => {}
            }
        }
        match (self.write_fenced(writes).await?, refusal) {
            (false, Some(block)) => Err(Error::Blocked(block)),
            (wrote, _) => Ok(wrote),
        }
    }

    /// Other keys of that ConfigMap are the user's.
    fn publish_authorities(&self, material: &Material) -> Option<Write<'_>> {
        let wanted = render::authorities(self.cluster, Certificate::bundle(&material.trusted));
        let Some(present) = self.objects.config_maps.get(&self.kube.names.authorities()) else {
            return Some(self.put(wanted));
        };
        let is_there = |(key, text)| present.data.as_ref().and_then(|data| data.get(key)) == Some(text);
        let patch = serde_json::json!({"data": wanted.data});
        (!wanted.data.iter().flatten().all(is_there)).then(|| self.kube.patch(&**present, patch).boxed())
    }

    /// What the keystore should hold in the end, unless it is to be left as it is.
    async fn wanted(
        &self,
        keystore: &Keystore,
        seen: &Observation,
        refusal: &mut Option<Block>,
    ) -> Result<Option<Material>, Error> {
        let (spec, names, present) = (&self.cluster.spec, &self.kube.names, keystore.material.as_ref());
        let now = (seen.now.0 / 1000).cast_signed();
        let copy =
            self.ledger().and_then(|ledger| ledger.cluster.as_ref()).filter(|cluster| cluster.original.is_some());
        let copy = copy.map(|cluster| &cluster.id);
        let mut hosts = BTreeSet::from([names.pod_domain()]);
        if keystore.usage == Usage::Management {
            return renewal::generated(present, &hosts, copy, YEAR, now).map(Some);
        }
        let is_valid = self.goal.refusal.as_ref().is_none_or(|block| block.reason != BlockReason::InvalidSpec);
        let is_generated = present.is_some_and(|present| present.authority.is_some());
        let tls = spec.tls.clone().unwrap_or_default();
        if let Some(name) = tls.secret_name.as_ref().filter(|_| is_valid || !is_generated) {
            match self.supplied(name).await {
                Err(Error::Blocked(block)) => *refusal = Some(block),
                supplied => return supplied.map(Some),
            }
        }
        // A generated certificate is renewed for as long as it is in use, whatever is wrong with the spec.
        let is_asked = is_valid && tls.secret_name.is_none() && (spec.offers_client_tls() || spec.encrypts_internode());
        let is_missing = present.is_none() && tls.secret_name.is_none();
        if !(is_generated || is_asked || is_missing) {
            return Ok(None);
        }
        // A datacenter that has left the spec serves until its members have left too.
        let serving =
            self.ledger().into_iter().flat_map(|ledger| ledger.members.keys()).map(|slot| &*slot.rack.datacenter);
        let datacenters: BTreeSet<_> =
            spec.datacenters.iter().map(|datacenter| &*datacenter.name).chain(serving).collect();
        hosts.extend(
            datacenters.into_iter().map(|name| format!("{}.{}.svc", names.client_service(name), names.namespace())),
        );
        hosts.insert(format!("*.{}", names.pod_domain()));
        hosts.extend(self.outside_addresses(seen).into_values());
        // A pod that is being made again has no worker yet, and every change has all nodes load the certificate anew.
        let is_unplaced = |slot| seen.pods.get(slot).is_none_or(|pod| pod.address.is_none());
        if self.ledger().is_some_and(|ledger| ledger.members.keys().any(is_unplaced)) {
            let named = present.into_iter().flat_map(|present| &present.leaf.certificate.names);
            hosts.extend(named.filter(|name| name.parse::<std::net::IpAddr>().is_ok()).cloned());
        }
        let lifetime = tls.certificate_lifetime_seconds.map_or(YEAR, i64::from).clamp(300, 2 * YEAR);
        renewal::generated(present, &hosts, copy, lifetime, now).map(Some)
    }

    async fn supplied(&self, name: &str) -> Result<Material, Error> {
        let unusable =
            |problem: String| Error::blocked(BlockReason::SecretUnusable, format!("Secret {name} {problem}"));
        let missing =
            || unusable("does not exist; create it with the keys `tls.crt`, `tls.key` and `ca.crt`".to_owned());
        let secret = read_named(self.kube, name).await?.ok_or_else(missing)?;
        let material = Material::read(&secret).map_err(|problem| unusable(format!("{problem}; correct it")))?;
        let host = self.kube.names.pod_domain();
        match material.tls(&host).and_then(|tls| tls.verify()) {
            Err(NodeError::Setup(cause)) => Err(unusable(format!(
                "cannot be used ({cause}); have it issued for {host}, for servers and clients, by a CA in its `ca.crt`"
            ))),
            outcome => Ok(outcome.map(|()| Material { authority: None, ..material })?),
        }
    }

    /// A pod that is yet to be made gets the newest files, so only those that exist count.
    fn all_loaded(&self, keystore: &Keystore, seen: &Observation) -> bool {
        let revision = keystore.material.as_ref().map(Material::revision);
        let uses_it = |slot| {
            self.keyring
                .pods
                .get(&self.kube.names.pod(slot))
                .is_some_and(|pod| pod.door || pod.backend == Backend::ManagementApi)
        };
        seen.pods.iter().all(|(slot, pod)| {
            let launcher = pod.launcher.as_ref();
            match keystore.usage {
                Usage::Cassandra => launcher.is_some_and(|launcher| launcher.keystore == revision),
                Usage::Management => {
                    !uses_it(slot) || launcher.is_some_and(|launcher| launcher.management_keystore == revision)
                }
            }
        })
    }
}
