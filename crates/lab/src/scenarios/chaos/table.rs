//! The tables that the clients use, and how they are read back.

use std::{collections::HashMap, net::IpAddr};

use anyhow::{Context, Result, ensure};
use futures::TryStreamExt;
use scylla::{
    client::session::Session,
    statement::{Consistency, Statement},
};

use super::history::{Reading, Row, Version};
use crate::{handle::Handle, scenarios::workload};

pub const WRITE: &str = "INSERT INTO chaos.changes (part, id, version) VALUES (?, ?, ?) USING TIMESTAMP ?";
pub const DELETE: &str = "DELETE FROM chaos.changes USING TIMESTAMP ? WHERE part = ? AND id = ?";

/// Enough to meet nearly every range, and few enough to ask each replica for each.
const PARTITIONS: i64 = 512;
/// Rows that are written once. Without them a stream would end before anything could interrupt it.
const BALLAST_ROWS: i64 = 192;
const BALLAST_ROW_BYTES: usize = 64 << 10;

pub fn partition(row: Row) -> i64 {
    row % PARTITIONS
}

pub async fn create(session: &Session) -> Result<()> {
    workload::create_table(session, "chaos", 3).await?;
    // A read must neither mend what it finds, nor turn to another replica.
    let table = "CREATE TABLE chaos.changes (part bigint, id bigint, version bigint, PRIMARY KEY (part, id)) \
                 WITH read_repair = 'NONE' AND speculative_retry = 'NONE'";
    session.query_unpaged(table, ()).await?;
    let insert = session.prepare("INSERT INTO chaos.rows (id, value) VALUES (?, ?)").await?;
    for id in 0..BALLAST_ROWS {
        session.execute_unpaged(&insert, (id, workload::value(id, BALLAST_ROW_BYTES))).await?;
    }
    Ok(())
}

pub async fn ensure_ballast(session: &Session) -> Result<()> {
    let select = session.prepare("SELECT value FROM chaos.rows WHERE id = ?").await?;
    for id in 0..BALLAST_ROWS {
        let found = session.execute_unpaged(&select, (id,)).await?.into_rows_result()?.maybe_first_row()?;
        ensure!(found == Some((workload::value(id, BALLAST_ROW_BYTES),)), "row {id} of the first writes is lost");
    }
    Ok(())
}

/// What a quorum read finds, and what each of the three replicas has by itself.
pub async fn read(cluster: &Handle, session: &Session) -> Result<(Reading, [Reading; 3])> {
    let (ring, login) = (session.get_cluster_state(), cluster.superuser().await?);
    let mut nodes: HashMap<IpAddr, Session> = HashMap::new();
    for node in ring.get_nodes_info() {
        nodes.insert(node.address.ip(), workload::login(node.address.ip(), &login).await?);
    }
    let (mut quorum, mut own) = <(Reading, [Reading; 3])>::default();
    for part in 0..PARTITIONS {
        quorum.extend(read_partition(session, part, Consistency::LocalQuorum).await?);
        let replicas = ring.get_endpoints("chaos", "changes", &(part,))?;
        ensure!(replicas.len() == own.len(), "partition {part} has {} replicas", replicas.len());
        for (reading, (replica, _)) in own.iter_mut().zip(replicas) {
            // With the dynamic snitch off, a coordinator that is a replica reads its own copy.
            let node = nodes.get(&replica.address.ip()).context("a replica is not in the ring")?;
            reading.extend(read_partition(node, part, Consistency::One).await?);
        }
    }
    Ok((quorum, own))
}

async fn read_partition(session: &Session, part: i64, consistency: Consistency) -> Result<Reading> {
    let mut select = Statement::new(format!("SELECT id, version FROM chaos.changes WHERE part = {part}"));
    select.set_consistency(consistency);
    Ok(session.query_iter(select, ()).await?.rows_stream::<(Row, Version)>()?.try_collect().await?)
}
