//! An application's keyspace and role, and the commands of whoever is on call.

mod on_call;
mod replication;

use std::{collections::BTreeMap, process::Command, time::Duration};

use anyhow::{Result, ensure};
use k8s_openapi::api::core::v1::{ConfigMap, Pod, Secret};
use kube::api::Patch;
use serde_json::{Value, json};

use super::{
    declared::{Declared, PROGRAMS},
    hands, operator, tls, workload,
};
use crate::{
    command::{run as run_command, run_line},
    handle::{Handle, until},
    lab,
};

/// Every kind of quote, so that nothing here passes for CQL.
const ROLE: &str = "check'out\"; --$$";
const PASSWORD: &str = "new '\";-- $$ %(x)s é";
const SECRET: &str = "checkout-login";
/// An edit of a Secret, or a change by hand, takes a reading of the roles and an idle poll.
const NOTICED: Duration = Duration::from_secs(90);

pub async fn run() -> Result<()> {
    lab::load_clients()?;
    let mut cluster = Handle::new(&operator::install().await?, "application").await?;
    // A node that is cut off from the others still has to check a login.
    let yaml = json!({"auth_read_consistency_level": "LOCAL_ONE"});
    cluster.edit(&json!({"tls": {"client": true}, "repair": {"enabled": false}, "config": {"cassandraYaml": yaml}}));
    let grants = json!([{"keyspace": "orders", "permissions": ["SELECT", "MODIFY"]}]);
    let mut role =
        Declared::role(&cluster, "checkout", &json!({"name": ROLE, "grants": grants, "memberOf": ["readers"]}));
    let grants = json!([{"keyspace": "other", "table": "rows", "permissions": ["SELECT"]}]);
    let readers =
        Declared::role(&cluster, "readers", &json!({"login": false, "grants": grants, "whenDeleted": "Delete"}));
    let mut orders = Declared::keyspace(&cluster, "orders", &json!({"replicas": {"dc1": 2}}));

    // The role comes before its keyspace, and both before their cluster. Another pair comes after it.
    role.apply().await?;
    orders.apply().await?;
    ensure!(
        role.stands("Waiting").await?.contains("there is no CassandraCluster"),
        "the role should say what it lacks"
    );
    cluster.apply().await?;
    Declared::keyspace(&cluster, "other", &json!({"replicas": {"dc1": 3}})).apply().await?;
    readers.apply().await?;
    cluster.ready().await?;
    println!("   keyspace: {}; role: {}", orders.stands("Settled").await?, role.stands("Settled").await?);
    ensure!(readers.stands("Waiting").await?.contains("table other.rows"), "a grant should wait for its table");
    let session = workload::connect(&cluster).await?;
    for table in ["orders.rows", "other.rows", "other.closed"] {
        session.query_unpaged(format!("CREATE TABLE {table} (id bigint PRIMARY KEY, value blob)"), ()).await?;
    }
    readers.stands("Settled").await?;

    start_application(&cluster).await?;
    ensure_only_what_is_granted(&cluster).await?;
    keep_as_declared(&cluster, &mut role, &session).await?;
    replication::raise(&cluster, &mut orders).await?;
    on_call::run(&cluster, PASSWORD).await?;

    for resource in [&orders, &role, &readers] {
        resource.delete().await?;
    }
    let roles = async || {
        let rows = session.query_unpaged("SELECT role FROM system_auth.roles", ()).await?.into_rows_result()?;
        anyhow::Ok(rows.rows::<(String,)>()?.map(|row| Ok(row?.0)).collect::<Result<Vec<_>>>()?)
    };
    let left = until("one role to be dropped", NOTICED, async || {
        Ok(Some(roles().await?).filter(|all| !all.contains(&"readers".to_owned())))
    })
    .await?;
    until("the other to be released", NOTICED, async || {
        Ok(hands::ledger(&cluster).await?.roles.is_empty().then_some(()))
    })
    .await?;
    ensure!(
        left.contains(&ROLE.to_owned()) && allowed(&cluster, &["SELECT * FROM orders.rows"])? == [true],
        "a deletion took too much"
    );
    println!("   with their resources deleted, the keyspace and the retained role still work");
    operator::remove(&cluster)
}

