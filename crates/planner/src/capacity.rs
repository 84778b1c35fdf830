//! Checks that data fits where a topology change would send it.
//!
//! A leaver's data is taken to spread evenly over the nodes that can receive it. Where keyspaces differ in who can,
//! each node is checked for the largest share that any of them could give it.

use std::collections::BTreeMap;

use ringwright_pod::{COMMIT_LOG_VOLUME, DATA_VOLUME, LauncherState};

use crate::{
    Block, BlockReason, Goal, Keyspaces, Ledger, Name, Observation, RackId, RackSizes, Replication, Slot,
    observation::ClaimView,
    replication::{Reach, user_keyspaces},
    topology::{cursor, members_of},
};

/// Tokens are never quite even, and streamed files have to be compacted: a quarter more must be free.
fn with_headroom(bytes: u64) -> u64 {
    bytes.saturating_add(bytes / 4)
}

/// A volume counts as full with less than this share of it free, since flushes and compactions then begin to fail.
const FULL_SHARE: u64 = 20;
/// This much room is enough on a volume of any size.
const ENOUGH_BYTES: u64 = 10 << 30;

/// One of a pod's `claims` that is full.
pub(crate) fn full_claim<'a>(claims: &'a [ClaimView], launcher: &LauncherState) -> Option<&'a ClaimView> {
    claims.iter().find(|claim| {
        let free = match &*claim.volume {
            DATA_VOLUME => launcher.free_bytes,
            COMMIT_LOG_VOLUME => launcher.commit_log_free_bytes,
            _ => None,
        };
        free.zip(claim.capacity).is_some_and(|(free, capacity)| free < ENOUGH_BYTES.min(capacity / FULL_SHARE))
    })
}

/// Whether the data volume has under a tenth free, so that what a repair streams could fill it.
pub(crate) fn is_short_for_repair(claims: &[ClaimView], launcher: &LauncherState) -> bool {
    let capacity = claims.iter().find(|claim| &*claim.volume == DATA_VOLUME).and_then(|claim| claim.capacity);
    let both = launcher.free_bytes.zip(capacity);
    both.is_some_and(|(free, capacity)| free < 2 * ENOUGH_BYTES.min(capacity / FULL_SHARE))
}

/// How full a data volume is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DiskUse {
    /// The bytes that Cassandra can still write.
    pub free: u64,
    /// The bytes of its filesystem.
    pub size: u64,
}

impl DiskUse {
    /// From this share on people are warned, since a compaction writes its files before it deletes those that it read.
    const TIGHT_PERCENT: u64 = 70;
    /// From this one on, a volume that may grow does.
    const GROWTH_PERCENT: u64 = 80;

    /// An earlier launcher does not tell the size, which is then the claim's.
    pub(crate) fn of(claims: &[ClaimView], launcher: &LauncherState) -> Option<Self> {
        let claimed = || claims.iter().find(|claim| &*claim.volume == DATA_VOLUME)?.capacity;
        let size = launcher.total_bytes.or_else(claimed).filter(|size| *size > 0)?;
        Some(Self { free: launcher.free_bytes?.min(size), size })
    }

    /// The share that is not free, rounded down.
    pub fn percent(self) -> u64 {
        (u128::from(self.size - self.free) * 100 / u128::from(self.size)) as u64
    }

    /// Whether a large compaction may soon find no room.
    pub fn is_tight(self) -> bool {
        self.percent() >= Self::TIGHT_PERCENT
    }

    /// The bytes that a claim of this `capacity` is to grow to: half as much again, since some clouds let a volume
    /// grow only every few hours. A filesystem that is far smaller than its claim has yet to follow the last growth.
    pub(crate) fn growth(self, capacity: u64) -> Option<u64> {
        let is_due = self.percent() >= Self::GROWTH_PERCENT && self.size >= capacity / 4 * 3;
        is_due.then(|| capacity.saturating_add(capacity / 2).div_ceil(1 << 20).saturating_mul(1 << 20))
    }
}

pub(crate) fn size(bytes: u64) -> String {
    let unit = [(40, "TiB"), (30, "GiB"), (20, "MiB"), (10, "KiB")].into_iter().find(|(bits, _)| bytes >> bits > 0);
    match unit {
        Some((bits, unit)) => format!("{bytes} bytes ({:.1} {unit})", bytes as f64 / (1_u64 << bits) as f64),
        None => format!("{bytes} bytes"),
    }
}

/// One node as the plan would leave it.
struct Disk {
    slot: Slot,
    load: Option<u64>,
    free: Option<u64>,
}

/// One rack's nodes, by ordinal. All receive the same shares, so one sum serves for all.
#[derive(Default)]
struct Rack {
    disks: Vec<Disk>,
    received: u64,
}

pub(crate) struct Forecast<'a> {
    keyspaces: &'a Keyspaces,
    sizes: RackSizes,
    racks: BTreeMap<RackId, Rack>,
}

impl<'a> Forecast<'a> {
    pub fn new(ledger: &Ledger, sizes: &RackSizes, seen: &Observation, keyspaces: &'a Keyspaces) -> Self {
        let mut pods = cursor(&seen.pods);
        let mut disk = |slot: &Slot| {
            let pod = pods(slot);
            let load = pod.and_then(|pod| pod.node.as_ref()?.load);
            Disk { slot: slot.clone(), load, free: pod.and_then(|pod| pod.launcher.as_ref()?.free_bytes) }
        };
        let mut rack = |id| Rack { disks: members_of(ledger, id).map(&mut disk).collect(), received: 0 };
        Self { keyspaces, sizes: sizes.clone(), racks: sizes.racks().map(|(id, _)| (id.clone(), rack(id))).collect() }
    }

