//! Leader election on a Lease, so that of several replicas one works.
//!
//! # Guarantees
//! Every write of the Lease is a compare-and-swap. A leader that has not renewed for 10 s stops, and another replica
//! takes over only once it has itself seen the Lease unchanged for 15 s. Clocks need not agree.
//!
//! # Assumptions
//! A Lease does not fence: a process that was frozen can wake with a write in hand. The engine's ledger refuses those.

use std::time::Duration;

use k8s_openapi::{
    api::coordination::v1::{Lease, LeaseSpec},
    apimachinery::pkg::apis::meta::v1::{MicroTime, ObjectMeta},
    jiff::Timestamp,
};
use kube::{Api, Client, api::PostParams};
use tokio::time::{Instant, sleep, sleep_until, timeout};

const LEASE_SECONDS: i32 = 15;
/// Counted from before the request that last renewed, so it ends well before anyone may take over.
const RENEW_WITHIN: Duration = Duration::from_secs(10);
const RENEW_EVERY: Duration = Duration::from_secs(2);
const STANDBY_POLL: Duration = Duration::from_secs(1);
/// The client has no read time-out of its own, and retries for minutes.
const ATTEMPT_DEADLINE: Duration = Duration::from_secs(5);

/// One replica's part in an election. It needs `get`, `create` and `update` on the Lease.
///
/// ```no_run
/// # use ringwright_engine::{Engine, kube::Client, leader::{Election, Lost}};
/// # async fn example(client: Client, engine: Engine, shutdown: impl Future<Output = ()>) -> Result<(), Lost> {
/// Election::new(client, "operators", "my-operator", "my-pod").run(engine.run(), shutdown).await
/// # }
/// ```
pub struct Election {
    leases: Api<Lease>,
    name: String,
    identity: String,
    seen: Option<Sighting>,
}

/// The lead was lost, and the work has been dropped. Exit, so that nothing which it started goes on.
#[derive(Debug, thiserror::Error)]
#[error("lost the Lease {lease}: {why}")]
pub struct Lost {
    lease: String,
    why: String,
}

enum Attempt {
    /// The Lease is ours, as of this moment.
    Held(Instant),
    HeldBy(String),
    Failed(String),
}

impl Election {
    /// No two running replicas may share an `identity`. A pod's name suits: a container that restarts then goes on
    /// leading without waiting for its own Lease to run out.
    pub fn new(client: Client, namespace: &str, lease: impl Into<String>, identity: impl Into<String>) -> Self {
        Self { leases: Api::namespaced(client, namespace), name: lease.into(), identity: identity.into(), seen: None }
    }

    /// Waits for the lead, and only then polls `work`. When `work` or `stop` ends, `work` is dropped and the Lease is
    /// released, so that another replica takes over at once.
    ///
    /// # Errors
    /// If another replica has the Lease, or it could not be renewed in time. Failures to get it are logged and retried.
    pub async fn run(mut self, work: impl Future<Output = ()>, stop: impl Future<Output = ()>) -> Result<(), Lost> {
        tokio::select! {
            outcome = self.lead(work) => outcome?,
            () = stop => {}
        }
        // A replica that seems to stand by may have had a write in flight, so it looks too.
        if let Err(why) = in_time(self.release()).await {
            tracing::warn!(lease = self.name, "cannot release the Lease, which will run out instead: {why}");
        }
        Ok(())
    }

    async fn lead(&mut self, work: impl Future<Output = ()>) -> Result<(), Lost> {
        let since = self.acquire().await;
        tracing::info!(lease = self.name, identity = self.identity, "leading");
        let why = tokio::select! {
            // After a freeze, the deadline comes before any more work.
            biased;
            why = self.keep(since) => why,
            () = work => return Ok(()),
        };
        Err(Lost { lease: self.name.clone(), why })
    }

    async fn acquire(&mut self) -> Instant {
        let mut said = String::new();
        loop {
            match self.attempt().await {
                Attempt::Held(since) => return since,
                Attempt::HeldBy(news) | Attempt::Failed(news) if news == said => {}
                Attempt::HeldBy(leader) => {
                    tracing::info!(lease = self.name, leader, "standing by");
                    said = leader;
                }
                Attempt::Failed(why) => {
                    tracing::warn!(lease = self.name, "cannot get the Lease: {why}");
                    said = why;
                }
            }
            sleep(STANDBY_POLL).await;
        }
    }

    /// Renews until that fails, and says why.
    async fn keep(&mut self, mut renewed: Instant) -> String {
        let mut trouble = "this process was held up, or the API server did not answer".to_owned();
        loop {
            let next = async {
                sleep(RENEW_EVERY).await;
                self.attempt().await
            };
            let attempt = tokio::select! {
                biased;
                () = sleep_until(renewed + RENEW_WITHIN) => None,
                attempt = next => Some(attempt),
            };
            match attempt {
                None => return format!("it was not renewed for {} s: {trouble}", RENEW_WITHIN.as_secs()),
                Some(Attempt::Held(since)) => renewed = since,
                Some(Attempt::HeldBy(other)) => return format!("{other} holds it"),
                Some(Attempt::Failed(why)) => {
                    tracing::warn!("cannot renew the Lease: {why}");
                    trouble = why;
                }
            }
        }
    }

    async fn attempt(&mut self) -> Attempt {
        in_time(self.claim()).await.unwrap_or_else(Attempt::Failed)
    }