/// The pod has the role's Secret, and nothing else of the cluster.
async fn start_application(cluster: &Handle) -> Result<()> {
    cluster.create::<ConfigMap>(json!({"metadata": {"name": "app"}, "data": BTreeMap::from(PROGRAMS)})).await?;
    let confined = json!({"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}});
    let mounts = json!([{"name": "app", "mountPath": "/app"}, {"name": "login", "mountPath": "/login"}]);
    let spec = json!({
        "securityContext": {"runAsNonRoot": true, "runAsUser": 1000, "seccompProfile": {"type": "RuntimeDefault"}},
        "terminationGracePeriodSeconds": 0,
        "containers": [{
            "name": "app", "image": lab::PYTHON_IMAGE, "command": ["sleep", "3600"],
            "securityContext": confined, "volumeMounts": mounts,
        }],
        "volumes": [{"name": "app", "configMap": {"name": "app"}}, {"name": "login", "secret": {"secretName": SECRET}}],
    });
    cluster.create::<Pod>(json!({"metadata": {"name": "app"}, "spec": spec})).await?;
    run_line(&format!("kubectl -n {} wait pod/app --for condition=Ready --timeout 120s", cluster.namespace)).map(drop)
}

fn allowed(cluster: &Handle, statements: &[&str]) -> Result<Vec<bool>> {
    let mut exec = Command::new("kubectl");
    exec.args(["exec", "-n", &cluster.namespace, "app", "--", "python", "/app/driver.py", "inside", "/login"]);
    let mut said: Value = serde_json::from_str(&run_command(exec.args(statements))?)?;
    Ok(serde_json::from_value(said["allowed"].take())?)
}

async fn ensure_only_what_is_granted(cluster: &Handle) -> Result<()> {
    let granted = [
        "INSERT INTO orders.rows (id, value) VALUES (-1, 0x00)",
        "SELECT * FROM orders.rows",
        "SELECT * FROM other.rows",
    ];
    let others = [
        "INSERT INTO other.rows (id) VALUES (1)",
        "SELECT * FROM other.closed",
        "SELECT * FROM system_auth.roles",
        "CREATE TABLE orders.more (id int PRIMARY KEY)",
        "ALTER TABLE orders.rows ADD more int",
        "DROP KEYSPACE orders",
        "CREATE KEYSPACE more WITH replication = {'class': 'SimpleStrategy', 'replication_factor': 1}",
        "CREATE ROLE more",
        "GRANT SELECT ON KEYSPACE orders TO readers",
    ];
    ensure!(allowed(cluster, &granted)? == [true; 3], "something that was granted is refused");
    ensure!(allowed(cluster, &others)? == [false; 9], "something that was not granted is allowed");
    let (node, login) = (hands::address(cluster, "shop-dc1-a-0").await?, cluster.credentials(SECRET).await?);
    ensure!(workload::login(node, &login).await.is_err(), "the node takes clients without TLS");
    println!(
        "   the Python driver, over TLS and with only the Secret: 3 granted statements work, and 9 others are refused"
    );
    Ok(())
}

/// A permission that is revoked by hand comes back, one that is granted by hand stays, and the password follows the Secret.
async fn keep_as_declared(
    cluster: &Handle,
    role: &mut Declared,
    session: &scylla::client::session::Session,
) -> Result<()> {
    let quoted = format!("'{}'", ROLE.replace('\'', "''"));
    session.query_unpaged(format!("REVOKE SELECT ON KEYSPACE orders FROM {quoted}"), ()).await?;
    session.query_unpaged(format!("GRANT SELECT ON other.closed TO {quoted}"), ()).await?;
    let (old, secrets) = (cluster.credentials(SECRET).await?, cluster.api::<Secret>());
    secrets.patch(SECRET, &Default::default(), &Patch::Merge(json!({"stringData": {"password": PASSWORD}}))).await?;
    role.manifest["spec"]["grants"][0]["permissions"] = json!(["SELECT"]);
    role.apply().await?;
    println!("   after changes by hand and an edit: {}", role.stands("Settled").await?);
    // The kubelet brings a pod's files up to date when the pod changes.
    run_line(&format!("kubectl -n {} annotate pod app password=new", cluster.namespace))?;
    let statements =
        ["SELECT * FROM orders.rows", "SELECT * FROM other.closed", "DELETE FROM orders.rows WHERE id = -1"];
    until("the new password and grants to hold", NOTICED, async || {
        Ok(allowed(cluster, &statements).ok().filter(|all| *all == [true, true, false]))
    })
    .await?;
    let (node, trust) = (hands::address(cluster, "shop-dc1-a-0").await?, tls::client(cluster).await?);
    ensure!(workload::login_with(node, Some(&old), Some(&trust)).await.is_err(), "the old password still works");

    let kept = secrets.get(SECRET).await?.data;
    secrets.delete(SECRET, &Default::default()).await?;
    println!("   with its Secret deleted: {}", role.stands("SecretUnusable").await?);
    ensure!(
        secrets.get_opt(SECRET).await?.is_none() && allowed(cluster, &statements[..1])? == [true],
        "the password was touched"
    );
    let metadata = json!({"name": SECRET, "annotations": {ringwright_api::names::ROLE: "checkout"}});
    cluster.create::<Secret>(json!({"metadata": metadata, "stringData": {"password": PASSWORD}})).await?;
    role.stands("Settled").await?;
    ensure!(secrets.get(SECRET).await?.data == kept, "a Secret with only the password was not filled in again");

    let spec = json!({"name": cluster.superuser().await?.username(), "takeOver": true});
    let thief = Declared::role(cluster, "thief", &spec);
    thief.apply().await?;
    ensure!(thief.stands("Unsupported").await?.contains("superuser"), "the superuser should be refused");
    thief.delete().await
}
