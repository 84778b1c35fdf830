//! The named scenarios, and where each one runs.

use std::{path::PathBuf, process::ExitCode, time::Instant};

use anyhow::{Context, Result, bail};
use futures::future::LocalBoxFuture;

use crate::{
    lab,
    rig::peer::Release,
    scenarios::{
        self, histories,
        on_rig::{self, disruption::Disruption},
    },
};

#[derive(Clone, Copy, PartialEq)]
enum Place {
    Simulator,
    Rig,
    Lab,
}

struct Scenario {
    name: &'static str,
    place: Place,
    about: &'static str,
    run: fn(Options) -> LocalBoxFuture<'static, Result<()>>,
}

const FROM_PEER: &str = "adopt-cass-operator";
const SCENARIOS: &[Scenario] = &[
    Scenario {
        name: "histories",
        place: Place::Simulator,
        about: "100,000 seeded random histories on the simulator",
        run: |options| Box::pin(async move { histories::run(options.sample) }),
    },
    Scenario {
        name: "large-repair",
        place: Place::Simulator,
        about: "300 simulated nodes of 1 TiB keep a deadline of ten days, and grow meanwhile",
        run: |_| Box::pin(async { scenarios::large_repair::run() }),
    },
    Scenario {
        name: "crash-points",
        place: Place::Rig,
        about: "resizes, tasks and every later operation, with the real binary killed after each write and node command in turn",
        run: |options| Box::pin(on_rig::disruption::run(Disruption::Crash, options.sample)),
    },
    Scenario {
        name: "stale-reads",
        place: Place::Rig,
        about: "resizes, tasks, backups and changes of security, with an old view of the API server after each write and node command",
        run: |options| Box::pin(on_rig::disruption::run(Disruption::StaleView, options.sample)),
    },
    Scenario {
        name: "resource",
        place: Place::Rig,
        about: "invalid specs, name clashes, look-alike pods, `kubectl wait`, Argo CD's check and both kinds of deletion",
        run: |_| Box::pin(on_rig::resource::run()),
    },
    Scenario {
        name: "refusals",
        place: Place::Rig,
        about: "pods that Kubernetes refuses, and a running cluster whose spec is refused",
        run: |_| Box::pin(on_rig::refusals::run()),
    },
    Scenario {
        name: "same-names",
        place: Place::Rig,
        about: "a restore into a second Kubernetes cluster, under the same names",
        run: |_| Box::pin(on_rig::same_names::run()),
    },
    Scenario {
        name: "schedule",
        place: Place::Rig,
        about: "scheduled snapshots are cleared along with their tasks",
        run: |_| Box::pin(on_rig::schedule::run()),
    },
    Scenario {
        name: "embed",
        place: Place::Rig,
        about: "an operator with its own resource, built from the packaged crates; and `cargo install --git`",
        run: |_| Box::pin(on_rig::embed::run()),
    },
    Scenario {
        name: FROM_PEER,
        place: Place::Rig,
        about: "a datacenter is adopted from the cass-operator that --peer names, handed back, and adopted for good",
        run: |options| {
            Box::pin(async move {
                let (binary, crds) =
                    options.peer.zip(options.peer_crds).context("this needs --peer and --peer-crds")?;
                on_rig::from_peer::run(&Release::read(&binary, &crds)?).await
            })
        },
    },
    Scenario {
        name: "scale",
        place: Place::Lab,
        about: "3 to 5 to 3 nodes under load, with an RF 1 keyspace; the steps taken must equal the plan",
        run: |_| Box::pin(scenarios::scale::run()),
    },
    Scenario {
        name: "defaults",
        place: Place::Lab,
        about: "with no security field, a stranger tries every port, the default login, and floods",
        run: |_| Box::pin(scenarios::defaults::run()),
    },
    Scenario {
        name: "copy",
        place: Place::Lab,
        about: "a copy of all volumes and objects in another namespace, and restarts with no operator",
        run: |_| Box::pin(scenarios::copy::run()),
    },
    Scenario {
        name: "from-release",
        place: Place::Lab,
        about: "the released operator makes a cluster, and is upgraded under load during a decommission",
        run: |_| Box::pin(scenarios::from_release::run()),
    },
    Scenario {
        name: "troubles",
        place: Place::Lab,
        about: "a full disk, a disk that is not mounted, a mount from a webhook, and a crash loop",
        run: |_| Box::pin(scenarios::troubles::run()),
    },
    Scenario {
        name: "space",
        place: Place::Lab,
        about: "a full volume blocks a shrink, which resumes once there is room",
        run: |_| Box::pin(scenarios::space::run()),
    },
    Scenario {
        name: "down-to-one",
        place: Place::Lab,
        about: "3, 2, 1 and 3 nodes, with logins working at every size",
        run: |_| Box::pin(scenarios::down_to_one::run()),
    },
    Scenario {
        name: "namespaces",
        place: Place::Lab,
        about: "two clusters of one name beside a broken one, each behind its own credentials",
        run: |_| Box::pin(scenarios::namespaces::run()),
    },
    Scenario {
        name: "interrupted",
        place: Place::Lab,
        about: "a leaver is evicted half-way through its hand-over, at RF 1",
        run: |_| Box::pin(scenarios::interrupted::run()),
    },
    Scenario {
        name: "dead-joiner",
        place: Place::Lab,
        about: "a joiner dies while a member is frozen, so that the members never forget it by themselves",
        run: |_| Box::pin(scenarios::dead_joiner::run()),
    },
    Scenario {
        name: "backends",
        place: Place::Lab,
        about: "grow and shrink through each backend, and through Jolokia on Cassandra 4.1",
        run: |_| Box::pin(scenarios::backends::run()),
    },
    Scenario {
        name: "lifecycle",
        place: Place::Lab,
        about: "two datacenters with awkward names: a bad edit and its fix, a lost ledger, deletion and return",
        run: |_| Box::pin(scenarios::lifecycle::run()),
    },
    Scenario {
        name: "tasks",
        place: Place::Lab,
        about: "each task has its real effect",
        run: |_| Box::pin(scenarios::tasks::run()),
    },
    Scenario {
        name: "repair",
        place: Place::Lab,
        about: "on 5.0 and 4.1, deletes that a node missed stay deleted, a repair is interrupted, and a member is held",
        run: |_| Box::pin(scenarios::repair::run()),
    },
    Scenario {
        name: "backup",
        place: Place::Lab,
        about: "an interrupted backup, tables restored live, and the runbook's restore of 3 nodes into 2",
        run: |_| Box::pin(scenarios::backup::run()),
    },
    Scenario {
        name: "backup-of-4.1",
        place: Place::Lab,
        about: "a backup of 4.1 onto a claim, restored there and into a new cluster of 5.0",
        run: |_| Box::pin(scenarios::backup::run_on_4_1()),
    },
    Scenario {
        name: "point-in-time",
        place: Place::Lab,
        about: "a mistaken truncation is undone, and a cluster that has lost all its volumes comes back",
        run: |_| Box::pin(scenarios::backup::point_in_time::run()),
    },
    Scenario {
        name: "founding",
        place: Place::Lab,
        about: "on 5.0 and 4.1, all nodes start together on balanced tokens, and one more joins",
        run: |_| Box::pin(scenarios::founding::run()),
    },
    Scenario {
        name: "adopt",
        place: Place::Lab,
        about: "a plain StatefulSet is adopted, rolled back and adopted again; one in Bitnami's layout then grows and is backed up",
        run: |_| Box::pin(scenarios::adopt::run()),
    },
    Scenario {
        name: "application",
        place: Place::Lab,
        about: "a declared keyspace and role serve the Python driver; 2 replicas become 3; cqlsh, nodetool, logs and report",
        run: |_| Box::pin(scenarios::application::run()),
    },
    Scenario {
        name: "outside",
        place: Place::Lab,
        about: "a driver with no route to the pods, through a rolling restart, a growth and a shrink",
        run: |_| Box::pin(scenarios::outside::run()),
    },
    Scenario {
        name: "monitoring",
        place: Place::Lab,
        about: "a real Prometheus answers the dashboards' queries, and alerts on a volume that then grows",
        run: |_| Box::pin(scenarios::monitoring::run()),
    },
    Scenario {
        name: "rollout",
        place: Place::Lab,
        about: "a ConfigMap edit with a canary, bad edits with a trial and without, and a restart task",
        run: |_| Box::pin(scenarios::rollout::run()),
    },
    Scenario {
        name: "drain",
        place: Place::Lab,
        about: "a node that is slow to stop, beside a container that ignores the stop signal",
        run: |_| Box::pin(scenarios::drain::run()),
    },
    Scenario {
        name: "upgrade",
        place: Place::Lab,
        about: "4.1 to 5.0 and back, then to 5.0 for good",
        run: |_| Box::pin(scenarios::upgrade::run()),
    },
    Scenario {
        name: "replace",
        place: Place::Lab,
        about: "a wiped seed, a dead worker, and a receiver lost during a departure",
        run: |_| Box::pin(scenarios::replace::run()),
    },
    Scenario {
        name: "losses",
        place: Place::Lab,
        about: "two members are lost during an upgrade, and a receiver changes its address during a removenode",
        run: |_| Box::pin(scenarios::losses::run()),
    },
    Scenario {
        name: "no-worker",
        place: Place::Lab,
        about: "a replacement with no worker lets a lost member go first, and is ended by a removenode",
        run: |_| Box::pin(scenarios::no_worker::run()),
    },
    Scenario {
        name: "cold-start",
        place: Place::Lab,
        about: "stop and resume, swapped addresses, a slow start and a crash",
        run: |_| Box::pin(scenarios::cold_start::run()),
    },
    Scenario {
        name: "racks",
        place: Place::Lab,
        about: "a rack is added and removed, and another restarts as a whole",
        run: |_| Box::pin(scenarios::racks::run()),
    },
    Scenario {
        name: "datacenters",
        place: Place::Lab,
        about: "a datacenter is added and removed, and another joins a ring that was started by hand",
        run: |_| Box::pin(scenarios::datacenters::run()),
    },
    Scenario {
        name: "security",
        place: Place::Lab,
        about: "TLS and passwords keep strangers out; the password changes and a certificate renews under load",
        run: |_| Box::pin(scenarios::security::run()),
    },
    Scenario {
        name: "encryption",
        place: Place::Lab,
        about: "TLS is turned on in a running 4.1 cluster, which then moves to a supplied CA",
        run: |_| Box::pin(scenarios::encryption::run()),
    },
    Scenario {
        name: "volumes",
        place: Place::Lab,
        about: "volumes grow in place, and neither shrink nor change class",
        run: |_| Box::pin(scenarios::volumes::run()),
    },
    Scenario {
        name: "chaos",
        place: Place::Lab,
        about: "random edits meet random faults, while clients write and delete; takes --seed and --minutes",
        run: |options| Box::pin(scenarios::chaos::run(options.chaos)),
    },
    Scenario {
        name: "tutorial",
        place: Place::Lab,
        about: "the tutorial's commands, as they are written",
        run: |_| Box::pin(scenarios::tutorial::run()),
    },
    Scenario {
        name: "install",
        place: Place::Lab,
        about: "Helm with two replicas: the leader is killed during a join, and an upgrade restarts no database pod",
        run: |_| Box::pin(scenarios::install::run()),
    },
];

