//! Runs a scenario, and finds the fewest faults that make it fail.

use crate::{Failure, Injection, Outcome, Scenario, Sim, start};

impl Scenario {
    /// Begins a run that a test drives by hand.
    pub fn start(&self) -> Sim {
        Sim::new(self.clone(), start::world(self))
    }

    /// Runs to the end under `faults`.
    ///
    /// # Errors
    /// A broken invariant, with every fault left out that it does not need.
    pub fn run(&self, faults: &[Injection]) -> Result<Outcome, Failure> {
        self.run_once(faults).map_err(|failure| self.shrink(failure))
    }

    fn run_once(&self, faults: &[Injection]) -> Result<Outcome, Failure> {
        let mut sim = self.start();
        sim.faults = faults.to_vec();
        sim.settle()
    }

    fn shrink(&self, failure: Failure) -> Failure {
        let simpler = (0..failure.faults.len()).find_map(|index| {
            let mut fewer = failure.faults.clone();
            fewer.remove(index);
            self.run_once(&fewer).err().filter(|other| other.invariant == failure.invariant)
        });
        simpler.map_or(failure, |simpler| self.shrink(simpler))
    }
}
