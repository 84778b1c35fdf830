//! Plans and tests changes to a Ringwright cluster with no cluster at hand.
//!
//! A deterministic model of Kubernetes and of a Cassandra ring drives the operator's real planner and the launcher's
//! real start rule. Invariants read the model's truth after every step, and share no code with the planner.
//!
//! ```
//! use ringwright_sim::{Scenario, planner::{DatacenterGoal, Goal}};
//!
//! let sized = |nodes| Goal::new().with_datacenter("dc1", DatacenterGoal::spread(nodes, ["a", "b", "c"]));
//! let scenario = Scenario::new(sized(3)).starting_from(sized(4));
//!
//! let plan = scenario.plan()?;
//! assert_eq!(plan.steps[0].to_string(), "decommission dc1-a-1");
//! scenario.verify(10, 0, |_, _| {})?;
//! # Ok::<(), ringwright_sim::Failure>(())
//! ```

mod blindness;
mod blocked;
mod coverage;
mod disturb;
mod fault;
mod history;
mod inherited;
mod invariants;
mod kube;
pub mod model;
mod operator;
mod outcome;
mod plan;
mod promises;
mod run;
mod scenario;
mod sim;
mod start;
#[cfg(feature = "proptest")]
pub mod strategies;
mod strike;
mod verify;
mod world;

pub use coverage::{Coverage, StepKind};
pub use fault::{Fault, Injection};
pub use history::History;
pub use outcome::{Failure, Outcome, PlannedStep};
pub use plan::{Plan, RackChange};
pub use promises::Invariant;
pub use ringwright_planner as planner;
pub use scenario::Scenario;
pub use sim::Sim;
pub use verify::Verification;
pub use world::World;
