//! Builds the world that a scenario starts in.

use std::{collections::BTreeMap, net::Ipv6Addr, sync::Arc, time::Duration};

use ringwright_planner::{
    BackupId, Goal, HostId, Keyspaces, Ledger, Name, Observation, RackId, Replication, SYSTEM_AUTH, Slot, Source,
    Timestamp, Uid,
    backup::Made,
    declared::{DeclaredRole, ManagedRole},
    ledger::{DeadMember, DecommissionPhase, Member, WorkKind},
    observation::{BudgetView, Mode, NodeStatus, PeerState, PodView, RackView},
    split_racks,
};
use ringwright_pod::{Home, Identity, LauncherState, Marker, Role, Volume, backup::Shipped};

use crate::{
    Scenario, World,
    model::{Disk, Entry, Phase, Process, Site},
    scenario::Origin,
    world::{DEFAULT_VOLUME, fresh_claims},
};

const EPOCH: Timestamp = Timestamp(1_000_000_000_000);
pub(crate) const ASSUMED_KEYSPACE: &str = "assumed";

pub(crate) const FOREIGN: &str = "external";

pub(crate) fn assumed_replication(goal: &Goal) -> Replication {
    let ours = goal.datacenters.iter().map(|(name, datacenter)| (name.clone(), datacenter.size().min(3) as u32));
    Replication::per_datacenter(ours.chain(goal.pins.guest.then(|| (FOREIGN.into(), 3))))
}

pub(crate) fn world(scenario: &Scenario) -> World {
    let mut keyspaces = scenario.keyspaces.clone();
    if scenario.goal.pins.guest && matches!(scenario.origin, Origin::Nothing) {
        keyspaces.entry(SYSTEM_AUTH.into()).or_insert_with(|| Replication::per_datacenter([(FOREIGN, 3)]));
    }
    match &scenario.origin {
        Origin::Nothing => {
            let mut seen = Observation::default();
            seen.now = EPOCH;
            restore(scenario, None, &seen, keyspaces)
        }
        Origin::Settled(goal) | Origin::Inherited(goal) => {
            for declared in &goal.keyspaces {
                keyspaces.entry(declared.declaration.name.clone()).or_insert_with(|| declared.replication());
            }
            if keyspaces.is_empty() {
                keyspaces.insert(ASSUMED_KEYSPACE.into(), assumed_replication(goal));
            }
            let (mut ledger, seen) = settled(goal, scenario.load);
            ledger.roles.extend(goal.roles.iter().map(|role| (role.declaration.name.clone(), managed(role))));
            let mut world = restore(scenario, Some(&ledger), &seen, keyspaces);
            if matches!(scenario.origin, Origin::Inherited(_)) {
                world.give_to_former_manager();
            }
            world
        }
        Origin::Observed(state) => {
            // The goal may have only some of the cluster's roles, and the others have not been deleted.
            let mut ledger = state.0.clone();
            let is_declared = |name: &Name| scenario.goal.roles.iter().any(|role| role.declaration.name == *name);
            ledger.iter_mut().for_each(|ledger| ledger.roles.retain(|name, _| is_declared(name)));
            restore(scenario, ledger.as_ref(), &state.1, keyspaces)
        }
    }
}

fn managed(role: &DeclaredRole) -> ManagedRole {
    let mut record = ManagedRole::default();
    (record.resource, record.source) = (role.declaration.resource.clone(), role.declaration.source.clone());
    (record.created, record.seen, record.drops, record.granted) = (true, true, role.drops, role.rights.clone());
    record
}

/// The roles are taken to be as the ledger has them.
fn restore_roles(world: &mut World, ledger: &Ledger) {
    let logs_in = |name: &Name| world.goal().roles.iter().all(|role| role.declaration.name != *name || role.login);
    let roles: Vec<_> = ledger.roles.iter().map(|(name, record)| (name, record, logs_in(name))).collect();
    for (name, record, login) in roles {
        let password = world.nodes.accounts.generate(&record.resource);
        let view = world.nodes.accounts.add(name.clone(), password);
        (view.login, view.rights) = (login, record.granted.clone());
    }
}

