//! What goes before what, and what may run beside what.

use crate::{
    facts::Facts,
    proposal::{Flow, Lock, Lock::*},
    workflows::*,
};

/// A workflow, the locks that have to be free for it to be asked, and those that it holds while it cannot go on.
pub(super) type Row = (fn(&Facts) -> Flow, &'static [Lock], &'static [Lock]);

const EVERYTHING: &[Lock] = &[Pods, Nodes, DeadMember, Ring, Turn];
const NODES: &[Lock] = &[Nodes, DeadMember, Ring, Turn];
const DEAD: &[Lock] = &[DeadMember, Ring, Turn];
const RING: &[Lock] = &[Ring, Turn];

/// The first step that is admitted is taken. A workflow that waits or is Blocked holds up only the rows below it that
/// need one of its locks, and all others run beside it. There are three additions. A row gives up `Turn` while it is
/// Blocked or the cluster may need a cure, a decommission holds `Gossip` from its command until the node has left, and
/// a row whose step waits for segments of a repair holds `Segments`.
#[rustfmt::skip]
pub(super) const SCHEDULE: &[Row] = &[
    // Workflow                        Needs free          Holds
    (fixed_values::follow,             &[],                &[]),
    (adoption::follow,                 &[],                &[]),
    (restore::note_request,            &[],                &[]),
    (encryption::follow,               &[],                &[]),
    (members::note,                    &[],                &[]),
    (balancers::note,                  &[],                &[]),
    (roles::note_retention,            &[],                &[]),
    (calls::note_results,              &[],                &[]),
    (replication::notice,              &[],                &[]),
    (repair::follow_segments,          &[],                &[]),
    (repair::follow_tables,            &[],                &[]),
    (tasks::note_progress,             &[],                &[]),
    (members::publish_roster,          &[],                NODES),
    (absence::note,                    &[Nodes],           &[]),
    (pods::finish_stopping,            &[],                &[]),
    (trial::tidy,                      &[],                &[]),
    (stop::stay_stopped,               &[],                EVERYTHING),
    (pods::restore,                    &[Pods],            NODES),
    (budget::keep,                     &[Pods],            NODES),
    (copies::hold,                     &[Nodes],           NODES),
    (absence::hold,                    &[Nodes],           &[]),
    (members::notice,                  &[Nodes],           &[]),
    (removal::notice,                  &[Nodes],           NODES),
    (replacement::notice,              &[Nodes],           &[]),
    (join::notice,                     &[Nodes],           &[]),
    (decommission::notice,             &[Nodes],           &[]),
    (adoption::mark_volumes,           &[Nodes],           RING),
    (members::mark_volumes,            &[Nodes],           RING),
    (pods::recreate,                   &[Nodes],           RING),
    (rollout::update_broken_pods,      &[Nodes],           NODES),
    (members::let_return,              &[Nodes],           &[]),
    (dead_joiners::assassinate,        &[Nodes],           &[]),
    (volumes::grow,                    &[],                &[]),
    (volumes::restart_with_room,       &[Nodes],           &[]),
    (rollout::restart_down_members,    &[Nodes],           &[]),
    (found::go_on,                     &[Nodes],           RING),
    (join::go_on,                      &[Nodes],           RING),
    (decommission::go_on,              &[Nodes],           RING),
    (stop::begin,                      &[Nodes, Gossip],   &[]),
    (removal::go_on,                   &[DeadMember],      DEAD),
    (replacement::go_on,               &[DeadMember],      DEAD),
    (volumes::delete_discarded,        &[Nodes],           &[]),
    (pods::remove_surplus,             &[Nodes],           &[]),
    (replication::create,              &[Nodes],           &[]),
    (roles::go_on,                     &[Nodes],           &[]),
    (rollout::finish,                  &[Ring],            RING),
    (logins::turn_on,                  &[Ring],            RING),
    (logins::secure,                   &[Ring],            RING),
    (logins::replicate,                &[Ring],            RING),
    (keyspaces::spread_over_racks,     &[Ring],            RING),
    (maintenance::forget_peers,        &[Ring],            RING),
    (pods::trim_racks,                 &[Ring],            RING),
    (found::begin,                     &[Ring],            RING),
    (join::begin,                      &[Ring],            RING),
    (keyspaces::extend,                &[Ring],            RING),
    (maintenance::rebuild,             &[Ring],            RING),
    (maintenance::clean_up,            &[Ring],            RING),
    (repair::pay_debts,                &[Ring],            RING),
    (replication::go_on,               &[Ring],            RING),
    (decommission::begin,              &[Ring],            RING),
    (upgrade::go_on,                   &[Ring],            RING),
    (fixed_values::outlive_host_ring,  &[Ring],            RING),
    (encryption::advance,              &[Ring],            RING),
    (rollout::begin,                   &[Nodes, Turn],     RING),
    (maintenance::upgrade_sstables,    &[Ring],            RING),
    (restore::fill_new_cluster,        &[Ring],            RING),
    (members::settle,                  &[Ring],            &[Turn]),
    (restore::go_on,                   &[Nodes],           &[]),
    (backup::go_on,                    &[],                &[]),
    (tasks::go_on,                     &[],                &[]),
    (repair::keep_fresh,               &[Turn, Segments],  &[]),
    (repair::catch_up,                 &[Nodes, Segments], &[]),
];

/// While an adoption can be rolled back, the ring, its roles and its files stay as the former manager had them.
#[rustfmt::skip]
pub(super) const ADOPTING: &[Row] = &[
    (adoption::follow,                 &[],                &[]),
    (members::note,                    &[],                &[]),
    (members::publish_roster,          &[],                NODES),
    (pods::finish_stopping,            &[],                &[]),
    (trial::tidy,                      &[],                &[]),
    (budget::keep,                     &[],                NODES),
    (adoption::take_racks,             &[],                RING),
    (members::notice,                  &[Nodes],           &[]),
    (adoption::replace_down_pods,      &[Nodes],           &[]),
    (adoption::mark_volumes,           &[Nodes],           RING),
    (pods::recreate,                   &[Nodes],           RING),
    (rollout::update_broken_pods,      &[Nodes],           NODES),
    (members::let_return,              &[Nodes],           &[]),
    (rollout::finish,                  &[Ring],            RING),
    (rollout::begin,                   &[Ring],            RING),
    (adoption::await_word,             &[],                &[]),
    (adoption::hold_tasks,             &[],                &[]),
];
