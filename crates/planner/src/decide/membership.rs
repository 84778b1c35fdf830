//! Keeps the ledger's members, their volumes' markers and the real ring in step.

use std::{collections::BTreeSet, ops::ControlFlow::Continue, sync::Arc};

use super::{Flow, Known, Pass, recovery};
use crate::{
    BlockReason, Slot,
    launch::{Grant, Role, Volume},
    ledger::{Change, Member, remember},
    observation::{ClaimView, Mode, PeerState, PodView, Ring},
    topology::cursor,
};

impl<'a> Pass<'a> {
    /// Reports members whose volume answers, but is not theirs.
    pub(super) fn check_volumes(&mut self) {
        let is_lost = |known: &&Known| {
            let pod = known.pod.filter(|pod| pod.launcher.is_some() && !self.awaits_separation(pod));
            pod.is_some_and(|pod| self.role(pod).is_none_or(|role| role.host().is_some_and(|h| h != known.member.host)))
        };
        let gone =
            self.ledger.leaver().filter(|_| matches!(self.ledger.change, Some(Change::Departure { left: true, .. })));
        let lost: Vec<_> = self
            .others(gone)
            .filter(is_lost)
            .map(|known| (known.slot, known.member.host, known.is_emptied(), known.wrong_mount()))
            .collect();
        if !lost.is_empty() && lost.len() == self.members.len() && lost.iter().all(|(.., mount)| mount.is_none()) {
            return self.block(BlockReason::DataLost, recovery::DATA_LOST);
        }
        // An empty volume is replaced unasked. One that holds anything is not given up without the user's word.
        for (slot, host, _, mount) in lost.into_iter().filter(|(_, _, is_emptied, _)| !is_emptied) {
            let message = match mount {
                Some(cause) => format!(
                    "{slot} does not have the volume of host {host} ({cause}), so nothing is streamed onto it; mount \
                     that volume and delete the pod, or give it up with a `replace` task for that host"
                ),
                None => format!(
                    "the volume of {slot} no longer holds the data of host {host}, so Cassandra is not started on \
                     it; restore the volume, or give it up with a `replace` task for that host"
                ),
            };
            self.block(BlockReason::VolumeLost, message);
        }
    }

    /// `member` with what its pod shows now. The caller has made sure that the pod holds that member's volume.
    pub(super) fn refreshed(&self, claims: &[ClaimView], pod: &PodView, member: &Member) -> Member {
        let mut member = member.clone();
        // Until it serves, its peers may still know it by the old address.
        if pod.node.as_ref().is_some_and(|node| node.host == Some(member.host) && node.serving) {
            member.address = pod.address.or(member.address);
            member.starting_at.clear();
        }
        member.filesystem =
            pod.launcher.as_ref().and_then(|launcher| launcher.filesystem.clone()).or(member.filesystem);
        member.started = member.started.max(pod.launcher.as_ref().and_then(|launcher| launcher.started));
        // A volume restored from a backup has a new claim. A discarded claim can only come from a stale view.
        for claim in claims {
            if member.claims.get(&claim.name) != Some(&claim.uid) && !self.ledger.discarded.contains(&claim.uid) {
                Arc::make_mut(&mut member.claims).insert(claim.name.clone(), claim.uid.clone());
            }
        }
        member
    }

    /// Records new addresses, claims and start times.
    pub(super) fn note_members(&self) -> Flow {
        let changed = self.members.iter().filter_map(|known| {
            let pod = known.pod.filter(|pod| self.unproven(pod).is_none() && !self.runs_a_copy(known))?;
            let own = known.node.is_some() || self.role(pod).and_then(Role::host) == Some(known.member.host);
            let mut member = own.then(|| self.refreshed(known.claims, pod, known.member))?;
            let wanted = known.node.is_none().then(|| self.wanted_address(known)).flatten();
            if let Some(address) = wanted.filter(|address| member.address != Some(*address)) {
                remember(&mut member.starting_at, address);
            }
            (member != *known.member).then(|| (known.slot.clone(), member))
        });
        let changed: Vec<_> = changed.collect();
        if !self.held && self.ledger.extra_seeds != self.goal.extra_seeds {
            return self
                .record("taking up the extra seeds", |ledger| ledger.extra_seeds.clone_from(&self.goal.extra_seeds));
        }
        if !self.held && self.ledger.offers_client_tls != self.goal.offers_client_tls {
            let offers = self.goal.offers_client_tls;
            return self.record("taking up what clients are offered", |ledger| ledger.offers_client_tls = offers);
        }
        let starts = self.seen.pods.values().filter_map(|pod| pod.launcher.as_ref()?.started);
        let last_start = starts.max().max(self.ledger.last_start);
        if changed.is_empty() && last_start == self.ledger.last_start {
            return Continue(());
        }
        self.record("recording where and when nodes started", |ledger| {
            ledger.members.extend(changed);
            ledger.last_start = last_start;
        })
    }

