//! `ringwright cqlsh`: the image's own cqlsh, in a pod. The password goes there over standard input.

use std::{
    io::{IsTerminal, Write},
    process::{ExitCode, Stdio},
};

use anyhow::{Context, anyhow, ensure};
use k8s_openapi::api::core::v1::{Pod, Secret};
use kube::ResourceExt;
use ringwright_api::{CassandraRole, names};
use ringwright_pod::mounts;

use super::{Found, Which, ending, started};
use crate::{
    connection::clusters::{answer, plainly},
    exit::Stop,
};

/// Stores standard input in a new private folder, and names that.
const PREPARE: &str = r#"umask 077 && d=/tmp/cqlsh-$$-$RANDOM && mkdir "$d" && cat > "$d/credentials" && echo "$d""#;
/// The folder is also the home, so the history goes with it.
const RUN: &str = r#"d=$1; shift; trap 'rm -rf "$d"' EXIT; trap 'exit 1' HUP TERM
HOME=$d SSL_CERTFILE=${SSL_CERTFILE:-$0} cqlsh --credentials "$d/credentials" "$@""#;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    which: Which,
    /// The pod to run in. The default is the first that is ready.
    #[arg(long, value_name = "NAME")]
    pod: Option<String>,
    /// Log in as this CassandraRole, in place of the superuser.
    #[arg(long, value_name = "NAME", value_parser = crate::names::cluster)]
    role: Option<String>,
    /// Arguments for cqlsh, such as -e 'DESCRIBE KEYSPACES'.
    #[arg(last = true)]
    arguments: Vec<String>,
}

pub async fn run(args: &Args) -> Result<ExitCode, Stop> {
    let found = args.which.find().await?;
    let (pod, credentials) = (found.pod(args.pod.as_deref()).await?, credentials(&found, args.role.as_deref()).await?);
    let folder = prepare(&found, &pod, &credentials)?;
    let is_terminal = std::io::stdin().is_terminal() && std::io::stdout().is_terminal();
    let mut cqlsh = found.exec(&pod, if is_terminal { &["--stdin", "--tty"] } else { &["--stdin"] });
    cqlsh.args(["bash", "-c", RUN, &format!("{}/ca.crt", mounts::KEYSTORE), &folder]);
    // It connects over the pod's loopback, so TLS is used only where the node insists.
    cqlsh.args(pod.annotations().contains_key(names::CLIENT_TLS).then_some("--ssl")).args(&args.arguments);
    started(cqlsh.status()).map(ending)
}

fn prepare(found: &Found, pod: &Pod, credentials: &str) -> Result<String, Stop> {
    let mut prepare = found.exec(pod, &["--stdin"]);
    let mut child =
        started(prepare.args(["bash", "-c", PREPARE]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn())?;
    // If kubectl has ended already, its own error says more than a broken pipe.
    let _ = child.stdin.take().map(|mut input| input.write_all(credentials.as_bytes()));
    let output = started(child.wait_with_output())?;
    let folder = String::from_utf8_lossy(&output.stdout).trim().to_owned();
    match output.status.success() && folder.starts_with("/tmp/cqlsh-") {
        true => Ok(folder),
        false => Err(Stop::Unknown(anyhow!("cannot run a command in {}", pod.name_any()))),
    }
}

/// The text of cqlsh's credentials file.
async fn credentials(found: &Found<'_>, role: Option<&str>) -> Result<String, Stop> {
    let unreadable = |what: String| move |error| Stop::Unknown(plainly(error).context(format!("cannot read {what}")));
    let (secret, username) = match role {
        Some(name) => {
            let role = answer(found.api::<CassandraRole>().get_opt(name)).await?;
            let role = role.map_err(unreadable(format!("CassandraRole {name}")))?;
            let role = role.filter(|role| role.spec.cluster == found.cluster.name_any() && role.logs_in());
            let role =
                role.ok_or_else(|| Stop::BadInput(anyhow!("the cluster has no CassandraRole {name} that logs in")))?;
            (role.secret_name(), Some(role.spec.name))
        }
        None if !found.cluster.spec.authenticates() => return Ok(String::new()),
        None => (found.cluster.superuser_secret_name(), None),
    };
    let secret =
        crate::names::cluster(&secret).map_err(|_| Stop::BadInput(anyhow!("`{secret}` is no Secret's name")))?;
    let data = answer(found.api::<Secret>().get(&secret)).await?.map_err(unreadable(format!("Secret {secret}")))?.data;
    let entry = |key: &str| String::from_utf8(data.as_ref()?.get(key)?.0.clone()).ok();
    let login = username.or_else(|| entry("username")).zip(entry("password"));
    let text = login.context("it has no `username` and `password`").and_then(|(name, password)| file(&name, &password));
    text.with_context(|| format!("cannot use Secret {secret}")).map_err(Stop::Unknown)
}

fn file(username: &str, password: &str) -> anyhow::Result<String> {
    let fits = |text: &str| text.trim() == text && !text.contains(char::is_control);
    ensure!(fits(username) && fits(password), "cqlsh's file cannot hold outer spaces or control characters");
    Ok(format!("[PlainTextAuthProvider]\nusername = {username}\npassword = {password}\n"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_password_cannot_add_a_line_to_the_file() {
        assert!(file("app", "a\n[auth_provider]").is_err() && file("app", " a").is_err());
        assert!(file("app", "%(a)s #; '$b").unwrap().ends_with("password = %(a)s #; '$b\n"));
    }
}
