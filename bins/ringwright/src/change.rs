//! The arguments that `plan` and `verify` share, and the scenarios that they describe.

use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, ensure};
use ringwright_api::{CassandraCluster, CassandraKeyspace, CassandraTask, Manifests, names::Names};
use ringwright_planner::{Goal, Replication};
use ringwright_sim::Scenario;

use crate::{
    connection::{Connection, clusters},
    exit::Stop,
    keyspace::Keyspace,
    names::dns_label,
    state::State,
    validate::{load, size_warning},
};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Output {
    Table,
    Json,
}

#[derive(clap::Args)]
pub struct Args {
    /// The manifest to change to; `-` is standard input.
    #[arg(long, value_name = "FILE")]
    to: PathBuf,
    /// Start from a healthy cluster that matches this manifest. With no source, the start is nothing.
    #[arg(long, value_name = "FILE", group = "source")]
    from: Option<PathBuf>,
    /// Start from the real cluster, read through the kubeconfig's API server.
    #[arg(long, group = "source")]
    live: bool,
    /// Start from what --save-state kept.
    #[arg(long, value_name = "FILE", group = "source")]
    state: Option<PathBuf>,
    /// Keep what --live saw in this file.
    #[arg(long, value_name = "FILE", requires = "live", conflicts_with_all = ["from", "state"])]
    save_state: Option<PathBuf>,
    /// The namespace of manifests that name none.
    #[arg(long, short, value_parser = dns_label)]
    namespace: Option<String>,
    /// A keyspace's replication, or NAME=RF for SimpleStrategy. It can be repeated.
    #[arg(long, value_name = "NAME=DC:RF,...")]
    keyspace: Vec<Keyspace>,
    /// The output's format.
    #[arg(long, short, value_enum, default_value = "table")]
    pub output: Output,
    #[command(flatten)]
    connection: Connection,
}

/// The change to one cluster.
pub struct Change {
    pub names: Names,
    pub scenario: Scenario,
    /// What was assumed, beyond what the scenario knows of.
    pub notes: Vec<String>,
}

/// A manifest without a namespace goes wherever it is applied, so it matches any.
fn is_same(cluster: &CassandraCluster, namespace: Option<&str>, name: &str) -> bool {
    let apart = cluster.metadata.namespace.as_deref().zip(namespace).is_some_and(|(one, other)| one != other);
    cluster.names().resource() == name && !apart
}

/// Adds the keyspaces and roles that `all` has for `cluster`.
fn with_declared(mut goal: Goal, cluster: &CassandraCluster, all: &Manifests) -> Goal {
    let keyspaces =
        all.keyspaces.iter().filter(|it| is_same(cluster, it.metadata.namespace.as_deref(), &it.spec.cluster));
    goal.keyspaces.extend(keyspaces.map(CassandraKeyspace::request));
    let roles = all.roles.iter().filter(|it| is_same(cluster, it.metadata.namespace.as_deref(), &it.spec.cluster));
    goal.roles.extend(roles.map(|role| role.request(cluster)));
    goal
}

fn title(cluster: &CassandraCluster) -> String {
    format!("{}/{}", cluster.names().namespace(), cluster.names().resource())
}

impl Args {
    async fn load(&self, file: &Path) -> Result<Manifests, Stop> {
        let mut all = load(file)?;
        if self.live {
            self.add_named_clusters(&mut all).await?;
        }
        if all.clusters.is_empty() {
            let hint = if all.keyspaces.is_empty() && all.roles.is_empty() { "" } else { "; add it, or use --live" };
            return Err(Stop::BadInput(anyhow!("{}: there is no CassandraCluster in this file{hint}", file.display())));
        }
        for cluster in &mut all.clusters {
            cluster.metadata.namespace = cluster.metadata.namespace.take().or(self.namespace.clone());
        }
        Ok(all)
    }

    /// An application's team may have only its keyspaces and roles in a file.
    async fn add_named_clusters(&self, all: &mut Manifests) -> Result<(), Stop> {
        let keyspaces = all.keyspaces.iter().map(|it| (&it.metadata.namespace, &it.spec.cluster));
        for (namespace, name) in keyspaces.chain(all.roles.iter().map(|it| (&it.metadata.namespace, &it.spec.cluster)))
        {
            if all.clusters.iter().all(|cluster| !is_same(cluster, namespace.as_deref(), name)) {
                let client = self.connection.client().await.map_err(Stop::Unknown)?;
                let namespace =
                    namespace.as_deref().or(self.namespace.as_deref()).unwrap_or(client.default_namespace());
                all.clusters.push(clusters::get(&client, namespace, name).await?);
            }
        }
        Ok(())
    }

