//! Ways for a test to disturb a run by hand.

use std::{net::IpAddr, sync::Arc};

use ringwright_planner::{
    Goal, Name, RackId, Replication, Slot, Source, Uid,
    observation::{TrialOutcome, Write},
    operation::Operation,
    repair::Table,
    task::Task,
};

use crate::{
    Fault, Sim,
    model::{Accounts, Repairs},
    world::TICK,
};

impl Sim {
    /// Lets `fault` strike in the next pass, if it can.
    pub fn inject(&mut self, fault: Fault, seed: u64) {
        self.faults.push(fault.at(self.outcome().passes.len()).with_seed(seed));
    }

    /// Applies a new spec, as the next generation of the resource. The tasks stay as they are.
    pub fn edit(&mut self, mut goal: Goal) {
        goal.source = self.world.goal().source.clone();
        goal.source.generation += 1;
        goal.tasks.clone_from(&self.world.goal().tasks);
        self.world.set_goal(goal);
        self.world.rolled_out.clear();
    }

    /// Deletes the resource, with its StatefulSets and roster, and applies `goal` as a new one.
    pub fn recreate_resource(&mut self, mut goal: Goal) {
        let kube = &mut self.world.kube;
        goal.source = Source::new(Uid::new(format!("resource-{}", kube.clock)), self.world.nodes.now, 1);
        self.world.meddled.extend(kube.racks.keys().cloned());
        (kube.racks, kube.roster, kube.budget) = (Arc::default(), None, None);
        self.world.set_goal(goal);
        for slot in Arc::clone(&self.world.kube.pods).keys() {
            self.world.delete_pod(slot);
        }
    }

    /// Creates a task.
    pub fn submit(&mut self, task: Task) {
        self.world.note_request(&task);
        Arc::make_mut(&mut self.world.kube.goal).tasks.push(task);
    }

    /// Deletes a task.
    pub fn cancel(&mut self, name: &str) {
        Arc::make_mut(&mut self.world.kube.goal).tasks.retain(|task| &*task.name != name);
    }

    /// Makes the next `count` operations of tasks fail on the node in `slot`.
    pub fn fail_work(&mut self, slot: &Slot, count: u32) {
        self.world.nodes.failing_work.insert(slot.clone(), count);
    }

    /// Evicts a ready pod as a worker's drain does, if the disruption budget lets it. Returns whether it did.
    pub fn drain(&mut self, slot: &Slot) -> bool {
        let is_allowed = self.world.serves(slot) && self.world.allows_eviction();
        if is_allowed {
            self.world.take_down(slot, false);
        }
        is_allowed
    }

    /// Takes the worker of `slot` away for good. Its pod can be deleted only by force, and its volume stays with it.
    pub fn lose_worker(&mut self, slot: &Slot) {
        self.world.stranded.insert(slot.clone());
        self.world.write_off(slot);
        self.world.delete_pod(slot);
    }

    /// Says what comes of the trials that begin from now on.
    pub fn set_trial_outcome(&mut self, outcome: TrialOutcome) {
        self.world.trial_outcome = outcome;
    }

    /// Ends Cassandra in `slot`, and leaves its container running but not ready, as some managers' pods do.
    pub fn stall(&mut self, slot: &Slot) {
        self.world.nodes.detach(slot);
        self.world.kube.edit_pod(slot, |pod| pod.unready = true);
    }

    /// Makes the storage class refuse to grow volumes.
    pub fn forbid_expansion(&mut self) {
        self.world.fixed_volumes = true;
    }

    /// Has Kubernetes refuse these writes from now on, and no others.
    pub fn refuse_writes(&mut self, writes: impl IntoIterator<Item = Write>) {
        self.world.refusing = writes.into_iter().collect();
    }

    /// Fills the data volume in `slot` with a snapshot. Its node stops serving until it is restarted.
    pub fn fill_volume(&mut self, slot: &Slot) {
        self.world.nodes.fill(slot);
    }

    /// Says whether the first of the nodes that someone else runs is up.
    pub fn set_foreigner_alive(&mut self, alive: bool) {
        self.world.nodes.foreign.first().copied().into_iter().for_each(|host| self.world.nodes.set_alive(host, alive));
    }

    /// Has the others drop their datacenters from every keyspace and decommission their nodes, as a migration ends.
    pub fn retire_foreigners(&mut self) {
        let nodes = &mut self.world.nodes;
        let hosts = std::mem::take(&mut nodes.foreign);
        let entries: Vec<_> =
            hosts.iter().filter_map(|host| Some((*host, nodes.ring.entries.remove(host)?.slot.rack))).collect();
        for (name, mut replication) in (*nodes.ring.keyspaces).clone() {
            if let Replication::PerDatacenter(factors) = &mut replication {
                factors.retain(|datacenter, _| entries.iter().all(|(_, rack)| rack.datacenter != *datacenter));
            }
            nodes.define_keyspace(name, replication);
        }
        for (host, rack) in entries {
            nodes.ring.leave(host, &rack);
            nodes.set_alive(host, false);
        }
    }

    /// Gives every claim a new UID, as a restore from a backup does.
    pub fn restore_claims(&mut self) {
        for claim in Arc::make_mut(&mut self.world.kube.claims).values_mut().flat_map(Arc::make_mut) {
            claim.uid = Uid::new(format!("restored-{}", claim.uid));
        }
    }

