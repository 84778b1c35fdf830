//! A change to try: where the cluster starts, what is wanted, and what must hold meanwhile.

use std::{fmt, sync::Arc};

use ringwright_planner::{Decision, Goal, Keyspaces, Ledger, Name, Observation, Replication, decide};

use crate::World;

type Check = dyn Fn(&World) -> Result<(), String> + Send + Sync;
type Planner = dyn Fn(&Goal, Option<&Ledger>, &Observation) -> Decision + Send + Sync;

#[derive(Clone, Debug)]
pub(crate) enum Origin {
    Nothing,
    /// A healthy cluster that matches this goal.
    Settled(Arc<Goal>),
    /// The same under another manager.
    Inherited(Arc<Goal>),
    Observed(Arc<(Option<Ledger>, Observation)>),
}

/// A change from one state of a cluster to another.
#[derive(Clone)]
pub struct Scenario {
    pub(crate) origin: Origin,
    pub(crate) goal: Arc<Goal>,
    pub(crate) keyspaces: Keyspaces,
    pub(crate) load: u64,
    pub(crate) seed: u64,
    pub(crate) routine_repair: bool,
    pub(crate) tokens: Option<usize>,
    pub(crate) invariants: Vec<(String, Arc<Check>)>,
    pub(crate) planner: Arc<Planner>,
}

impl Scenario {
    /// The creation of a cluster that matches `goal`.
    pub fn new(goal: Goal) -> Self {
        Self {
            origin: Origin::Nothing,
            goal: Arc::new(goal),
            keyspaces: Keyspaces::new(),
            load: 0,
            seed: 0,
            routine_repair: false,
            tokens: None,
            invariants: Vec::new(),
            planner: Arc::new(decide),
        }
    }

    /// Starts from a healthy cluster that matches `goal`.
    ///
    /// Unless keyspaces are stated, it has one with min(3, size) replicas in each datacenter.
    #[must_use]
    pub fn starting_from(mut self, goal: Goal) -> Self {
        self.origin = Origin::Settled(Arc::new(goal));
        self
    }

    /// Starts from a healthy cluster of the goal's shape that another manager has made, and adopts it. To finalize or
    /// roll back, [edit](crate::Sim::edit) the `adoption` of [`World::goal`].
    #[must_use]
    pub fn adopting(mut self) -> Self {
        self.origin = Origin::Inherited(Arc::clone(&self.goal));
        self
    }

    /// Starts from what was seen of a real cluster.
    #[must_use]
    pub fn starting_from_observation(mut self, ledger: Option<Ledger>, seen: Observation) -> Self {
        self.origin = Origin::Observed(Arc::new((ledger, seen)));
        self
    }

    /// Adds a keyspace, or replaces one that was observed.
    #[must_use]
    pub fn with_keyspace(mut self, name: impl Into<Name>, replication: Replication) -> Self {
        self.keyspaces.insert(name.into(), replication);
        self
    }

    /// Puts this many bytes on each node of a cluster that starts from a goal. The default is none.
    #[must_use]
    pub fn with_load(mut self, bytes: u64) -> Self {
        self.load = bytes;
        self
    }

    /// Chooses the model's tokens and host IDs.
    #[must_use]
    pub fn with_seed(mut self, seed: u64) -> Self {
        self.seed = seed;
        self
    }

    /// Gives each node this many tokens. The default is 4.
    #[must_use]
    pub fn with_tokens(mut self, tokens: usize) -> Self {
        self.tokens = Some(tokens.max(1));
        self
    }

    /// Has the operator also repair unasked and hold members that stay away, as far as the goal asks for that. Nothing
    /// has been repaired at the start. Without this, only the change itself is run, with the repairs that it owes.
    #[must_use]
    pub fn with_routine_repair(mut self) -> Self {
        self.routine_repair = true;
        self
    }

    /// Adds an invariant of your own, which is checked after every step. Its error says what is wrong.
    #[must_use]
    pub fn with_invariant(
        mut self,
        name: &str,
        holds: impl Fn(&World) -> Result<(), String> + Send + Sync + 'static,
    ) -> Self {
        self.invariants.push((name.to_owned(), Arc::new(holds)));
        self
    }

    /// Runs `planner` in place of [`decide`], to test a wrapper around it.
    #[must_use]
    pub fn with_planner(
        mut self,
        planner: impl Fn(&Goal, Option<&Ledger>, &Observation) -> Decision + Send + Sync + 'static,
    ) -> Self {
        self.planner = Arc::new(planner);
        self
    }
}

/// Property tests print a failing input, so this shows the sizes and little else.
impl fmt::Debug for Scenario {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let shape = |goal: &Goal| {
            let each = goal
                .datacenters
                .iter()
                .map(|(name, dc)| format!("{name}: {} in {} rack(s)", dc.size(), dc.racks.len()));
            each.collect::<Vec<_>>().join(", ")
        };
        let from = match &self.origin {
            Origin::Nothing => "nothing".to_owned(),
            Origin::Settled(goal) | Origin::Inherited(goal) => shape(goal),
            Origin::Observed(_) => "an observed cluster".to_owned(),
        };
        write!(f, "[{from}] to [{}], keyspaces {:?}, seed {}", shape(&self.goal), self.keyspaces, self.seed)
    }
}