    pub async fn changes(&self) -> Result<Vec<Change>, Stop> {
        if self.to == Path::new("-") && [&self.from, &self.state].into_iter().flatten().any(|file| *file == self.to) {
            return Err(Stop::BadInput(anyhow!("only one file can come from standard input")));
        }
        let mut to = self.load(&self.to).await?;
        let sources = match &self.from {
            Some(file) => Some(self.load(file).await?),
            None => None,
        };
        // A task that was applied before has been run.
        let is_old = |task: &CassandraTask| {
            sources.iter().flat_map(|all| &all.tasks).any(|old| old.metadata.name == task.metadata.name)
        };
        to.tasks.retain(|task| !task.has_ended() && !is_old(task));

        let state = match &self.state {
            Some(file) => Some(State::read(file).map_err(Stop::BadInput)?),
            None if self.live => Some(State::live(&self.connection, &mut to.clusters).await.map_err(Stop::Unknown)?),
            None => None,
        };
        if let Some((state, file)) = state.as_ref().zip(self.save_state.as_ref()) {
            state.save(file).map_err(Stop::BadInput)?;
        }
        self.check_keyspaces(to.clusters.iter().chain(sources.iter().flat_map(|all| &all.clusters)))
            .map_err(Stop::BadInput)?;
        let change = |target| self.change(target, &to, sources.as_ref(), state.as_ref());
        to.clusters.iter().map(change).collect::<Result<_>>().map_err(Stop::BadInput)
    }

    /// A misspelt datacenter would make a keyspace demand nothing, and the plan look safe.
    fn check_keyspaces<'a>(&self, clusters: impl Iterator<Item = &'a CassandraCluster>) -> Result<()> {
        let mut known: Vec<_> =
            clusters.flat_map(|cluster| &cluster.spec.datacenters).map(|datacenter| &*datacenter.name).collect();
        known.sort_unstable();
        known.dedup();
        for (index, Keyspace { name, replication }) in self.keyspace.iter().enumerate() {
            ensure!(
                self.keyspace[..index].iter().all(|earlier| earlier.name != *name),
                "--keyspace {name} is given twice"
            );
            let Replication::PerDatacenter(factors) = replication else { continue };
            if let Some(stranger) = factors.keys().find(|datacenter| !known.contains(&&***datacenter)) {
                anyhow::bail!(
                    "--keyspace {name} names datacenter `{stranger}`, but the manifests have {}",
                    known.join(", ")
                );
            }
        }
        Ok(())
    }

    fn change(
        &self,
        target: &CassandraCluster,
        to: &Manifests,
        sources: Option<&Manifests>,
        state: Option<&State>,
    ) -> Result<Change> {
        let with_tasks = |goal: Goal| {
            let its =
                to.tasks.iter().filter(|task| is_same(target, task.metadata.namespace.as_deref(), &task.spec.cluster));
            its.map(|task| task.request(target)).fold(with_declared(goal, target, to), Goal::with_task)
        };
        let mut scenario = Scenario::new(with_tasks(target.goal()));
        let mut notes: Vec<_> = size_warning(target).into_iter().collect();
        if let Some(sources) = sources {
            let matches = |one: &CassandraCluster, other: &CassandraCluster| {
                is_same(one, other.metadata.namespace.as_deref(), other.names().resource())
            };
            let found: Vec<Goal> = sources
                .clusters
                .iter()
                .filter(|source| matches(target, source))
                .map(|source| with_declared(source.goal(), source, sources))
                .collect();
            ensure!(found.len() <= 1, "{} matches several clusters of --from; give it a namespace", title(target));
            for dropped in
                sources.clusters.iter().filter(|source| !to.clusters.iter().any(|target| matches(target, source)))
            {
                notes.push(format!(
                    "{} is only in --from, and is left as it is; a new name is a new cluster",
                    title(dropped)
                ));
            }
            scenario = found.into_iter().fold(scenario, Scenario::starting_from);
        }
        if let Some(state) = state {
            let found: Vec<_> =
                state.clusters.iter().filter(|seen| is_same(target, Some(&seen.namespace), &seen.name)).collect();
            let [seen] = found[..] else {
                anyhow::bail!("the saved state has {} clusters that could be {}", found.len(), title(target))
            };
            let goal = target.with_fragments(&seen.fragments).map_err(anyhow::Error::msg)?.goal();
            scenario = Scenario::new(with_tasks(goal))
                .starting_from_observation(seen.ledger.clone(), seen.observation.clone());
            notes.push("there are no tasks but those in the manifest".to_owned());
            notes.extend(
                (!to.roles.is_empty())
                    .then(|| "the roles are as the operator left them, and no other has their names".to_owned()),
            );
        } else {
            let unread = target.config_map_names().into_iter();
            notes.extend(unread.map(|name| format!("ConfigMap {name} exists, is valid and has not changed")));
        }
        for Keyspace { name, replication } in &self.keyspace {
            scenario = scenario.with_keyspace(name.clone(), replication.clone());
        }
        Ok(Change { names: target.names(), scenario, notes })
    }
}
