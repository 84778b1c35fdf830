//! Runs one change under every fault, on every core.

use std::{
    sync::{
        atomic::{AtomicBool, AtomicUsize, Ordering},
        mpsc,
    },
    time::{Duration, Instant},
};

use fastrand::Rng;

use crate::{Coverage, Failure, Fault, Injection, Scenario, history};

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
    /// The runs for which there was no time.
    pub untried: usize,
    /// How many of the runs ended Blocked for a true reason. The rest settled.
    pub blocked: usize,
    /// The faults that struck.
    pub coverage: Coverage,
}

/// The runs, in an order of which any beginning is a fair sample.
struct Runs {
    singles: Vec<Injection>,
    combinations: usize,
    passes: usize,
    seed: u64,
}

impl Runs {
    fn total(&self) -> usize {
        self.singles.len().saturating_add(self.combinations)
    }

    fn faults(&self, index: usize) -> Vec<Injection> {
        let singles_before =
            |index: usize| (index as u128 * self.singles.len() as u128).div_ceil(self.total() as u128) as usize;
        match self.singles.get(singles_before(index)).filter(|_| singles_before(index + 1) > singles_before(index)) {
            Some(single) => vec![*single],
            None => history::faults(&mut Rng::with_seed(self.seed.wrapping_add(index as u64)), self.passes),
        }
    }
}

impl Scenario {
    /// Injects each fault at each step, and `combinations` random sets of faults that follow from `seed`.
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
        progress: impl FnMut(usize, usize),
    ) -> Result<Verification, Failure> {
        self.verify_within(Duration::MAX, combinations, seed, progress)
    }

    /// Like [`Self::verify`], but begins no run after `limit`. Those that were made are spread over the whole change.
    ///
    /// # Errors
    /// As for [`Self::verify`].
    pub fn verify_within(
        &self,
        limit: Duration,
        combinations: usize,
        seed: u64,
        mut progress: impl FnMut(usize, usize),
    ) -> Result<Verification, Failure> {
        let (start, passes, mut random) = (Instant::now(), self.run(&[])?.passes, Rng::with_seed(seed));
        let mut singles = Vec::new();
        for (pass, kind) in passes.iter().enumerate() {
            let possible = Fault::ALL.iter().filter(|fault| kind.admits(**fault));
            singles.extend(possible.map(|fault| fault.at(pass).with_seed(random.u32(..).into())));
        }
        random.shuffle(&mut singles);
        let runs = Runs { singles, combinations, passes: passes.len(), seed: random.u64(..) };

        let (next, has_failed, (sender, results)) = (AtomicUsize::new(0), AtomicBool::new(false), mpsc::channel());
        let work = |sender: mpsc::Sender<_>| {
            while !has_failed.load(Ordering::Relaxed) && start.elapsed() < limit {
                let Some(index) = Some(next.fetch_add(1, Ordering::Relaxed)).filter(|index| *index < runs.total())
                else {
                    break;
                };
                let faults = runs.faults(index);
                let outcome = self.run(&faults);
                has_failed.fetch_or(outcome.is_err(), Ordering::Relaxed);
                // The receiver lives until every sender has gone.
                let _ = sender.send((index, faults.len(), outcome));
            }
        };
        let mut report = Verification { passes: passes.len(), untried: runs.total(), ..Verification::default() };
        let mut failures = Vec::new();
        std::thread::scope(|scope| {
            let cores = std::thread::available_parallelism().map_or(1, usize::from);
            std::iter::repeat_n(sender, cores).for_each(|sender| _ = scope.spawn(|| work(sender)));
            for (index, faults, outcome) in results {
                *(if faults == 1 { &mut report.single_faults } else { &mut report.combinations }) += 1;
                report.untried -= 1;
                progress(runs.total() - report.untried, runs.total());
                match outcome {
                    Ok(outcome) => {
                        report.blocked += usize::from(!outcome.blocked.is_empty());
                        report.coverage.merge(&outcome.coverage);
                    }
                    Err(failure) => failures.push((index, failure)),
                }
            }
        });
        // Every earlier run had begun by then, so this is the same failure on any number of cores.
        failures.into_iter().min_by_key(|(index, _)| *index).map_or(Ok(report), |(_, failure)| Err(failure))
    }
}
