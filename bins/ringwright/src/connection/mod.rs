//! Finds the Kubernetes cluster. kubectl hands a plugin its flags unread, so these two are ours to honour.

pub mod clusters;

use std::{path::PathBuf, process::Command};

use anyhow::{Context, Result};
use kube::{
    Client, Config,
    config::{KubeConfigOptions, Kubeconfig},
};

#[derive(clap::Args)]
pub struct Connection {
    /// The kubeconfig to use, in place of $KUBECONFIG or the one in your home folder.
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context to use, in place of its current one.
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
}

impl Connection {
    pub async fn client(&self) -> Result<Client> {
        let config = self.config().await.with_context(|| match (&self.context, &self.kubeconfig) {
            (Some(context), _) => format!("cannot use the context `{context}`"),
            (None, Some(file)) => format!("cannot use the kubeconfig {}", file.display()),
            (None, None) => "cannot find a Kubernetes cluster; set KUBECONFIG".to_owned(),
        })?;
        Client::try_from(config).context("cannot use the kubeconfig")
    }

    /// kubectl, for the same Kubernetes cluster.
    pub fn kubectl(&self) -> Command {
        let mut kubectl = Command::new("kubectl");
        self.kubeconfig.iter().for_each(|file| _ = kubectl.arg("--kubeconfig").arg(file));
        self.context.iter().for_each(|context| _ = kubectl.args(["--context", context]));
        kubectl
    }

    async fn config(&self) -> Result<Config> {
        let options = KubeConfigOptions { context: self.context.clone(), ..KubeConfigOptions::default() };
        Ok(match (&self.kubeconfig, &self.context) {
            (Some(file), _) => Config::from_custom_kubeconfig(Kubeconfig::read_from(file)?, &options).await?,
            (None, Some(_)) => Config::from_kubeconfig(&options).await?,
            (None, None) => Config::infer().await?,
        })
    }
}