    /// Takes on what happened without us, or what a restored ledger has missed.
    pub(super) fn adopt(&mut self) -> Flow {
        for (slot, pod) in self.vacant_pods() {
            if let Some(marker) = pod.launcher.as_ref().and_then(|launcher| match &launcher.volume {
                Volume::Marked(marker) => Some(marker),
                _ => None,
            }) && !self.ledger.may_hold_data()
                && marker.cluster.id != self.cluster.id
            {
                return self.record(format!("{slot} holds the data of an earlier cluster"), recovery::begin);
            }
            let host = self.role(pod).and_then(Role::host).filter(|host| !self.ledger.retired.contains(host));
            let is_new = |host: &_| self.members.iter().all(|known| known.member.host != *host);
            let is_owner =
                |host: &_| self.members.is_empty() || self.views(None).iter().any(|(_, ring)| ring.has_owner(*host));
            if let Some(host) = host.filter(is_new).filter(is_owner) {
                return self.record(format!("{slot} holds host {host}, which is a member"), |ledger| {
                    ledger.welcome(slot, self.refreshed(self.claims(slot), pod, &Member::new(host)));
                    ledger.cleanups.extend(self.members.iter().map(|known| known.member.host));
                    if ledger.change.as_ref().is_some_and(|change| change.slot() == slot) {
                        ledger.end_change();
                    }
                });
            }
        }
        self.adopt_removal()?;
        self.adopt_replacement()?;
        if self.ledger.change.is_some() {
            return Continue(());
        }
        self.adopt_join()?;
        self.adopt_departure()
    }

    fn adopt_join(&self) -> Flow {
        let Some((slot, _)) = self.vacant_pods().find(|(_, pod)| self.role(pod) == Some(Role::Joining)) else {
            return Continue(());
        };
        self.record(format!("{slot} had begun to join"), |ledger| {
            ledger.change = Some(Change::Join { slot: slot.clone(), ticketed: true, spare: Vec::new() });
        })
    }

    /// A removed host handed nothing over, so it is let go only once its volume has nothing to lose. Any change in
    /// flight is waiting for it.
    fn adopt_removal(&mut self) -> Flow {
        let is_removed = |host, views: &[(&Slot, &Ring)]| {
            views.iter().any(|(_, ring)| ring.shows(host, PeerState::Removed))
                && views.iter().all(|(_, ring)| !ring.has_owner(host))
        };
        let emptied =
            self.others(self.ledger.leaver()).filter(|known| known.is_emptied() && self.ledger.rescue.is_none());
        let host = emptied.map(|known| known.member.host).find(|host| is_removed(*host, &self.views(None)));
        match host {
            // A routine pass has the word of only three members.
            Some(host) if is_removed(host, &self.living_views()?) => self.confirm_removal(host),
            _ => Continue(()),
        }
    }

    fn adopt_departure(&self) -> Flow {
        let views = self.views(None);
        let peers = views.iter().flat_map(|(_, ring)| &ring.peers);
        let named: BTreeSet<_> = peers.filter(|peer| peer.state == PeerState::Left).map(|peer| peer.host).collect();
        for Known { slot, member, node, .. } in &self.members {
            let host = member.host;
            let left = named.contains(&host) && views.iter().any(|(_, ring)| ring.has_left(host));
            if left || node.is_some_and(|node| matches!(node.mode, Mode::Leaving | Mode::Decommissioned)) {
                return self.record(format!("{slot} is leaving without having been told to by us"), |ledger| {
                    ledger.change = Some(Change::Departure { slot: (*slot).clone(), host, sent: true, left });
                });
            }
        }
        Continue(())
    }

    /// The pods that hold no member.
    pub(super) fn vacant_pods(&self) -> impl Iterator<Item = (&'a Slot, &'a PodView)> + use<'a> {
        let mut members = cursor(&self.ledger.members);
        self.seen.pods.iter().filter(move |(slot, _)| members(slot).is_none())
    }

    /// Marks a member's volume as a member's, so that it restarts without us.
    pub(super) fn confirm_members(&self) -> Flow {
        for Known { slot, member, pod, .. } in self.others(self.ledger.leaver()) {
            let unconfirmed = match pod.and_then(|pod| self.role(pod)) {
                Some(Role::Joining | Role::Replacing(_)) => true,
                Some(Role::Leaving(host)) => host == member.host,
                _ => false,
            };
            if unconfirmed && let Some(ticket) = self.ticket(slot, Grant::Stay { host: member.host }) {
                return self.act(format!("marking the volume of {slot} as a member's"), ticket);
            }
        }
        Continue(())
    }
}
