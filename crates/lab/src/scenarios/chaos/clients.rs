//! Clients that write, overwrite and delete at LOCAL_QUORUM. Nothing is sent twice.

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::Result;
use fastrand::Rng;
use futures::{StreamExt, future::OptionFuture, stream::FuturesUnordered};
use scylla::{client::session::Session, statement::prepared::PreparedStatement};
use tokio::{sync::oneshot, task::JoinHandle, time::MissedTickBehavior};

use super::{
    history::{Change, History, Row, Version},
    table,
};
use crate::{handle::Handle, scenarios::workload};

/// The pace does not wait for answers, so requests go on while one coordinator hangs.
const INTERVAL: Duration = Duration::from_millis(25);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(5);
/// Once every node that a driver knew has a new address, it never finds the cluster again.
const RECONNECT_AFTER: Duration = Duration::from_secs(15);

#[derive(Default)]
pub struct Record {
    pub history: History,
    /// The longest time in which no request was acknowledged.
    pub longest_gap: Duration,
    /// How often each error was met in that time.
    pub errors_in_gap: BTreeMap<String, usize>,
}

struct Connection {
    session: Session,
    write: PreparedStatement,
    delete: PreparedStatement,
}

impl Connection {
    async fn open(cluster: &Handle) -> Result<Arc<Self>> {
        let session = workload::connect(cluster).await?;
        let (write, delete) = (session.prepare(table::WRITE).await?, session.prepare(table::DELETE).await?);
        Ok(Arc::new(Self { session, write, delete }))
    }

    /// Gives back the request if it was acknowledged.
    async fn send(self: Arc<Self>, row: Row, change: Change, version: Version) -> Result<(Row, Version)> {
        let part = table::partition(row);
        let request = async {
            match change {
                Change::Write => self.session.execute_unpaged(&self.write, (part, row, version, version)).await,
                Change::Delete => self.session.execute_unpaged(&self.delete, (version, part, row)).await,
            }
        };
        tokio::time::timeout(REQUEST_TIMEOUT, request).await??;
        Ok((row, version))
    }
}

/// They stop when this is dropped.
pub struct Clients {
    running: oneshot::Sender<()>,
    task: JoinHandle<Record>,
}

impl Clients {
    pub async fn start(cluster: &Handle, random: Rng) -> Result<Self> {
        let connection = Connection::open(cluster).await?;
        let (running, stopped) = oneshot::channel();
        Ok(Self { running, task: tokio::spawn(work(cluster.clone(), connection, random, stopped)) })
    }

    pub async fn stop(self) -> Result<Record> {
        drop(self.running);
        Ok(self.task.await?)
    }
}

/// Most requests make a new row, since a later request to a row hides the loss of an earlier one.
fn choose(random: &mut Rng, rows: &mut Row) -> (Row, Change) {
    match random.u8(..10) {
        0..2 if *rows > 0 => (random.i64(0..*rows), Change::Delete),
        2 if *rows > 0 => (random.i64(0..*rows), Change::Write),
        _ => (std::mem::replace(rows, *rows + 1), Change::Write),
    }
}

async fn work(
    cluster: Handle,
    mut connection: Arc<Connection>,
    mut random: Rng,
    mut stopped: oneshot::Receiver<()>,
) -> Record {
    let (mut record, mut rows, mut last_answer) = (Record::default(), 0, Instant::now());
    let (mut in_flight, mut opening) = (FuturesUnordered::new(), None);
    let mut pace = tokio::time::interval(INTERVAL);
    pace.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let (mut last_opening, mut errors) = (Instant::now(), BTreeMap::new());
    loop {
        tokio::select! {
            _ = &mut stopped => break,
            _ = pace.tick() => {
                let (row, change) = choose(&mut random, &mut rows);
                in_flight.push(Arc::clone(&connection).send(row, change, record.history.begin(row, change)));
                if last_answer.elapsed() > record.longest_gap {
                    (record.longest_gap, record.errors_in_gap) = (last_answer.elapsed(), errors.clone());
                }
                if last_answer.max(last_opening).elapsed() > RECONNECT_AFTER {
                    (opening, last_opening) = (Some(Box::pin(Connection::open(&cluster))), Instant::now());
                }
            }
            Some(outcome) = in_flight.next() => match outcome {
                Ok((row, version)) => {
                    record.history.acknowledge(row, version);
                    (last_answer, errors) = (Instant::now(), BTreeMap::new());
                }
                Err(error) => *errors.entry(error.to_string()).or_default() += 1,
            },
            Some(fresh) = OptionFuture::from(opening.as_mut()) => {
                (connection, opening) = (fresh.unwrap_or(connection), None);
            }
        }
    }
    for (row, version) in in_flight.collect::<Vec<_>>().await.into_iter().flatten() {
        record.history.acknowledge(row, version);
    }
    record
}