/// What would be seen of a healthy cluster that matches `goal`.
fn settled(goal: &Goal, load: u64) -> (Ledger, Observation) {
    let identity = Identity::new(Uid::new("cluster"), goal.founding_pins());
    let mut ledger = Ledger::new(Source::new(identity.id.clone(), EPOCH, 1), Some(identity.clone()));
    let mut seen = Observation::default();
    (seen.now, ledger.encryption, ledger.offers_client_tls) = (EPOCH, goal.encryption, goal.offers_client_tls);
    for (name, datacenter) in &goal.datacenters {
        let shares = datacenter.total.map(|total| split_racks(total, datacenter.racks.len() as u32));
        for (index, (rack_name, wanted)) in datacenter.racks.iter().enumerate() {
            let (rack, mut set) = (RackId::new(name.clone(), rack_name.clone()), RackView::default());
            set.replicas = shares.as_ref().map_or(wanted.size, |shares| shares[index]);
            (set.revision, set.storage, set.synced) = (wanted.revision.clone(), wanted.storage.clone(), true);
            (set.volumes, set.zone, set.series) =
                (wanted.volumes.clone(), wanted.zone.clone(), goal.pins.release_series());
            let free = wanted.volume_bytes().unwrap_or(DEFAULT_VOLUME).saturating_sub(load);
            for slot in (0..set.replicas).map(|ordinal| rack.slot(ordinal)) {
                let pod = add_member(&mut ledger, &mut seen, &slot, &identity, &wanted.volumes);
                (pod.revision, pod.series) = (set.revision.clone(), set.series);
                pod.node.iter_mut().for_each(|node| node.load = Some(load));
                pod.launcher.iter_mut().for_each(|launcher| launcher.free_bytes = Some(free));
            }
            seen.racks.extend((set.replicas > 0).then_some((rack, set)));
        }
    }
    let mut keyspaces = Keyspaces::new();
    let is_spread = goal.datacenters.len() > 1 && !goal.pins.guest;
    if is_spread || (goal.size() >= 3 && !goal.pins.guest) {
        keyspaces.extend(["system_traces", "system_distributed"].map(|name| (name.into(), assumed_replication(goal))));
    }
    if is_spread || goal.pins.authentication {
        keyspaces.insert(SYSTEM_AUTH.into(), assumed_replication(goal));
    }
    if goal.pins.authentication {
        (ledger.logins.secured, ledger.logins.replication) = (!goal.pins.guest, Some(assumed_replication(goal)));
    }
    seen.keyspaces = Some(Arc::new(keyspaces));
    let mut budget = BudgetView::default();
    budget.min_available = u32::try_from(ledger.members.len()).unwrap_or(0).saturating_sub(1);
    seen.budget = Some(budget);
    if goal.stopped {
        (ledger.stopped, seen.pods) = (true, Default::default());
        seen.racks.values_mut().for_each(|set| set.replicas = 0);
    }
    let balanced = ledger.members.keys().filter(|slot| goal.datacenters[&slot.rack.datacenter].balanced);
    ledger.balancers = balanced.map(|slot| (slot.clone(), format!("{slot}.0").into())).collect();
    ledger.extra_seeds.clone_from(&goal.extra_seeds);
    ledger.last_start = Some(Timestamp(0));
    if let Some(policy) = &goal.backup {
        let began = EPOCH.before(Duration::from_secs(1));
        let (id, mut hosts) =
            (BackupId::next(began, None), Vec::from_iter(ledger.members.values().map(|member| member.host)));
        hosts.sort();
        ledger.backups.last = Some(Made::new(id, began, hosts, policy));
        let log = policy.point_in_time.then(|| Box::new(Shipped::new(id, Default::default(), EPOCH)));
        seen.pods
            .values_mut()
            .filter_map(|pod| pod.launcher.as_mut())
            .for_each(|launcher| launcher.log.clone_from(&log));
    }
    seen.roster = Some(Arc::new(ledger.roster()));
    (ledger, seen)
}