/// Which scenarios to run.
#[derive(clap::Args)]
pub struct Args {
    /// The scenarios' names.
    #[arg(required_unless_present_any = ["list", "all"])]
    names: Vec<String>,
    /// List the scenarios.
    #[arg(long)]
    list: bool,
    /// Run every scenario.
    #[arg(long, conflicts_with = "names")]
    all: bool,
    #[command(flatten)]
    options: Options,
}

#[derive(Clone, clap::Args)]
struct Options {
    /// A binary of cass-operator.
    #[arg(long, value_name = "PATH", requires = "peer_crds")]
    peer: Option<PathBuf>,
    /// The folder with its CRDs.
    #[arg(long, value_name = "DIR", requires = "peer")]
    peer_crds: Option<PathBuf>,
    /// Where a scenario tries many cases, try only some.
    #[arg(long)]
    sample: bool,
    #[command(flatten)]
    chaos: scenarios::chaos::Settings,
}

impl Args {
    /// Runs them. The exit code is 0 only if all pass.
    pub fn run(&self) -> Result<ExitCode> {
        if self.list {
            SCENARIOS.iter().for_each(|scenario| println!("{:<19} {}", scenario.name, scenario.about));
            return Ok(ExitCode::SUCCESS);
        }
        let named = |name: &String| {
            let found = SCENARIOS.iter().find(|scenario| scenario.name == name);
            found.with_context(|| format!("there is no scenario `{name}`; --list shows them"))
        };
        let chosen = if self.all {
            if self.options.peer.is_none() {
                println!("== {FROM_PEER}: NOT RUN, since it needs --peer and --peer-crds");
            }
            SCENARIOS.iter().filter(|scenario| scenario.name != FROM_PEER || self.options.peer.is_some()).collect()
        } else {
            self.names.iter().map(named).collect::<Result<Vec<_>>>()?
        };
        let (elsewhere, here): (Vec<_>, Vec<_>) =
            chosen.into_iter().partition(|scenario| scenario.place == Place::Lab && !lab::is_inside());

        let mut passed = here.is_empty() || self.run_here(&here)?;
        if !elsewhere.is_empty() {
            // There is no network inside.
            for scenario in &elsewhere {
                match scenario.name {
                    "backends" => scenarios::backends::prepare()?,
                    "backup" | "point-in-time" => crate::tools::minio().map(drop)?,
                    "backup-of-4.1" | "founding" | "upgrade" | "losses" | "encryption" | "repair" => {
                        lab::prepare_cassandra(lab::OLD_CASSANDRA_VERSION)?
                    }
                    "application" => lab::prepare_clients()?,
                    "outside" => crate::tools::python_driver().map(drop)?,
                    "monitoring" => scenarios::monitoring::prepare()?,
                    "tutorial" => scenarios::tutorial::prepare()?,
                    "install" => scenarios::install::prepare()?,
                    "adopt" => crate::tools::helm().and(crate::tools::minio()).map(drop)?,
                    "from-release" => scenarios::from_release::prepare().map(drop)?,
                    _ => {}
                }
            }
            let (seed, minutes) = (self.options.chaos.seed.to_string(), self.options.chaos.minutes.to_string());
            let mut args = vec!["e2e", "--seed", &seed, "--minutes", &minutes];
            args.extend(elsewhere.iter().map(|scenario| scenario.name));
            passed &= lab::run_inside(&args)? == ExitCode::SUCCESS;
        }
        Ok(if passed { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }

    fn run_here(&self, scenarios: &[&Scenario]) -> Result<bool> {
        let mut failed = 0;
        for scenario in scenarios {
            println!("== {}: {}", scenario.name, scenario.about);
            let start = Instant::now();
            let run = (scenario.run)(self.options.clone());
            // The simulator never yields, so it would not see a signal that is caught.
            match if scenario.place == Place::Simulator { futures::executor::block_on(run) } else { block_on(run) } {
                Ok(()) => println!("== {}: passed in {} s", scenario.name, start.elapsed().as_secs()),
                Err(error) if error.is::<Interrupted>() => return Err(error),
                Err(error) => {
                    failed += 1;
                    println!("== {}: FAILED: {error:#}", scenario.name);
                }
            }
        }
        println!("e2e: {} passed, {failed} failed", scenarios.len() - failed);
        Ok(failed == 0)
    }
}

#[derive(Debug)]
struct Interrupted;

impl std::fmt::Display for Interrupted {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("interrupted")
    }
}

/// A signal drops the scenario, which stops the servers that it started.
pub(crate) fn block_on<T>(scenario: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::runtime::Runtime::new()?.block_on(async {
        let mut terminate = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::terminate())?;
        tokio::select! {
            outcome = scenario => outcome,
            _ = tokio::signal::ctrl_c() => bail!(Interrupted),
            _ = terminate.recv() => bail!(Interrupted),
        }
    })
}

/// Shows the operator at work. The exit code is 0 only if no row is lost and next to no request fails.
pub fn demo() -> Result<ExitCode> {
    if lab::is_inside() { block_on(scenarios::demo::run()) } else { lab::run_inside(&["demo"]) }
}
