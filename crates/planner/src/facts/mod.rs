//! The goal, the ledger and one look, with what follows from them. Nothing here decides or changes anything.

mod absence;
mod backup;
mod balancers;
mod encryption;
mod keyspaces;
mod log;
mod members;
mod obstacles;
mod pods;
mod repair;
mod ring;
mod roles;
mod versions;
mod work;

use std::cell::OnceCell;

use ringwright_pod::Identity;

pub(crate) use self::{
    backup::NO_STORE,
    keyspaces::KeyspaceNeed,
    members::Known,
    repair::{Cause, Piece, Ranges, failure},
    roles::RoleNeed,
    work::PATIENCE,
};
use crate::{
    Block, Goal, HostId, Ledger, Observation, RackSizes, Slot,
    observation::{Peer, Ring},
    repair::Repairs,
};

/// One member's view of the ring.
pub(crate) type View<'a> = (&'a Slot, &'a Ring);

pub(crate) struct Facts<'a> {
    pub goal: &'a Goal,
    pub ledger: &'a Ledger,
    pub cluster: &'a Identity,
    pub seen: &'a Observation,
    pub members: Vec<Known<'a>>,
    /// The racks as they are.
    pub sizes: RackSizes,
    /// The racks to work towards: the goal's, except that a datacenter whose change is refused stays as it is.
    pub target: RackSizes,
    /// Whether the spec as a whole is refused, so that nothing new may begin.
    pub held: bool,
    /// What stands in the way, whatever is to be done next.
    pub obstacles: Vec<Block>,
    /// The views of the members that answered, without repeats of the one before.
    pub views: Vec<View<'a>>,
    hosts: OnceCell<Vec<HostId>>,
    stranger: OnceCell<Option<Peer>>,
    mixed: OnceCell<bool>,
    regrouped: OnceCell<Option<Repairs>>,
}
