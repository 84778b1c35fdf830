//! Works the facts out, and with them how much of the spec may be pursued.

use std::{cell::OnceCell, collections::BTreeSet};

use ringwright_pod::{Identity, Role};

use super::{Facts, Known};
use crate::{
    Block, BlockReason, Goal, Keyspaces, Ledger, Name, Observation, RackId, RackSizes, Series, Slot,
    capacity::{Forecast, size},
    ledger::Member,
    observation::Write,
    replication,
    topology::{cursor, with_goal},
};

const DATA_LOST: &str =
    "the data of every member is gone; restore the volumes, or start a new, empty cluster by deleting the ledger";

impl<'a> Facts<'a> {
    pub fn new(goal: &'a Goal, ledger: &'a Ledger, cluster: &'a Identity, seen: &'a Observation) -> Self {
        let (mut pods, mut claims) = (cursor(&seen.pods), cursor(&seen.claims));
        let known = |(slot, member): (&'a Slot, &'a Member)| {
            let (pod, claims) = (pods(slot), claims(slot).map_or(&[][..], |claims| claims));
            let node = pod.and_then(|pod| pod.node.as_ref()).filter(|node| node.host == Some(member.host));
            Known { slot, host: member.host, member, pod, claims, node }
        };
        let mut facts = Self {
            goal,
            ledger,
            cluster,
            seen,
            members: ledger.members.iter().map(known).collect(),
            sizes: ledger.rack_sizes(),
            target: RackSizes::default(),
            held: false,
            obstacles: Vec::new(),
            views: Vec::new(),
            hosts: OnceCell::new(),
            stranger: OnceCell::new(),
            mixed: OnceCell::new(),
            regrouped: OnceCell::new(),
        };
        facts.views = facts.views_without(None);
        let mut obstacles = facts.spec_refusals();
        facts.held = !obstacles.is_empty();
        let refused = seen.refused.iter().filter(|(write, _)| *write != Write::Trial);
        obstacles.splice(0..0, refused.map(|(_, why)| why.clone()));
        obstacles.extend(facts.held_members());
        obstacles.extend(facts.storage_refusal().into_iter().chain(facts.lost_volumes()).chain(facts.misplaced_data()));
        obstacles.extend(facts.failing().map(|(work, error)| {
            let what = facts.describe(work);
            let message =
                format!("{what} keeps failing: {error}; it is tried again, and goes on once that is put right");
            Block::new(BlockReason::OperationFailing, message)
        }));
        facts.target = facts.reachable_sizes(&mut obstacles);
        Self { obstacles, ..facts }
    }

    /// Whether the spec may add or remove nodes at present.
    pub fn may_resize(&self) -> bool {
        !self.held && !self.goal.stopped && !self.awaits_upgrade() && !self.is_mixed()
    }

    /// The pods that cannot be made, or that are waited for and keep exiting.
    pub fn failing_pods(&self) -> impl Iterator<Item = Block> {
        let unmade = self.seen.racks.iter().filter_map(|(rack, view)| {
            let message = format!("Kubernetes makes no pod for rack {rack}: {}", view.problem.as_ref()?);
            Some(Block::new(BlockReason::PodCannotStart, message))
        });
        let mut awaited = self.new_nodes().chain(self.ledger.restarts.iter().map(|restart| &restart.slot));
        unmade
            .chain(awaited.find_map(|slot| Some(self.cannot_start(slot, self.seen.pods.get(slot)?.problem.as_ref()?))))
    }

    /// Why the spec cannot be used: it is invalid, or changes what the data depends on.
    fn spec_refusals(&self) -> Vec<Block> {
        if let Some(refusal) = &self.goal.refusal {
            return vec![refusal.clone()];
        }
        if self.ledger.is_adopting()
            && self.ledger.adoption.as_ref().is_some_and(|one| one.terms != self.goal.adoption_terms)
        {
            let message = "the size, version, storage, passwords, TLS and backups stay as they are until the adoption is \
                           finalized; take the edit back";
            return vec![Block::new(BlockReason::UnsupportedChange, message)];
        }
        let changes = self.changed_pins().into_iter().filter(|_| self.ledger.may_hold_data());
        let fixed = changes.map(|(name, pinned, wanted)| {
            let message = format!("{name} is fixed at {pinned} and cannot become {wanted}; set it back");
            Block::new(BlockReason::ImmutableField, message)
        });
        fixed.chain(self.sizes.racks().find_map(|(rack, _)| self.zone_change(rack))).collect()
    }

