//! The rules that gate every start of Cassandra, and change a volume's marker.

use std::{net::IpAddr, sync::Arc};

use ringwright_vocabulary::{Name, Uid};

use crate::{Founder, Grant, Home, Marker, Role, Roster, Ticket, Volume};

/// The reason to wait that the other members can lift. See [`Addresses`](crate::Addresses).
pub const NEW_ADDRESS: &str = "the pod has a new address, and neither the operator nor all other members have agreed";

/// One run of one launcher.
#[derive(Clone, Copy, Debug)]
pub struct Run<'a> {
    /// What tickets call it.
    pub id: &'a Uid,
    /// Where its pod is.
    pub home: &'a Home,
    /// Its pod's address.
    pub address: IpAddr,
    /// Whether its node has had leave to start at that address before.
    pub owns_address: bool,
}

/// How to start Cassandra.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Start {
    /// As the only seed of a new ring.
    Found {
        /// The replication factor that tokens are chosen for.
        allocation_factor: u32,
    },
    /// With bootstrap.
    Join {
        /// Members to contact.
        seeds: Vec<IpAddr>,
        /// The replication factor that tokens are chosen for.
        allocation_factor: u32,
    },
    /// With bootstrap, in place of a dead member.
    Replace {
        /// Where the ring knows that member.
        address: IpAddr,
        /// Members to contact.
        seeds: Vec<IpAddr>,
        /// Schema versions not to wait for.
        other_schemas: Vec<Name>,
    },
    /// On its own data and tokens, never with bootstrap.
    Member,
}

impl Start {
    /// Whether the node streams its data from others before it serves.
    pub fn bootstraps(&self) -> bool {
        matches!(self, Self::Join { .. } | Self::Replace { .. })
    }
}

/// The marker that the launcher must write now, if the ticket changes it.
///
/// This holds whether or not Cassandra is running, and comes before [`start_rule`].
///
/// Any ticket is also the operator's word that the volume belongs where the pod is.
pub fn next_marker(volume: &Volume, run: Run<'_>, ticket: Option<&Ticket>) -> Option<Marker> {
    let ticket = ticket.filter(|ticket| ticket.run == *run.id)?;
    let new = |role| Marker::new(ticket.cluster.clone(), role, run.home);
    let marker = match (volume, &ticket.grant) {
        (Volume::Empty, Grant::Found { .. } | Grant::Join { .. }) => return Some(new(Role::Joining)),
        (Volume::Empty, &Grant::Replace { host, .. }) => return Some(new(Role::Replacing(host))),
        (Volume::Marked(marker), _) if marker.cluster.id == ticket.cluster.id => marker,
        _ => return None,
    };
    let role = match (&ticket.grant, marker.role) {
        // A replacement has to be in the storage mode of the members that it streams from.
        (Grant::Replace { .. }, Role::Replacing(_))
            if ticket.cluster.storage_mode() > marker.cluster.storage_mode() =>
        {
            return Some(new(marker.role));
        }
        (&Grant::Stay { host }, Role::Joining | Role::Replacing(_)) => Role::Member(host),
        (&Grant::Stay { host }, Role::Founding(own)) if own == Some(host) => Role::Member(host),
        (&Grant::Stay { host }, Role::Leaving(own)) if own == host => Role::Member(host),
        (&Grant::Leave { host }, Role::Joining | Role::Replacing(_)) => Role::Leaving(host),
        (&Grant::Leave { host }, Role::Member(own)) if own == host => Role::Leaving(host),
        (_, unchanged) => unchanged,
    };
    Some(Marker::new(marker.cluster.clone(), role, run.home)).filter(|next| next != marker)
}

/// The founder that the volume has to be made ready as, with the markers to write before and after that.
pub fn due_founder<'r>(
    volume: &Volume,
    run: Run<'_>,
    roster: &'r Roster,
    ticket: Option<&Ticket>,
) -> Option<(&'r Founder, [Marker; 2])> {
    let ticket = ticket.filter(|ticket| ticket.run == *run.id)?;
    let founder = roster.founders.iter().find(|founder| ticket.grant == Grant::Prepare { host: founder.host })?;
    let is_due = *volume == Volume::Empty
        || matches!(volume.role_in(&ticket.cluster.id), Some(Role::Founding(host)) if host != Some(founder.host));
    let marker = |host| Marker::new(ticket.cluster.clone(), Role::Founding(host), run.home);
    is_due.then(|| (founder, [None, Some(founder.host)].map(marker)))
}

/// The marker that the launcher must write once it has done what a ticket to separate asks for.
pub fn separated_marker(volume: &Volume, run: Run<'_>, ticket: Option<&Ticket>) -> Option<Marker> {
    let ticket = ticket.filter(|ticket| ticket.run == *run.id && matches!(ticket.grant, Grant::Separate { .. }))?;
    let Volume::Marked(marker) = volume else { return None };
    (ticket.cluster.original.as_ref() == Some(&marker.cluster.id))
        .then(|| Marker::new(marker.cluster.separated(ticket.cluster.id.clone()), marker.role, run.home))
}

