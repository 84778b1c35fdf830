//! Runs one change under every fault.

use crate::{Coverage, Failure, Fault, Injection, Outcome, Scenario, history};

/// What a verification tried. Every run kept every invariant.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Verification {
    /// The operator's passes in the undisturbed run.
    pub passes: usize,
    /// The runs with one fault.
    pub single_faults: usize,
    /// The runs with several.
    pub combinations: usize,
    /// How many of all these ended Blocked for a true reason. The rest settled.
    pub blocked: usize,
    /// The faults that struck.
    pub coverage: Coverage,
}

impl Scenario {
    /// Injects each fault at each step, and then `combinations` random sets of faults that follow from `seed`.
    ///
    /// `progress` gets the number of runs done, and of runs in all. The work grows with the square of the plan's
    /// length, and with the size of the ring.
    ///
    /// # Errors
    /// The first broken invariant, with every fault left out that it does not need.
    pub fn verify(
        &self,
        combinations: usize,
        seed: u64,
        mut progress: impl FnMut(usize, usize),
    ) -> Result<Verification, Failure> {
        let passes = self.run(&[])?.passes;
        let mut random = fastrand::Rng::with_seed(seed);
        let mut runs: Vec<Vec<Injection>> = Vec::new();
        for (pass, kind) in passes.iter().enumerate() {
            let possible = Fault::ALL.iter().filter(|fault| kind.admits(**fault));
            runs.extend(possible.map(|fault| vec![fault.at(pass).with_seed(random.u32(..).into())]));
        }
        let mut report =
            Verification { passes: passes.len(), single_faults: runs.len(), combinations, ..Verification::default() };
        let combined = std::iter::repeat_with(|| history::faults(&mut random, passes.len())).take(combinations);
        let total = runs.len().saturating_add(combinations);
        for (done, faults) in runs.into_iter().chain(combined).enumerate() {
            let Outcome { blocked, coverage, .. } = self.run(&faults)?;
            report.blocked += usize::from(!blocked.is_empty());
            report.coverage.merge(&coverage);
            progress(done + 1, total);
        }
        Ok(report)
    }
}