fn add_member<'a>(
    ledger: &mut Ledger,
    seen: &'a mut Observation,
    slot: &Slot,
    identity: &Identity,
    volumes: &BTreeMap<Name, u64>,
) -> &'a mut PodView {
    let number = ledger.members.len() as u128 + 1;
    let (host, uid) = (HostId::from_u128(number), Uid::new(format!("first-{slot}")));
    let claims = fresh_claims(slot, &uid.to_string(), volumes);
    let mut member = Member::new(host);
    (member.address, member.started) = (Some(Ipv6Addr::from((0xfd00_u128 << 112) | number).into()), Some(Timestamp(0)));
    member.claims = Arc::new(claims.iter().map(|claim| (claim.name.clone(), claim.uid.clone())).collect());

    let mut launcher = LauncherState::new(
        uid.clone(),
        uid.clone(),
        Volume::Marked(Marker::new(identity.clone(), Role::Member(host), &Home::default())),
    );
    launcher.started = member.started;
    (launcher.encryption, launcher.next_encryption) = (ledger.encryption, ledger.encryption);
    let mut node = NodeStatus::default();
    (node.host, node.mode, node.serving) = (Some(host), Mode::Normal, true);
    seen.claims.insert(slot.clone(), claims);
    let pod = seen.pods.entry(slot.clone()).or_default();
    (pod.uid, pod.address, pod.launcher, pod.node) = (uid, member.address, Some(launcher), Some(node));
    ledger.members.insert(slot.clone(), member);
    pod
}

/// The world in which `seen` would be seen. What did not answer is taken to stay silent.
fn restore(scenario: &Scenario, ledger: Option<&Ledger>, seen: &Observation, stated: Keyspaces) -> World {
    let mut goal = (*scenario.goal).clone();
    goal.source = ledger.map_or_else(|| Source::new(Uid::new("cluster"), EPOCH, 0), |ledger| ledger.source.clone());
    goal.source.generation += 1;
    let mut world = World::new(goal.clone(), seen.now, scenario.seed);
    (world.routine_repair, world.nodes.ring.tokens_per_node) = (scenario.routine_repair, scenario.tokens);
    world.set_goal(goal);
    scenario.goal.tasks.iter().for_each(|task| world.note_request(task));
    let kube = &mut world.kube;
    kube.ledger = ledger.map(|ledger| kube.stamp(Arc::new(without_repairs(ledger))));
    kube.roster = seen.roster.clone().map(|roster| kube.stamp(roster));
    kube.budget = seen.budget.map(|budget| kube.stamp(budget.min_available));
    kube.claims = Arc::new(seen.claims.clone());
    seen.racks.iter().for_each(|(rack, set)| kube.put_rack(rack, set.clone()));
    world.nodes.next_encryption = seen.roster.as_ref().map(|roster| roster.encryption).unwrap_or_default();
    let home = seen.pods.values().find_map(|pod| pod.launcher.as_ref()?.home.clone());
    world.nodes.home = home.unwrap_or_default();
    world.nodes.secured = ledger.is_some_and(|ledger| ledger.logins.secured);
    world.nodes.store.whole.extend(ledger.and_then(|ledger| Some(ledger.backups.last.as_ref()?.id)));

    for (slot, pod) in &seen.pods {
        let mut object = pod.clone();
        (object.launcher, object.node, object.ring, object.silence) = (None, None, None, None);
        // A probe lags behind a node that has just started, and the model has no probes.
        object.unready &= object.side_problem.is_some();
        world.kube.put_pod(slot, object);
        if pod.launcher.is_none() && !pod.terminating {
            world.stuck.extend(pod.problem.clone().or(pod.silence.clone()).map(|why| (slot.clone(), why)));
        }
    }
    for slot in seen.claims.keys() {
        restore_site(&mut world, slot, ledger, seen.pods.get(slot));
        world.meddled.extend((!world.kube.wants_pod(slot)).then(|| slot.rack.clone()));
    }
    seat_foreigners(&mut world, ledger, seen);
    restore_absentees(&mut world, ledger, seen);
    if let Some(DeadMember::Removal { host }) = ledger.and_then(|ledger| ledger.dead_member.as_ref()) {
        world.wiped.insert(*host);
    }
    // A plan names no revision, so any but the present one will do.
    let upgraded = seen.racks.iter().filter(|(_, set)| set.previous_series.is_some());
    world.previous_templates = upgraded.map(|(rack, _)| (rack.clone(), "previous".into())).collect();

    let observed = seen.keyspaces.iter().flat_map(|keyspaces| (**keyspaces).clone());
    let keyspaces: Keyspaces =
        (*world.nodes.ring.keyspaces).clone().into_iter().chain(observed).chain(stated).collect();
    keyspaces.into_iter().for_each(|(name, replication)| world.nodes.define_keyspace(name, replication));
    ledger.into_iter().for_each(|ledger| restore_roles(&mut world, ledger));
    world.nodes.spread_gossip();
    world
}

