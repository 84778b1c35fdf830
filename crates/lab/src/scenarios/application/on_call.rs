//! `ringwright cqlsh`, `nodetool`, `logs` and `report`, on a cluster that demands TLS.

use std::{
    fs,
    process::{Command, Stdio},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::core::v1::Secret;

use crate::{
    command::{Daemons, run as run_command},
    handle::{Handle, operator_binary, until},
    scenarios::hands,
};

fn ringwright(cluster: &Handle, command: &str, arguments: &[&str]) -> Result<Command> {
    let mut all = Command::new(operator_binary()?);
    all.args([command, cluster.name(), "-n", &cluster.namespace]).args(arguments);
    Ok(all)
}

/// `password` is that of the role `checkout`.
pub async fn run(cluster: &Handle, password: &str) -> Result<()> {
    cqlsh(cluster, password).await?;
    let ring = run_command(&mut ringwright(cluster, "nodetool", &["status", "system_auth"])?)?;
    ensure!(ring.matches("\nUN ").count() == 3, "nodetool says: {ring}");
    let refused = ringwright(cluster, "nodetool", &["decommission", "--force"])?.output()?;
    ensure!(refused.status.code() == Some(2), "a decommission should be refused: {refused:?}");
    logs(cluster).await?;
    report(cluster).await
}

async fn cqlsh(cluster: &Handle, password: &str) -> Result<()> {
    let roles = ["--", "-e", "SELECT role FROM system_auth.roles"];
    let listed = run_command(&mut ringwright(cluster, "cqlsh", &roles)?)?;
    ensure!(listed.contains("readers"), "cqlsh says: {listed}");
    let refused = ringwright(cluster, "cqlsh", &[&["--role", "checkout"], &roles[..]].concat())?.output()?;
    ensure!(
        String::from_utf8_lossy(&refused.stderr).contains("Unauthorized") && !refused.status.success(),
        "{refused:?}"
    );

    let mut open = ringwright(cluster, "cqlsh", &["--role", "checkout"])?.stdin(Stdio::piped()).spawn()?;
    let found = |text: &str| hands::processes(|line, _| line.contains(text)).map(|all| !all.is_empty());
    until("cqlsh to run", Duration::from_secs(60), async || Ok(found("cqlsh.py\0--credentials")?.then_some(())))
        .await?;
    ensure!(!found(password)?, "the password is among a process's arguments");
    drop(open.stdin.take());
    ensure!(open.wait()?.success(), "cqlsh has failed");
    ensure!(!hands::in_pod(cluster, "shop-dc1-a-0", "ls /tmp")?.contains("cqlsh-"), "the password is left in the pod");
    println!("   cqlsh logs in over TLS, as the superuser and as a role, with no password in any argument");
    Ok(())
}

async fn logs(cluster: &Handle) -> Result<()> {
    let all = run_command(&mut ringwright(cluster, "logs", &["--tail", "5"])?)?;
    ensure!(
        all.lines().count() == 15 && all.lines().filter(|line| line.starts_with("shop-dc1-b-0 ")).count() == 5,
        "{all}"
    );
    let (folder, mut follower) = (tempfile::tempdir()?, Daemons::default());
    let file = folder.path().join("log");
    follower.spawn(&mut ringwright(cluster, "logs", &["--follow", "--tail", "0"])?, file.clone())?;
    hands::renew_pods(cluster, &["shop-dc1-c-0"]).await?;
    let starts = || {
        anyhow::Ok(
            fs::read_to_string(&file)?
                .lines()
                .filter(|line| line.starts_with("shop-dc1-c-0 ") && line.contains("Startup complete"))
                .count(),
        )
    };
    let starts =
        until("the new pod's log", Duration::from_secs(60), async || Ok(Some(starts()?).filter(|count| *count > 0)))
            .await?;
    ensure!(starts == 1, "its start was shown {starts} times");
    println!("   logs merges all pods, and follows one through its restart");
    cluster.ready().await.map(drop)
}

async fn report(cluster: &Handle) -> Result<()> {
    // As a careless tool would.
    let superuser = cluster.superuser().await?;
    hands::in_pod(cluster, "shop-dc1-a-0", &format!("echo leaked {} > /proc/1/fd/1", superuser.expose_password()))?;
    let folder = tempfile::tempdir()?;
    let said = run_command(ringwright(cluster, "report", &[])?.current_dir(&folder))?;
    let archive = folder
        .path()
        .join(said.trim_end().strip_prefix("wrote ").filter(|name| name.ends_with(".tar.gz")).context(said.clone())?);
    let (names, text) = (
        run_command(Command::new("tar").arg("-tzf").arg(&archive))?,
        run_command(Command::new("tar").arg("-xzOf").arg(&archive))?,
    );
    for part in
        ["status.json", "events.json", "cassandraroles.json", "logs/shop-dc1-b-0/cassandra.log", "/ringwright.log"]
    {
        ensure!(names.contains(part), "the report lacks {part}: {names}");
    }
    for sign in ["leaked <redacted>", "ledger.json", "\"code\": \"UN\"", "\"kind\": \"Event\""] {
        ensure!(text.contains(sign), "the report lacks `{sign}`");
    }
    let mut checked = 0;
    for secret in cluster.api::<Secret>().list(&Default::default()).await? {
        let entries = secret.data.iter().flatten().filter(|(key, _)| *key == "password" || key.ends_with(".key"));
        for (key, value) in entries {
            let value = String::from_utf8_lossy(&value.0);
            ensure!(
                value.lines().all(|line| line.starts_with("-----") || !text.contains(line)),
                "the report has the {key} of {:?}",
                secret.metadata.name
            );
            checked += 1;
        }
    }
    ensure!(checked >= 7, "only {checked} secrets were looked for");
    println!("   the report has {} files, and none of {checked} passwords and keys", names.lines().count());
    Ok(())
}