    async fn claim(&mut self) -> kube::Result<Attempt> {
        let began = Instant::now();
        let present = self.leases.get_opt(&self.name).await?;
        self.seen = Sighting::after(self.seen.take(), present.as_ref(), Instant::now());
        if let Some(rival) = self.seen.as_ref().and_then(|seen| seen.rival(&self.identity, Instant::now())) {
            return Ok(Attempt::HeldBy(rival.to_owned()));
        }
        let params = PostParams::default();
        let stored = match present {
            Some(lease) => self.leases.replace(&self.name, &params, &self.claimed(lease)).await?,
            None => {
                let metadata = ObjectMeta { name: Some(self.name.clone()), ..ObjectMeta::default() };
                self.leases.create(&params, &self.claimed(Lease { metadata, spec: None })).await?
            }
        };
        self.seen = Sighting::after(None, Some(&stored), Instant::now());
        Ok(Attempt::Held(began))
    }

    fn claimed(&self, mut lease: Lease) -> Lease {
        let is_renewal = holder(&lease) == Some(self.identity.as_str());
        let (spec, now) = (lease.spec.get_or_insert_default(), MicroTime(Timestamp::now()));
        if !is_renewal {
            spec.holder_identity = Some(self.identity.clone());
            spec.acquire_time = Some(now.clone());
            spec.lease_transitions = Some(spec.lease_transitions.map_or(0, |count| count.saturating_add(1)));
        }
        (spec.renew_time, spec.lease_duration_seconds) = (Some(now), Some(LEASE_SECONDS));
        lease
    }

    async fn release(&self) -> kube::Result<()> {
        while let Some(mut lease) =
            self.leases.get_opt(&self.name).await?.filter(|lease| holder(lease) == Some(self.identity.as_str()))
        {
            lease.spec.get_or_insert_default().holder_identity = None;
            match self.leases.replace(&self.name, &PostParams::default(), &lease).await {
                // A renewal that was dropped on its way has landed.
                Err(kube::Error::Api(status)) if status.code == 409 => {}
                outcome => return outcome.map(|_| tracing::info!(lease = self.name, "released the Lease")),
            }
        }
        Ok(())
    }
}

async fn in_time<T>(requests: impl Future<Output = kube::Result<T>>) -> Result<T, String> {
    match timeout(ATTEMPT_DEADLINE, requests).await {
        Ok(Ok(value)) => Ok(value),
        Ok(Err(kube::Error::Api(status))) => Err(status.message),
        Ok(Err(error)) => Err(error.to_string()),
        Err(_) => Err("the API server did not answer".to_owned()),
    }
}

fn holder(lease: &Lease) -> Option<&str> {
    lease.spec.as_ref()?.holder_identity.as_deref().filter(|holder| !holder.is_empty())
}

/// A Lease that someone holds, and when this replica first saw it so.
struct Sighting {
    holder: String,
    spec: LeaseSpec,
    at: Instant,
}

impl Sighting {
    fn after(earlier: Option<Self>, present: Option<&Lease>, now: Instant) -> Option<Self> {
        // The holder of a deleted Lease does not know yet, and goes on working.
        let Some(lease) = present else { return earlier };
        let (holder, spec) = (holder(lease)?.to_owned(), lease.spec.clone()?);
        Some(earlier.filter(|earlier| earlier.spec == spec).unwrap_or(Self { holder, spec, at: now }))
    }

    /// Whom `identity` has to wait for.
    fn rival(&self, identity: &str, now: Instant) -> Option<&str> {
        let seconds = self.spec.lease_duration_seconds.unwrap_or(LEASE_SECONDS).unsigned_abs();
        let is_live = now.duration_since(self.at) < Duration::from_secs(seconds.into());
        (is_live && self.holder != identity).then_some(&self.holder)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whom `me` waits for after seeing, at each second, a holder and its renewal time, or no Lease.
    fn rival_after(sightings: &[(u64, Option<(&str, i64)>)]) -> Option<String> {
        let (start, mut seen, mut rival) = (Instant::now(), None, None);
        for (second, state) in sightings {
            let lease = state.map(|(holder, renewed)| Lease {
                spec: Some(LeaseSpec {
                    holder_identity: Some(holder.to_owned()),
                    renew_time: Timestamp::from_second(renewed).ok().map(MicroTime),
                    lease_duration_seconds: Some(LEASE_SECONDS),
                    ..LeaseSpec::default()
                }),
                ..Lease::default()
            });
            let now = start + Duration::from_secs(*second);
            seen = Sighting::after(seen, lease.as_ref(), now);
            rival = seen.as_ref().and_then(|seen| seen.rival("me", now)).map(str::to_owned);
        }
        rival
    }

    #[test]
    fn a_lease_runs_out_by_the_watchers_clock_alone() {
        let from_1970 = Some(("other", 0));
        assert_eq!(rival_after(&[(0, from_1970), (14, from_1970)]).as_deref(), Some("other"));
        assert_eq!(rival_after(&[(0, from_1970), (15, from_1970)]), None);
        let renewed = Some(("other", 2));
        assert_eq!(rival_after(&[(0, from_1970), (14, renewed), (28, renewed)]).as_deref(), Some("other"));
    }

    #[test]
    fn a_deleted_lease_has_to_run_out_too() {
        assert_eq!(rival_after(&[(0, Some(("other", 0))), (14, None)]).as_deref(), Some("other"));
        assert_eq!(rival_after(&[(0, Some(("other", 0))), (15, None)]), None);
    }

    #[test]
    fn a_released_lease_and_ones_own_are_taken_at_once() {
        assert_eq!(rival_after(&[(0, Some(("other", 0))), (1, Some(("", 0)))]), None);
        assert_eq!(rival_after(&[(0, Some(("me", 0)))]), None);
        assert_eq!(rival_after(&[(0, None)]), None);
    }
}
