//! What a pass has read before it looks at the nodes.

use futures::{FutureExt, future::BoxFuture};
use ringwright_planner::{Goal, Ledger};

use crate::{
    Error,
    cluster::Cluster,
    context::Context,
    ledger::{self, Stored},
    memory::Memory,
    objects::{Kube, Object, Objects},
    secrets::{Keyring, Secrets},
};

pub(crate) type Write<'a> = BoxFuture<'a, Result<(), Error>>;

pub(crate) struct Pass<'a> {
    pub context: &'a Context,
    pub kube: &'a Kube,
    pub cluster: &'a Cluster,
    pub objects: &'a Objects,
    pub memory: &'a Memory,
    pub goal: Goal,
    pub stored: Option<Stored>,
    pub secrets: Secrets,
    pub keyring: Keyring,
}

impl Pass<'_> {
    pub fn ledger(&self) -> Option<&Ledger> {
        self.stored.as_ref().map(|stored| &stored.ledger)
    }

    /// Whether the ledger has taken up this very generation of the spec.
    pub fn is_current(&self) -> bool {
        self.ledger().is_some_and(|ledger| ledger.source == self.goal.source)
    }

    /// Like the planner's steps, these writes follow only if the ledger, and so the spec, is not a stale read.
    pub async fn write_fenced(&self, writes: Vec<Write<'_>>) -> Result<bool, Error> {
        let Some(stored) = self.stored.as_ref().filter(|_| !writes.is_empty()) else { return Ok(false) };
        ledger::write(self.kube, self.cluster, Some(stored), &stored.ledger).await?;
        for write in writes {
            write.await?;
        }
        Ok(true)
    }

    /// Replaces an object that was read, and creates any other.
    pub fn put<K: Object>(&self, object: K) -> Write<'_> {
        async move {
            match object.meta().resource_version {
                Some(_) => self.kube.replace(&object).await.map(drop),
                None => self.kube.create(&object).await.map(drop),
            }
        }
        .boxed()
    }
}
