//! A schema with all that is hard to restore, and the checks of its rows.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use scylla::client::session::Session;

use crate::{handle::until, scenarios::workload};

pub const ROLE: &str = "checkout";
pub const PASSWORD: &str = "it's old";
const ORDERS: i32 = 200;
/// Enough for an upload to be caught in the middle.
const BLOBS: i64 = 120;

pub async fn execute(session: &Session, statement: &str) -> Result<()> {
    session.query_unpaged(statement, ()).await.with_context(|| statement.to_owned()).map(drop)
}

/// The keyspace `shop`, and a role that may read it. SAI needs 5.0.
pub async fn create(session: &Session, factor: u32, has_sai: bool) -> Result<()> {
    workload::create_table(session, "shop", factor).await?;
    let statements = [
        "CREATE TYPE shop.address (street text, zip int)",
        r#"CREATE TABLE shop."Orders" (id int PRIMARY KEY, "to;" frozen<address>, state text, price int, gone text) WITH comment = 'it''s; here'"#,
        r#"CREATE INDEX by_state ON shop."Orders" (state)"#,
        "CREATE TABLE shop.visits (page text PRIMARY KEY, count counter)",
        "CREATE TABLE shop.carts (id int PRIMARY KEY, owner int) WITH gc_grace_seconds = 1",
        "CREATE MATERIALIZED VIEW shop.by_owner AS SELECT * FROM shop.carts WHERE owner IS NOT NULL AND id IS NOT NULL PRIMARY KEY (owner, id)",
        &format!("CREATE ROLE {ROLE} WITH LOGIN = true AND PASSWORD = '{}'", PASSWORD.replace('\'', "''")),
        &format!("GRANT SELECT ON KEYSPACE shop TO {ROLE}"),
    ];
    for statement in
        statements.into_iter().chain(has_sai.then_some(r#"CREATE INDEX by_price ON shop."Orders" (price) USING 'sai'"#))
    {
        execute(session, statement).await?;
    }
    let rows = (0..ORDERS).flat_map(|id| {
        [
            format!(
                r#"INSERT INTO shop."Orders" (id, "to;", state, price, gone) VALUES ({id}, {{street: 'a', zip: {id}}}, 's{}', {}, 'x') USING TTL 86400"#,
                id % 2,
                id % 4
            ),
            format!("INSERT INTO shop.carts (id, owner) VALUES ({id}, {})", id % 5),
        ]
    });
    stream::iter(rows).map(async |row| execute(session, &row).await).buffer_unordered(8).try_collect::<()>().await?;
    for _ in 0..7 {
        execute(session, "UPDATE shop.visits SET count = count + 3 WHERE page = 'home'").await?;
    }
    for id in 0..BLOBS {
        session
            .query_unpaged("INSERT INTO shop.rows (id, value) VALUES (?, ?)", (id, workload::value(id, 50_000)))
            .await?;
    }
    Ok(())
}

/// For once the rows are in files, so that those have the column and the rows that are deleted here.
pub async fn remove_some(session: &Session) -> Result<()> {
    execute(session, r#"ALTER TABLE shop."Orders" DROP gone"#).await?;
    execute(session, "DELETE FROM shop.carts WHERE id IN (0, 1, 2, 3, 4)").await
}

pub async fn number(session: &Session, select: &str) -> Result<i64> {
    let rows = session.query_unpaged(select, ()).await.with_context(|| select.to_owned())?;
    Ok(rows.into_rows_result()?.single_row::<(i64,)>()?.0)
}

/// Fails unless the keyspace is as it was left.
pub async fn check(session: &Session, has_sai: bool) -> Result<()> {
    let orders = i64::from(ORDERS);
    let stored = [
        ("SELECT count(*) FROM shop.rows", BLOBS),
        (r#"SELECT sum(CAST("to;".zip AS bigint)) FROM shop."Orders""#, orders * (orders - 1) / 2),
        (r#"SELECT count(ttl(state)) FROM shop."Orders""#, orders),
        ("SELECT CAST(count AS bigint) FROM shop.visits WHERE page = 'home'", 21),
        ("SELECT count(*) FROM shop.carts", orders - 5),
    ];
    for (select, expected) in stored {
        let found = number(session, select).await?;
        ensure!(found == expected, "`{select}` gives {found}, not {expected}");
    }
    ensure!(execute(session, r#"SELECT gone FROM shop."Orders""#).await.is_err(), "the dropped column is back");
    // Cassandra builds these in the background.
    let built = [
        (r#"SELECT count(*) FROM shop."Orders" WHERE state = 's1'"#, orders / 2),
        ("SELECT count(*) FROM shop.by_owner", orders - 5),
    ];
    for (select, expected) in built
        .into_iter()
        .chain(has_sai.then_some((r#"SELECT count(*) FROM shop."Orders" WHERE price = 3"#, orders / 4)))
    {
        let is_right = async || Ok(number(session, select).await.ok().filter(|found| *found == expected));
        until(&format!("`{select}` to give {expected}"), Duration::from_secs(60), is_right).await?;
    }
    Ok(())
}