/// The model has tokens and tables of its own, of which a real record says nothing.
fn without_repairs(ledger: &Ledger) -> Ledger {
    let mut ledger = ledger.clone();
    ledger.repairs = Default::default();
    // Nor has its store the real one's files, so a backup or a restore that is under way is planned from its beginning.
    (ledger.backups.running, ledger.backups.restore) = (None, None);
    ledger
        .pending
        .retain(|work| !work.kind.is_segments() && !matches!(work.kind, WorkKind::Backup | WorkKind::Restore));
    ledger
}

fn restore_site(world: &mut World, slot: &Slot, ledger: Option<&Ledger>, pod: Option<&PodView>) {
    let (launcher, node) = (pod.and_then(|pod| pod.launcher.as_ref()), pod.and_then(|pod| pod.node.as_ref()));
    let member = ledger.and_then(|ledger| ledger.members.get(slot));
    let unread =
        || Some(Volume::Marked(Marker::new(ledger?.cluster.clone()?, Role::Member(member?.host), &world.nodes.home)));
    let mut disk = Disk::empty(
        launcher.and_then(|launcher| launcher.free_bytes).unwrap_or_else(|| world.volume_bytes(&slot.rack)),
    );
    disk.volume = launcher.map(|launcher| launcher.volume.clone()).or_else(unread).unwrap_or(Volume::Empty);
    disk.filesystem = launcher.and_then(|launcher| launcher.filesystem.clone());
    disk.log = launcher.and_then(|launcher| launcher.log.clone());
    disk.load = node.and_then(|node| node.load).unwrap_or(0);
    if let Volume::Marked(marker) = &disk.volume {
        disk.host = marker.role.host().or(node.and_then(|node| node.host)).or(member.map(|member| member.host));
        if let (Role::Founding(host), None) = (marker.role, member) {
            (disk.host, disk.founders) = (host, ledger.and_then(Ledger::founders).cloned());
        }
    }
    let is_inherited = pod.is_some_and(PodView::is_inherited);
    let adopted = world.goal().adoption.as_ref().and_then(|adoption| adoption.members.get(slot));
    if let Some((host, _)) = adopted.filter(|_| is_inherited || disk.volume == Volume::Unmarked) {
        (disk.volume, disk.host) = (Volume::Unmarked, Some(*host));
        disk.former_mode = world.goal().pins.storage_mode().unwrap_or_default();
    }
    let has_left = ledger.is_some_and(|ledger| {
        disk.host.is_some_and(|host| ledger.retired.contains(&host))
            || ledger.decommission().is_some_and(|one| one.phase == DecommissionPhase::Left && one.slot == *slot)
    });
    let mode = node.map(|node| node.mode);
    let (phase, state) = match mode {
        _ if has_left => (Phase::Decommissioned, PeerState::Left),
        Some(Mode::Decommissioned) => (Phase::Decommissioned, PeerState::Left),
        Some(Mode::Normal | Mode::DecommissionFailed) => (Phase::Normal, PeerState::Normal),
        Some(Mode::Leaving) => (Phase::Leaving, PeerState::Leaving),
        Some(Mode::Joining) if member.is_none() => (Phase::Bootstrapping, PeerState::Joining),
        _ if member.is_some() || matches!(&disk.volume, Volume::Marked(marker) if marker.role.host().is_some()) => {
            (Phase::Gated("starting"), PeerState::Normal)
        }
        _ => (Phase::Gated("starting"), PeerState::Joining),
    };
    let is_running = !matches!(phase, Phase::Gated(_));
    let address = pod.and_then(|pod| pod.address).filter(|_| is_running).or(member.and_then(|member| member.address));
    address.into_iter().for_each(|address| disk.addresses.serve_at(address));
    if let Some(host) = disk.host.filter(|_| is_running || state == PeerState::Normal) {
        let address = address.unwrap_or(Ipv6Addr::UNSPECIFIED.into());
        let entry = Entry {
            slot: slot.clone(),
            address,
            state,
            alive: is_running && state != PeerState::Left,
            heard: world.now(),
        };
        (disk.bootstrapped, disk.decommissioned) = (entry.is_owner(), state == PeerState::Left);
        if entry.is_owner() {
            world.nodes.seat(host, slot);
        }
        world.nodes.ring.entries.insert(host, entry);
    }
    let due = matches!(phase, Phase::Leaving | Phase::Bootstrapping).then(|| world.nodes.in_ticks(1));
    let process = pod.filter(|pod| !pod.terminating && (is_inherited || launcher.is_some())).and_then(|pod| {
        let run = launcher.map_or(&pod.uid, |launcher| &launcher.run).clone();
        let started = launcher.map_or(Some(world.now()), |launcher| launcher.started).filter(|_| is_running);
        Some(Process {
            pod: pod.uid.clone(),
            address: pod.address?,
            run,
            ticket: pod.ticket.clone(),
            started,
            encryption: launcher.map(|launcher| launcher.encryption).unwrap_or_default(),
            phase,
            due,
            jobs: Vec::new(),
            replacing: ledger
                .into_iter()
                .flat_map(Ledger::replacements)
                .find(|one| one.slot == *slot)
                .map(|one| one.host),
            series: pod.series,
            restored_at: None,
            removal: None,
            pending_compactions: 0,
            is_inherited,
            awaits_manager: false,
        })
    });
    world.nodes.sites.insert(slot.clone(), Site { disk, process });
}

