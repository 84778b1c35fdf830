//! The changes that a disrupted run goes through, one after another.

use anyhow::{Context, Result};
use kube::api::{ListParams, Patch};
use ringwright_api::{CassandraCluster, CassandraTask};
use ringwright_planner::{RackId, Replication, repair::Table};
use serde_json::json;

use super::adoption::{self, Command, User};
use crate::{
    handle::Handle,
    rig::cassandra::{Cassandra, VOLUME_BYTES},
    scenarios::declared::Declared,
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Phase {
    Create,
    Grow,
    Shrink,
    Repair,
    Tasks,
    Replace,
    Remove,
    Volumes,
    AddDatacenter,
    RemoveDatacenter,
    Stop,
    Resume,
    Upgrade,
    RackRestart,
    NewPassword,
    Encrypt,
    Backup,
    Restore,
    AdoptOne,
    RollBack,
    AdoptAll,
    Declare,
    Redeclare,
    Undeclare,
}

/// Between them these found, join, raise and lower `system_auth`, clean up, and leave with force and without.
pub const RESIZES: &[Phase] = &[Phase::Create, Phase::Grow, Phase::Shrink];
pub const TASKS: &[Phase] = &[Phase::Create, Phase::Tasks, Phase::Replace, Phase::Remove, Phase::Repair];
pub const OPERATIONS: &[Phase] = &[
    Phase::Create,
    Phase::Volumes,
    Phase::AddDatacenter,
    Phase::RemoveDatacenter,
    Phase::Stop,
    Phase::Resume,
    Phase::Upgrade,
];
pub const SECURITY: &[Phase] = &[Phase::Create, Phase::NewPassword, Phase::Encrypt];
pub const BACKUPS: &[Phase] = &[Phase::Create, Phase::Backup, Phase::Restore];
pub const ADOPTION: &[Phase] = &[Phase::AdoptOne, Phase::RollBack, Phase::AdoptAll];
pub const DECLARED: &[Phase] = &[Phase::Create, Phase::Declare, Phase::Redeclare, Phase::Undeclare];
pub const WAVES: &[Phase] = &[Phase::Create, Phase::Grow, Phase::RackRestart];

impl Phase {
    /// How many nodes own tokens afterwards.
    pub fn size(self) -> u32 {
        match self {
            Self::Grow | Self::RackRestart => 4,
            Self::AddDatacenter => 3,
            Self::AdoptOne | Self::RollBack | Self::AdoptAll => adoption::SIZE,
            _ => 2,
        }
    }

    /// A keyspace gains a replica and another loses one, while a role trades a permission for another.
    fn declared(self, cluster: &Handle) -> [Declared; 3] {
        let (new, old, permission) = if self == Self::Declare { (1, 2, "MODIFY") } else { (2, 1, "ALTER") };
        let keyspace = |name, replicas| {
            Declared::keyspace(cluster, name, &json!({"replicas": {"dc1": replicas}, "allowReplicationChange": true}))
        };
        let grants = json!([{"keyspace": "orders", "permissions": ["SELECT", permission]}]);
        [
            Declared::role(cluster, "checkout", &json!({"grants": grants, "whenDeleted": "Delete"})),
            keyspace("orders", new),
            keyspace("app", old),
        ]
    }

    /// Makes the change, as a user or an accident would.
    pub async fn begin(self, cluster: &mut Handle, cassandra: &Cassandra, user: &User) -> Result<()> {
        let victim = RackId::new("dc1", "b").slot(0);
        match self {
            Self::Create => {
                cassandra.nodes().define_keyspace("app".into(), Replication::per_datacenter([("dc1", 2)]));
                // It has a phase of its own, and would otherwise add as many writes to each of the others.
                cluster.edit(&json!({"version": "4.1.10", "repair": {"enabled": false}}));
                cluster.manifest["spec"]["datacenters"] =
                    json!([{"name": "dc1", "size": 2, "racks": [{"name": "a"}, {"name": "b"}]}]);
            }
            Self::Grow | Self::Shrink => cluster.set_size(self.size()),
            Self::Repair => {
                // Two tables that have never been repaired, of which one keeps its segment running for several looks.
                let mut large = Table::new("large");
                (large.grace, large.bytes) = (172_800, 20 << 20);
                cassandra.stir().define_tables("app".into(), vec![large, Table::new("small")]);
                cluster.manifest["spec"]["repair"] = json!({});
            }
            Self::Tasks => {
                cluster.submit("first", json!({"operation": "repair", "keyspaces": ["app"]})).await?;
                cluster.submit("second", json!({"operation": "snapshot"})).await?;
            }
            Self::Replace => cassandra.stir().wipe(&victim, VOLUME_BYTES),
            Self::Remove => {
                let host = cassandra.nodes().sites.get(&victim).and_then(|site| site.disk.host).context("no host")?;
                cassandra.stir().detach(&victim);
                cluster.submit("third", json!({"operation": "removenode", "hostId": host})).await?;
            }
            Self::Volumes => cluster.edit(&json!({"storage": {"size": "1Gi"}})),
            Self::AddDatacenter => {
                cluster.edit(&json!({"datacenters": [{"name": "dc2", "size": 1, "keyspaces": [{"name": "app"}]}]}))
            }
            Self::RemoveDatacenter => {
                // The user's ALTER comes second, or the operator would extend the keyspace again.
                cluster.manifest["spec"]["datacenters"] = json!([cluster.manifest["spec"]["datacenters"][0]]);
                cluster.apply().await?;
                cluster.wait("the edit to be seen", |_| true).await?;
                cassandra.nodes().define_keyspace("app".into(), Replication::per_datacenter([("dc1", 2)]));
            }
            Self::Stop | Self::Resume => cluster.edit(&json!({"stopped": self == Self::Stop})),
            Self::Upgrade => cluster.edit(&json!({"version": "5.0.9", "upgrade": {"finalize": "5.0.9"}})),
            Self::NewPassword => {
                cluster.set_password("another").await?;
                // Ready is then about a pass that has read the Secret.
                cluster.edit(&json!({"coolDownSeconds": 0}));
            }
            Self::Encrypt => cluster.edit(&json!({"tls": {"internode": true}})),
            Self::Backup => cluster.submit("backup", json!({"operation": "backup"})).await?,
            Self::Restore => {
                let at = k8s_openapi::jiff::Timestamp::now();
                cluster.submit("restore", json!({"operation": "restore", "at": at, "overwrite": true})).await?;
            }
            Self::AdoptOne => {
                adoption::start_stateful_set(cluster, cassandra).await?;
                return user.run(Command::Apply).await;
            }
            Self::RollBack => return user.run(Command::RollBack).await,
            Self::AdoptAll => {
                user.run(Command::Apply).await?;
                user.run(Command::Resume).await?;
                cluster.blocked("Adopting").await?;
                let unrepaired = Patch::Merge(json!({"spec": {"repair": {"enabled": false}}}));
                cluster.api::<CassandraCluster>().patch(cluster.name(), &Default::default(), &unrepaired).await?;
                cluster.blocked("Adopting").await?;
                return user.run(Command::Finalize).await;
            }
            Self::Declare | Self::Redeclare | Self::Undeclare => {
                for resource in self.declared(cluster) {
                    if self == Self::Undeclare { resource.delete().await? } else { resource.apply().await? }
                }
            }
            Self::RackRestart => {
                cluster.edit(
                    &json!({"rollout": {"parallelism": "Rack"}, "config": {"cassandraYaml": {"concurrent_reads": 8}}}),
                );
            }
        }
        cluster.apply().await
    }

    /// Why the phase has not ended yet, if it has not.
    pub async fn unfinished(self, cluster: &Handle, cassandra: &Cassandra) -> Result<Option<String>> {
        // Its command returns only at the end, and leaves no resource.
        if self == Self::RollBack {
            return Ok(None);
        }
        let Some(status) = cluster.status().await? else { return Ok(Some("there is no status".to_owned())) };
        let ready = status.condition("Ready").context("there is no Ready condition")?;
        let is_there = match self {
            Self::Stop => ready.reason == "Stopped",
            Self::AdoptOne => status.condition("Blocked").is_some_and(|blocked| blocked.reason == "RolloutPaused"),
            _ => ready.status == "True",
        };
        if !is_there {
            return Ok(Some(ready.message.clone()));
        }
        for resource in self.declared(cluster).iter().filter(|_| matches!(self, Self::Declare | Self::Redeclare)) {
            match resource.standing().await? {
                Some((reason, _)) if reason == "Settled" => {}
                standing => return Ok(Some(format!("a keyspace or a role says {standing:?}"))),
            }
        }
        if self == Self::Undeclare && !cassandra.roles().0.is_empty() {
            return Ok(Some("the role has not been dropped".to_owned()));
        }
        let tasks = cluster.api::<CassandraTask>().list(&ListParams::default()).await?;
        let nodes = cassandra.nodes();
        let is_up = |host: &Option<String>| {
            nodes.ring.owners().any(|(owner, entry)| entry.alive && Some(owner.to_string()) == *host)
        };
        Ok(if !tasks.iter().all(CassandraTask::has_ended) {
            Some("a task has not ended".to_owned())
        } else if self != Self::Stop && !status.members.iter().all(|member| is_up(&member.host_id)) {
            Some("the status has yet to show a dead member".to_owned())
        } else if status.backup.is_some_and(|backup| !["Current", "NotConfigured"].contains(&&*backup.state)) {
            Some("a backup has not ended".to_owned())
        } else if self == Self::Repair
            && status.repair.is_none_or(|repair| repair.state != "Fresh" || repair.tables.fresh != 2)
        {
            Some("a table is not fresh yet".to_owned())
        } else {
            None
        })
    }
}