    /// Each value that the spec would change: its name, the pinned value and the wanted one.
    fn changed_pins(&self) -> Vec<(&'a str, String, String)> {
        let (pinned, wanted) = (&self.cluster.pins, &self.goal.pins);
        let mut all = Vec::new();
        // Passwords can be turned on, unless others run nodes of the ring.
        if pinned.authentication || pinned.guest {
            all.push((
                "spec.authentication.enabled",
                pinned.authentication.to_string(),
                wanted.authentication.to_string(),
            ));
        }
        if (pinned.release_series(), wanted.release_series()) != (Some(Series::V4_1), Some(Series::V5_0)) {
            all.push(("the release series of spec.version", pinned.series.clone(), wanted.series.clone()));
        }
        // Two rings that each have data would merge.
        if wanted.guest && !pinned.guest {
            all.push(("spec.extraSeeds", "none".into(), "the seeds of another ring".into()));
        }
        for (key, value) in &wanted.settings {
            all.push((key, pinned.settings.get(key).map_or("unset", |pinned| pinned).to_owned(), value.clone()));
        }
        all.retain(|(_, pinned, wanted)| pinned != wanted);
        all
    }

    /// Why the members of `rack` would be cut off from their volumes.
    fn zone_change(&self, rack: &RackId) -> Option<Block> {
        let view = self.seen.racks.get(rack)?;
        let (from, to) = view.zone.as_ref().zip(self.goal.rack(rack)?.zone.as_ref()).filter(|(from, to)| from != to)?;
        // If no pod can run in the present zone, that zone is wrong or lost, and the edit is the cure.
        let mut pods = self.seen.pods.range(rack.slot(0)..rack.slot(view.replicas));
        let is_stranded =
            pods.any(|(_, pod)| pod.revision == view.revision && pod.address.is_none() && pod.problem.is_some());
        let message = format!(
            "rack {rack} cannot move from zone {from} to {to}, since its volumes would not follow; set its zone back, \
             add a rack in {to}, and then remove this one"
        );
        (!is_stranded).then(|| Block::new(BlockReason::UnsupportedChange, message))
    }

    /// What the spec asks of the volumes of `rack` that growth cannot give.
    pub fn impossible_storage(&self, rack: &RackId) -> Option<String> {
        let (wanted, view) = self.goal.rack(rack).zip(self.seen.racks.get(rack).filter(|view| !view.foreign))?;
        if wanted.storage != view.storage {
            return Some("change in anything but size".to_owned());
        }
        let shrinks = |(name, bytes): &(&Name, &u64)| wanted.volumes.get(*name).is_some_and(|wanted| wanted < *bytes);
        view.volumes.iter().find(shrinks).map(|(name, bytes)| format!("shrink (`{name}` has {})", size(*bytes)))
    }

    fn storage_refusal(&self) -> Option<Block> {
        let mut racks = self.sizes.racks().filter(|_| self.goal.refusal.is_none());
        let (rack, change) = racks.find_map(|(rack, _)| Some((rack, self.impossible_storage(rack)?)))?;
        let message = format!(
            "the volumes of rack {rack} cannot {change}; set spec.storage back, and to move to other volumes add a \
             datacenter that has them and remove this one"
        );
        Some(Block::new(BlockReason::UnsupportedChange, message))
    }

    /// The members whose volume answers, but is not theirs.
    fn lost_volumes(&self) -> Vec<Block> {
        let is_lost = |known: &&Known| {
            let pod = known
                .pod
                .filter(|pod| pod.launcher.is_some() && !self.awaits_separation(pod) && !self.is_unadopted(known));
            pod.is_some_and(|pod| match self.role(pod) {
                Some(Role::Founding(host)) => host != Some(known.host),
                role => role.is_none_or(|role| role.host().is_some_and(|host| host != known.host)),
            })
        };
        let lost: Vec<_> =
            self.members.iter().filter(is_lost).filter(|known| !self.ledger.has_left(known.slot)).collect();
        if !lost.is_empty() && lost.len() == self.members.len() && lost.iter().all(|one| one.wrong_mount().is_none()) {
            return vec![Block::new(BlockReason::DataLost, DATA_LOST)];
        }
        // An empty volume is replaced unasked. One that holds anything is not given up without the user's word.
        let refusal = |known @ Known { slot, host, .. }: &Known| {
            let message = match known.wrong_mount() {
                Some(cause) => format!(
                    "{slot} does not have the volume of host {host} ({cause}), so nothing is streamed onto it; mount \
                     that volume and delete the pod, or give it up with a `replace` task for that host"
                ),
                None => format!(
                    "the volume of {slot} no longer holds the data of host {host}, so Cassandra is not started on \
                     it; restore the volume, or give it up with a `replace` task for that host"
                ),
            };
            Block::new(BlockReason::VolumeLost, message)
        };
        lost.into_iter().filter(|known| !known.is_emptied()).map(refusal).collect()
    }