/// The nodes of the ring that a guest joins: those that were seen, or else three.
fn seat_foreigners(world: &mut World, ledger: Option<&Ledger>, seen: &Observation) {
    let pins = ledger.and_then(|ledger| ledger.cluster.as_ref()).map_or(&world.goal().pins, |cluster| &cluster.pins);
    if !pins.guest {
        return;
    }
    let is_foreign = |name: &Name| {
        !world.goal().datacenters.contains_key(name) && seen.racks.keys().all(|rack| rack.datacenter != *name)
    };
    let foreigners: Vec<_> = match seen.pods.values().find_map(|pod| pod.ring.as_ref()) {
        Some(ring) => {
            let owners = ring.peers.iter().filter(|peer| peer.owner);
            owners
                .filter_map(|peer| Some((peer.host, peer.address, peer.datacenter.clone().filter(is_foreign)?)))
                .collect()
        }
        None => (1..=3)
            .map(|n| (HostId::from_u128(u128::MAX - u128::from(n)), [10, 0, 0, n].into(), FOREIGN.into()))
            .collect(),
    };
    for ((host, address, datacenter), ordinal) in foreigners.into_iter().zip(0..) {
        let slot = RackId::new(datacenter, "rack1").slot(ordinal);
        world.nodes.seat(host, &slot);
        world.nodes.foreign.insert(host);
        world
            .nodes
            .ring
            .entries
            .insert(host, Entry { slot, address, state: PeerState::Normal, alive: true, heard: seen.now });
    }
    world.nodes.secured = true;
}

/// Token owners that are on none of the volumes.
fn restore_absentees(world: &mut World, ledger: Option<&Ledger>, seen: &Observation) {
    let members = ledger
        .iter()
        .flat_map(|ledger| &ledger.members)
        .map(|(slot, member)| (slot.clone(), member.host, member.address));
    let replaced =
        ledger.into_iter().flat_map(Ledger::replacements).map(|one| (one.slot.clone(), one.host, one.address));
    let peers = seen.pods.values().filter_map(|pod| pod.ring.as_ref()).take(1).flat_map(|ring| &ring.peers);
    let strangers = peers
        .filter(|peer| peer.owner)
        .map(|peer| (RackId::new("unknown", "unknown").slot(0), peer.host, Some(peer.address)));
    for (slot, host, address) in members.chain(replaced).chain(strangers) {
        if !world.nodes.ring.entries.contains_key(&host) {
            let address = address.unwrap_or(Ipv6Addr::UNSPECIFIED.into());
            world.nodes.seat(host, &slot);
            world.wiped.insert(host);
            world
                .nodes
                .ring
                .entries
                .insert(host, Entry { slot, address, state: PeerState::Normal, alive: false, heard: seen.now });
        }
    }
}