    /// Checks every step from here to `target`: the joins first, then the departures.
    pub fn check_plan(mut self, goal: &Goal, target: &RackSizes) -> Result<(), Block> {
        let shrinks = self.sizes.next_loss(target).is_some();
        while let Some(rack) = self.sizes.next_gain(target) {
            let slot = rack.slot(self.sizes.in_rack(rack));
            self.join(slot, goal.rack(rack).and_then(|rack| rack.volume_bytes().max(rack.volume_limit)))?;
            // A rack's later nodes get less than its first new one, so they matter only as receivers.
            if !shrinks {
                self.sizes.set(rack, target.in_rack(rack));
            }
        }
        while let Some(rack) = self.sizes.next_loss(target).cloned() {
            let Some(last) = self.racks.get(&rack).and_then(|rack| rack.disks.last()) else { break };
            self.leave(&last.slot.clone())?;
        }
        Ok(())
    }

    fn reaches(&self, node: &Slot) -> Vec<Reach> {
        let mut reaches: Vec<_> =
            user_keyspaces(self.keyspaces).map(|(_, r)| Reach::of(r, &self.sizes, node)).collect();
        reaches.sort();
        reaches.dedup();
        reaches
    }

    fn load_of(&self, counted: impl Fn(&RackId) -> bool) -> u64 {
        let disks = self.racks.iter().filter(|(id, _)| counted(id)).flat_map(|(_, rack)| &rack.disks);
        disks.filter_map(|disk| disk.load).fold(0, u64::saturating_add)
    }

    /// The bytes that a new node in `slot` will be sent, by the loads that are known.
    fn intake(&self, slot: &Slot) -> u64 {
        let datacenter: &Name = &slot.rack.datacenter;
        let nodes = self.sizes.in_datacenter(datacenter);
        let load = self.load_of(|rack| rack.datacenter == *datacenter);
        let shares = user_keyspaces(self.keyspaces).map(|(_, replication)| {
            let factor = match replication {
                Replication::PerDatacenter(factors) => factors.get(datacenter).copied().unwrap_or(0),
                Replication::Simple(_) | Replication::Other(_) => return load / u64::from(nodes),
            };
            if factor == 0 {
                0
            } else if factor >= self.sizes.populated_racks(datacenter) && self.sizes.populated_racks(datacenter) > 1 {
                // With no more racks than replicas, every rack holds a full copy.
                let copy = load / u64::from(factor.min(nodes - 1).max(1));
                (copy / u64::from(self.sizes.in_rack(&slot.rack))).max(load / u64::from(nodes))
            } else {
                load / u64::from(nodes)
            }
        });
        shares.max().unwrap_or(0)
    }

    fn join(&mut self, slot: Slot, volume: Option<u64>) -> Result<(), Block> {
        self.sizes.add(&slot.rack);
        let intake = self.intake(&slot);
        if let Some(volume) = volume.filter(|&volume| intake > volume) {
            let message = format!(
                "{slot} would receive about {}, but its volume would hold {}; give its rack larger volumes, \
                 or add a new datacenter with the racks that you want",
                size(intake),
                size(volume)
            );
            return Err(Block::new(BlockReason::DiskSpace, message));
        }
        let free = Some(volume.map_or(u64::MAX, |volume| volume.saturating_sub(intake)));
        // Its intake is still counted on the nodes that it comes from, which free nothing until their cleanup.
        self.racks.entry(slot.rack.clone()).or_default().disks.push(Disk { slot, load: Some(0), free });
        Ok(())
    }

    /// Checks one departure and takes it into account.
    pub fn leave(&mut self, leaver: &Slot) -> Result<(), Block> {
        let reaches = self.reaches(leaver);
        let Some(rack) = self.racks.get_mut(&leaver.rack) else { return Ok(()) };
        let Some(position) = rack.disks.iter().rposition(|disk| disk.slot == *leaver) else { return Ok(()) };
        let load = rack.disks.remove(position).load.ok_or_else(|| unknown(leaver, "how much data it holds"))?;
        let load = load.saturating_add(rack.received);
        self.sizes.remove(&leaver.rack);

        let receivers = |reach: Reach| -> u64 {
            self.sizes.racks().filter(|(id, _)| reach.covers(leaver, id)).map(|(_, nodes)| u64::from(nodes)).sum()
        };
        let shares: Vec<_> = reaches.into_iter().map(|reach| (reach, load.div_ceil(receivers(reach).max(1)))).collect();
        for (id, rack) in &mut self.racks {
            let share = shares.iter().filter(|(reach, _)| reach.covers(leaver, id)).map(|(_, share)| *share).max();
            let Some(share) = share else { continue };
            rack.received = rack.received.saturating_add(share);
            let needed = with_headroom(rack.received);
            for disk in &rack.disks {
                let free = disk.free.ok_or_else(|| unknown(&disk.slot, "its free space"))?;
                if free < needed {
                    let message = format!(
                        "{} has {} free, but needs {} by the time {leaver} has left; \
                         free some space or raise spec.storage.size, or, if no decommission has been sent yet, restore the size",
                        disk.slot,
                        size(free),
                        size(needed)
                    );
                    return Err(Block::new(BlockReason::DiskSpace, message));
                }
            }
        }
        Ok(())
    }
}

fn unknown(slot: &Slot, what: &str) -> Block {
    let message = format!("{slot} does not report {what}, so no node can leave; this clears once it does");
    Block::new(BlockReason::DiskSpace, message)
}
