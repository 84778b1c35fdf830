//! All that comes before Cassandra may be reached: the planner's rules, and what they need from the pod.

use std::{
    collections::BTreeSet,
    path::Path,
    sync::atomic::Ordering,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail};
use ringwright_pod::{
    Addresses, Grant, Marker, NEW_ADDRESS, Roster, Start, Ticket, Volume, adopted_marker, due_founder, mounts::DATA,
    separated_marker, start_rule, upgraded_marker,
};
use ringwright_vocabulary::{HostId, Series};

use super::{Launcher, POLL, inspect};
use crate::{addresses, outside, pod, seeds, volume};

const NOTICE_PAUSE: Duration = Duration::from_secs(2);
const NO_LOGIN: &str = "the superuser's login has not arrived";

/// The outcome, or why to wait.
type Verdict<T> = Result<T, &'static str>;

/// How far the other members have been asked for this pod's address.
#[derive(Default)]
struct Asked {
    last: Option<Instant>,
    agreed: bool,
    so_far: BTreeSet<HostId>,
}

impl Launcher<'_> {
    /// Returns how to start and with which seeds, or nothing if the pod is stopped first.
    pub(super) fn await_permission(&mut self) -> Result<Option<(Start, Vec<String>)>> {
        let (since, mut asked) = (Instant::now(), Asked::default());
        while !self.stopping.load(Ordering::Relaxed) {
            match self.try_gate(since, &mut asked)? {
                Ok(permission) => return Ok(Some(permission)),
                Err(reason) => self.say(reason),
            }
            std::thread::sleep(POLL);
        }
        Ok(None)
    }

    fn say(&mut self, reason: &str) {
        if self.state.waiting.as_deref() != Some(reason) {
            eprintln!("ringwright-launcher: waiting: {reason}");
            (self.state.waiting, self.state.new_address) = (Some(reason.to_owned()), reason == NEW_ADDRESS);
        }
        self.board.publish(&self.state);
    }

    fn try_gate(&mut self, since: Instant, asked: &mut Asked) -> Result<Verdict<(Start, Vec<String>)>> {
        let (ticket, roster) = (pod::ticket(), pod::roster()?);
        // Someone may be restoring or clearing the volume while we wait.
        self.state.volume = inspect(self.pod)?;
        (self.state.encryption, self.offers_client_tls) = (roster.encryption, roster.offers_client_tls);
        self.follow_certificates(None)?;
        if self.mounts.hides_tables || (self.mounts.fault.is_some() && self.state.volume == Volume::Empty) {
            return Ok(Err("what is mounted where the data goes is not its claim"));
        }
        if self.state.management_keystore.is_none() || (self.uses_tls() && self.state.keystore.is_none()) {
            return Ok(Err("the certificates have not arrived"));
        }
        if volume::free_bytes(Path::new(DATA)) == Some(0) {
            return Ok(Err("the data volume is full"));
        }
        self.obey(ticket.as_ref())?;
        self.adopt(ticket.as_ref())?;
        self.separate(ticket.as_ref())?;
        if let Err(reason) = self.become_founder(&roster, ticket.as_ref())? {
            return Ok(Err(reason));
        }
        let start = match self.apply_rule(&roster, ticket.as_ref(), asked)? {
            Ok(start) => start,
            Err(reason) => return Ok(Err(reason)),
        };
        self.client_address = match outside::address(self.pod, &roster) {
            Ok(address) => address,
            Err(reason) => return Ok(Err(reason)),
        };
        Ok(match seeds::find(self.pod, &start, &roster, since)? {
            Ok(seeds) => self.prepare(&start, &roster)?.map(|()| (start, seeds)),
            Err(reason) => Err(reason),
        })
    }

    fn marker(&self) -> Result<Marker> {
        let Volume::Marked(marker) = &self.state.volume else { bail!("the volume has lost its marker") };
        Ok(marker.clone())
    }

    fn apply_rule(&self, roster: &Roster, ticket: Option<&Ticket>, asked: &mut Asked) -> Result<Verdict<Start>> {
        let (address, addresses) = (self.pod.address, self.record.read().context("cannot read the addresses")?);
        let run = self.this_run(asked.agreed || addresses.is_own(address));
        let verdict = start_rule(&self.state.volume, run, roster, ticket);
        if verdict != Err(NEW_ADDRESS) || asked.last.is_some_and(|last| last.elapsed() < NOTICE_PAUSE) {
            return Ok(verdict);
        }
        let marker = self.marker()?;
        if let Some(notice) = marker.role.host().map(|host| addresses.notice(&marker.cluster.id, host, address)) {
            asked.agreed =
                self.runtime.block_on(addresses::others_agree(self.pod, roster, &notice, &mut asked.so_far))?;
        }
        asked.last = Some(Instant::now());
        Ok(if asked.agreed { Ok(Start::Member) } else { verdict })
    }

    fn become_founder(&mut self, roster: &Roster, ticket: Option<&Ticket>) -> Result<Verdict<()>> {
        let Some((own, [before, after])) = due_founder(&self.state.volume, self.this_run(false), roster, ticket) else {
            return Ok(Ok(()));
        };
        let first = pod::first_role().filter(|_| after.cluster.pins.authentication);
        if after.cluster.pins.authentication && first.is_none() {
            return Ok(Err(NO_LOGIN));
        }
        self.mark(before)?;
        self.say("Cassandra runs on loopback only, to be given its ring");
        self.runtime.block_on(self.alone().prepare(&after.cluster, own, &roster.founders, first.as_ref()))?;
        self.record.edit(|addresses| addresses.serve_at(own.address)).context("cannot record the address")?;
        self.mark(after).map(Ok)
    }

    fn adopt(&mut self, ticket: Option<&Ticket>) -> Result<()> {
        let Some(marker) = adopted_marker(&self.state.volume, self.this_run(false), ticket) else { return Ok(()) };
        // An adoption that was rolled back has left addresses that are long out of date.
        self.record.edit(|addresses| *addresses = Addresses::default()).context("cannot forget the addresses")?;
        self.mark(marker)?;
        self.state.volume = inspect(self.pod)?;
        Ok(())
    }

    fn separate(&mut self, ticket: Option<&Ticket>) -> Result<()> {
        let copy = separated_marker(&self.state.volume, self.this_run(false), ticket);
        let (Some(copy), Some(Grant::Separate { datacenters })) = (copy, ticket.map(|ticket| &ticket.grant)) else {
            return Ok(());
        };
        let original = self.marker()?;
        self.prepare_files(&original)?;
        // A copy must not add to the commit log that its original has in the store.
        crate::spool::remove(&crate::config::spool(self.pod)).context("cannot remove the original's spool")?;
        self.say("Cassandra runs on loopback only, to forget the ring that it was copied from");
        self.runtime.block_on(self.alone().separate(&original.cluster, &copy.cluster, datacenters))?;
        self.record.edit(|addresses| *addresses = Addresses::default()).context("cannot forget the addresses")?;
        self.mark(copy)
    }

    /// What has to be on the volume before Cassandra starts.
    fn prepare(&mut self, start: &Start, roster: &Roster) -> Result<Verdict<()>> {
        self.prepare_files(&self.marker()?)?;
        upgraded_marker(&self.state.volume, roster).map(|marker| self.mark(marker)).transpose()?;
        self.record.edit(|addresses| addresses.start_at(self.pod.address)).context("cannot record the address")?;
        let cluster = self.marker()?.cluster;
        if matches!(start, Start::Found { .. }) && cluster.pins.authentication {
            let Some(first) = pod::first_role() else { return Ok(Err(NO_LOGIN)) };
            self.say("Cassandra runs on loopback only, to make the superuser");
            self.runtime.block_on(self.alone().found(&cluster, start, &first))?;
        }
        Ok(Ok(()))
    }

    /// Cassandra 4.1 cannot read what 5.0 writes once an upgrade is finalized.
    fn prepare_files(&self, marker: &Marker) -> Result<()> {
        let (series, version) = (marker.cluster.pins.release_series(), &self.pod.config.version);
        if let Some(series) = series.filter(|series| Some(*series) > self.pod.config.series()) {
            bail!("the volume holds data of Cassandra {series}, so spec.version cannot be {version}");
        }
        if series == Some(Series::V4_1) {
            volume::prepare_for(Path::new(DATA), version).context("cannot prepare the data volume")?;
        }
        Ok(())
    }
}