    fn misplaced_data(&self) -> Option<Block> {
        // Until its launcher answers, the pod may hold nothing, with the data safe on the claim.
        let answers = |(known, _): &(&Known, _)| known.pod.is_some_and(|pod| pod.launcher.is_some());
        let (Known { slot, host, .. }, misplaced) = self.misplaced_members().find(answers)?;
        let message = format!(
            "the data of {slot} is not at the root of its claim ({}), so no member is restarted; correct \
             spec.podTemplate or the webhook that does this, and then run a `replace` task for host {host}",
            misplaced.cause
        );
        Some(Block::new(BlockReason::DataMisplaced, message))
    }

    fn reachable_sizes(&self, refusals: &mut Vec<Block>) -> RackSizes {
        let mut target = self.sizes.clone();
        let all: BTreeSet<_> = self.sizes.datacenters().into_iter().chain(self.goal.datacenters.keys()).collect();
        let mut datacenters: Vec<_> = all.into_iter().filter(|_| self.may_resize()).collect();
        // Growth comes first, so a keyspace that spans datacenters can count on it.
        let wanted_size = |name: &Name| self.goal.datacenters.get(name).map_or(0, |datacenter| datacenter.size());
        datacenters.sort_by_key(|name| wanted_size(name) < u64::from(self.sizes.in_datacenter(name)));
        for datacenter in datacenters {
            let wanted = with_goal(&target, datacenter, self.goal.datacenters.get(datacenter));
            match self.check_change(datacenter, &wanted) {
                Ok(()) => target = wanted,
                Err(block) => refusals.push(block),
            }
        }
        target
    }

    /// Checks the whole way from here to `wanted` before its first step.
    fn check_change(&self, datacenter: &Name, wanted: &RackSizes) -> Result<(), Block> {
        let goal = self.goal.datacenters.get(datacenter);
        let alone = with_goal(&self.sizes, datacenter, goal);
        if goal.is_some() && wanted.in_datacenter(datacenter) == 0 {
            let message = format!("datacenter {datacenter} needs at least one node; raise its size");
            return Err(Block::new(BlockReason::InvalidSpec, message));
        }
        if alone == self.sizes {
            return Ok(());
        }
        let keyspaces = self.seen.keyspaces.as_deref();
        if let Some(keyspaces) = keyspaces.filter(|_| self.sizes.next_loss(&alone).is_some()) {
            replication::check(keyspaces, wanted, datacenter)?;
        }
        if let Some(keyspaces) =
            keyspaces.filter(|_| self.sizes.in_datacenter(datacenter) == 0 && self.sizes.total() > 0)
        {
            replication::check_new_datacenter(keyspaces, datacenter)?;
        }
        let Some(goal) = goal else { return self.check_room(&alone, keyspaces) };
        let dropped = self.sizes.racks_of(datacenter).find(|(rack, _)| !goal.racks.contains_key(&rack.name));
        let added = alone.racks_of(datacenter).find(|(rack, _)| self.sizes.in_rack(rack) == 0);
        if let Some(((dropped, _), (added, _))) = dropped.zip(added) {
            let message = format!(
                "rack {dropped} is removed and {added} added in one edit, but a rack cannot be renamed; \
                 put {0} back, and to move its data add {1} first and remove {0} once that is done",
                dropped.name, added.name
            );
            return Err(Block::new(BlockReason::ImmutableField, message));
        }
        self.check_room(&alone, keyspaces)
    }

    fn check_room(&self, wanted: &RackSizes, keyspaces: Option<&Keyspaces>) -> Result<(), Block> {
        // Loads mean little while data is on the move, and a member that is down is a better reason than its silence.
        keyspaces.filter(|_| self.is_steady() && self.all_up()).map_or(Ok(()), |keyspaces| {
            Forecast::new(self.ledger, &self.sizes, self.seen, keyspaces).check_plan(self.goal, wanted)
        })
    }
}
