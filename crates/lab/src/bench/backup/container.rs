//! The real `backup` container's program, with a pod's paths in a mount namespace of its own.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
    time::Duration,
};

use anyhow::Result;
use ringwright_planner::{BackupName, HostId};
use ringwright_pod::{
    backup::{Job, Order, PATH, Reply, SOCKET, Side, StoreSettings},
    mounts,
};

use super::node::description;
use crate::{
    command::{Daemons, run},
    handle::{operator_binary, until},
    stores::{BUCKET, Server},
};

pub struct Container {
    pub pid: u32,
    pub store: StoreSettings,
    socket: PathBuf,
    _daemon: Daemons,
}

impl Container {
    /// `folder` becomes its data volume.
    pub async fn start(folder: &Path, server: &Server) -> Result<Self> {
        let (tools, credentials, mut daemon) = (folder.join("tools"), folder.join("credentials"), Daemons::default());
        crate::cache::remove(&tools)?;
        fs::create_dir_all(tools.join("conf")).and(fs::create_dir_all(&credentials))?;
        fs::write(tools.join("conf/cassandra.yaml"), "{}")?;
        server.credentials.iter().try_for_each(|(name, value)| fs::write(credentials.join(name), value))?;
        let [secret, ..] = Side::Backup.volumes().map(|volume| Side::mount(&volume));
        let mut script = "for hidden in /opt /mnt /var/lib; do mount -t tmpfs none $hidden; done".to_owned();
        for (from, to) in [("$1", mounts::DATA), ("$1/tools", mounts::TOOLS), ("$1/credentials", &secret)] {
            script += &format!("; mkdir -p {to}; mount --bind \"{from}\" {to}");
        }
        let mut command = Command::new("unshare");
        command.args(["--map-root-user", "--mount", "sh", "-ec", &(script + "; exec \"$0\" backups serve")]);
        let pid = daemon.spawn(command.arg(operator_binary()?).arg(folder), folder.join("container.log"))?;
        let socket = tools.join(Path::new(SOCKET).strip_prefix(mounts::TOOLS)?);
        until("the container to listen", Duration::from_secs(30), async || {
            daemon.ensure_running().map(|()| socket.exists().then_some(()))
        })
        .await?;
        let store = StoreSettings {
            url: format!("s3://{BUCKET}/ours"),
            endpoint: Some(server.endpoint.clone()),
            ..StoreSettings::default()
        };
        Ok(Self { pid, store, socket, _daemon: daemon })
    }

    pub fn order(&self, job: Job) -> Result<()> {
        let order = serde_json::to_string(&Order { side: Side::Backup, store: self.store.clone(), job })?;
        let mut curl = Command::new("curl");
        curl.args(["--silent", "--fail", "--json", &order, &format!("http://localhost{PATH}"), "--unix-socket"])
            .arg(&self.socket);
        loop {
            if let Some(outcome) = serde_json::from_str::<Reply>(&run(&mut curl)?)?.outcome {
                return outcome.map(drop).map_err(anyhow::Error::msg);
            }
        }
    }

    /// Stores the snapshot that `backup` names.
    pub fn back_up(&self, backup: &BackupName) -> Result<()> {
        let host = HostId::from_u128(1);
        self.order(Job::Describe { backup: backup.clone(), description: Box::new(description()) })?;
        self.order(Job::Upload { backup: backup.clone(), host })?;
        self.order(Job::Commit { backup: backup.clone(), hosts: vec![host] })
    }
}