    /// Becomes a copy of itself under the same names in another Kubernetes cluster, where every UID is new.
    pub fn copy_elsewhere(&mut self) {
        self.recreate_resource(self.world.goal().clone());
        self.restore_claims();
        self.change_service_account();
    }

    /// Gives the pods that start from now on a service account with another UID.
    pub fn change_service_account(&mut self) {
        self.world.nodes.home.account = Uid::new(format!("account-{}", self.world.kube.clock));
    }

    /// Lets a minute go by with the operator stopped.
    pub fn pause_operator(&mut self) {
        for _ in 0..60 {
            self.world.advance(TICK);
        }
    }

    /// Deletes a pod. It comes back at `address`, if that is free by then.
    pub fn evict_to(&mut self, slot: &Slot, address: IpAddr) {
        self.world.next_address.insert(slot.clone(), address);
        self.world.delete_pod(slot);
    }

    /// Deletes the ledger.
    pub fn delete_ledger(&mut self) {
        self.world.kube.ledger = None;
        self.world.kube.clock += 1;
    }

    /// Changes a StatefulSet's replica count behind the operator's back.
    pub fn set_replicas(&mut self, rack: &RackId, replicas: u32) {
        self.world.meddled.insert(rack.clone());
        self.world.kube.edit_rack(rack, |set| set.replicas = replicas);
    }

    /// Deletes a pod. It comes back at a new address.
    pub fn evict(&mut self, slot: &Slot) {
        self.world.delete_pod(slot);
    }

    /// Deletes two pods. They come back at each other's address.
    pub fn swap_addresses(&mut self, one: &Slot, other: &Slot) {
        for (slot, partner) in [(one, other), (other, one)] {
            let address = self.world.pod(partner).and_then(|pod| pod.address);
            self.world.next_address.extend(address.map(|address| (slot.clone(), address)));
        }
        self.world.delete_pod(one);
        self.world.delete_pod(other);
    }

    /// Says whether new pods in `slot` can be scheduled.
    pub fn set_schedulable(&mut self, slot: &Slot, schedulable: bool) {
        self.world.stuck.remove(slot);
        self.world.stuck.extend((!schedulable).then(|| (slot.clone(), "no worker has room".to_owned())));
        self.world.stir();
    }

    /// Empties the data volume in `slot`. A volume named `commitlog` keeps its files.
    pub fn wipe(&mut self, slot: &Slot) {
        self.world.wipe(slot);
    }

    /// Sets the room that is left on the volume in `slot`.
    pub fn set_free_bytes(&mut self, slot: &Slot, bytes: u64) {
        self.world.nodes.sites.entry(slot.clone()).and_modify(|site| site.disk.free = bytes);
    }

    /// Creates or alters a keyspace, with the repair and cleanup that this takes.
    pub fn set_keyspace(&mut self, name: impl Into<Name>, replication: Replication) {
        self.world.nodes.define_keyspace(name.into(), replication);
    }

    /// Alters a keyspace and cleans it up, and repairs nothing.
    ///
    /// # Errors
    /// If Cassandra would refuse.
    pub fn alter_keyspace(&mut self, name: impl Into<Name>, replication: &Replication) -> Result<(), String> {
        let (name, nodes) = (name.into(), &mut self.world.nodes);
        nodes.alter(&name, replication)?;

        nodes.ring.placements.entry(name).and_modify(|placement| placement.outdated.clear());
        Ok(())
    }

    /// Gives a keyspace these tables, and no others. Until then it has an empty one, `rows`.
    pub fn set_tables(&mut self, keyspace: impl Into<Name>, tables: impl IntoIterator<Item = Table>) {
        self.world.nodes.define_tables(keyspace.into(), tables.into_iter().collect());
    }

    /// Lets a test change roles and their Secrets by hand.
    pub fn accounts_mut(&mut self) -> &mut Accounts {
        &mut self.world.nodes.accounts
    }

    /// Has load balancers get no address, or get one again. With another `pool`, each gets another.
    pub fn set_balancer_pool(&mut self, pool: Option<u8>) {
        self.world.balancer_pool = pool;
    }

    /// Lets a test set the hint window, and make repairs fail or hang.
    pub fn repairs_mut(&mut self) -> &mut Repairs {
        &mut self.world.nodes.repairs
    }

    /// Sets how many compactions the node in `slot` has yet to run.
    pub fn set_pending_compactions(&mut self, slot: &Slot, count: u64) {
        self.world.nodes.process_mut(slot).into_iter().for_each(|process| process.pending_compactions = count);
    }

    /// Cuts the node in `slot` off from its peers, until it restarts. It runs on, and answers the operator.
    pub fn cut_off(&mut self, slot: &Slot) {
        self.world.nodes.fall_silent(slot);
    }

    /// Makes the next `count` requests to the store of backups fail.
    pub fn fail_store(&mut self, count: u32) {
        self.world.nodes.store.failures = count;
    }

    /// Makes the next `count` cleanups fail.
    pub fn fail_cleanups(&mut self, count: u32) {
        self.world.nodes.failing_cleanups = count;
    }

    /// Runs `nodetool decommission` on a node behind the operator's back.
    pub fn decommission_by_hand(&mut self, slot: &Slot) {
        self.world.nodes.begin(slot, &Operation::Decommission { force: false }.into());
    }
}