/// The marker that a ticket to adopt asks for. The volume has to be read again afterwards, since it may lack the tables.
pub fn adopted_marker(volume: &Volume, run: Run<'_>, ticket: Option<&Ticket>) -> Option<Marker> {
    let ticket = ticket.filter(|ticket| ticket.run == *run.id)?;
    let Grant::Adopt { host } = ticket.grant else { return None };
    volume
        .is_inherited_by(&ticket.cluster.id, host)
        .then(|| Marker::new(ticket.cluster.clone(), Role::Member(host), run.home))
}

/// The marker that the launcher must write just before Cassandra starts, if an upgrade has moved on or passwords have
/// been turned on.
///
/// So the volume itself says which files it may hold, and what the running node was started with.
pub fn upgraded_marker(volume: &Volume, roster: &Roster) -> Option<Marker> {
    let Volume::Marked(marker) = volume else { return None };
    let mode = roster
        .storage_mode
        .filter(|mode| *mode > marker.cluster.storage_mode() && !matches!(marker.role, Role::Replacing(_)));
    let mut cluster = mode.map_or_else(|| marker.cluster.clone(), |mode| marker.cluster.with_storage_mode(mode));
    if roster.authentication && !cluster.pins.authentication {
        Arc::make_mut(&mut cluster.pins).authentication = true;
    }
    (cluster != marker.cluster && roster.cluster.as_ref() == Some(&cluster.id))
        .then(|| Marker { cluster, ..marker.clone() })
}

/// Whether and how Cassandra may start.
///
/// # Errors
/// The reason to wait, for people.
pub fn start_rule(
    volume: &Volume,
    run: Run<'_>,
    roster: &Roster,
    ticket: Option<&Ticket>,
) -> Result<Start, &'static str> {
    let marker = match volume {
        Volume::Marked(marker) => marker,
        Volume::Empty => return Err("the volume is empty, and the operator has not given leave to join"),
        Volume::Gutted(_) => return Err("the volume is marked as a member's, but its data is gone"),
        Volume::OnlyCommitLog => return Err("the data volume is empty, but the commit log is not"),
        Volume::Unmarked => return Err("the volume holds data that Ringwright did not put there"),
    };
    match &roster.cluster {
        None => return Err("the operator is recovering the cluster's identity"),
        Some(cluster) if *cluster != marker.cluster.id => return Err("the volume belongs to another cluster"),
        Some(_) => {}
    }
    // A copy knows its original's peers, and would take over the host ID of a live node.
    if marker.home.as_ref() != Some(run.home) {
        return Err("the volume was last used elsewhere and may be a copy, and the operator has not given leave");
    }
    let grant = ticket.filter(|ticket| ticket.run == *run.id).map(|ticket| &ticket.grant);
    let (host, address) = (marker.role.host(), run.address);
    if host.is_some_and(|host| roster.retired.contains(&host)) {
        return Err("this node has left the ring");
    }
    if roster.holds(volume) {
        return Err("the ring has gone on without this node for too long, and it would bring deleted rows back");
    }
    // Cassandra would take this for that member's new identity and drop its tokens. For a joiner the operator checks.
    let is_taken = roster.addresses.iter().any(|&(other, last)| last == address && Some(other) != host);
    if host.is_some() && (is_taken || roster.reserved.contains(&address)) {
        return Err("the pod has another member's last address");
    }
    match (marker.role, grant) {
        (Role::Founding(_), _) => Err("the other founders of the ring are not all ready"),
        // That roster has no seeds yet.
        (Role::Member(_), _) if !roster.founders.is_empty() => Err("the roster does not have the members yet"),
        (Role::Member(_), Some(Grant::Return)) => Ok(Start::Member),
        (Role::Member(_), _) if run.owns_address => Ok(Start::Member),
        (Role::Member(_), _) => Err(NEW_ADDRESS),
        (Role::Leaving(own), Some(&Grant::Resume { host })) if own == host => Ok(Start::Member),
        (Role::Leaving(_), _) => Err("this node was leaving, and the operator has not given leave to resume"),
        (Role::Joining, Some(&Grant::Found { allocation_factor })) => Ok(Start::Found { allocation_factor }),
        (Role::Joining, Some(Grant::Join { seeds, allocation_factor }))
            if seeds.len() + roster.extra_seeds.len() > 0 && !seeds.contains(&address) =>
        {
            Ok(Start::Join { seeds: seeds.clone(), allocation_factor: *allocation_factor })
        }
        // At the dead member's own address, a replacement would get no writes while it streams.
        (Role::Replacing(dead), Some(Grant::Replace { host, address: theirs, seeds, other_schemas }))
            if dead == *host && *theirs != address && !seeds.is_empty() && !seeds.contains(&address) =>
        {
            Ok(Start::Replace { address: *theirs, seeds: seeds.clone(), other_schemas: other_schemas.clone() })
        }
        (Role::Joining | Role::Replacing(_), _) => {
            Err("this node was joining, and the operator has not given leave to go on")
        }
    }
}
