//! The `backup` container of a pod. It runs the job that was last ordered, and keeps nothing else in memory.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result};
use axum::{
    Json, Router,
    extract::{DefaultBodyLimit, State},
    routing::post,
};
use ringwright_backup::Meter;
use ringwright_pod::backup::{Answer, Order, PATH, Reply, SOCKET};
use tokio::{net::UnixListener, sync::Mutex, task::JoinHandle};

/// A reply waits this long for the job to end.
const PATIENCE: Duration = Duration::from_secs(2);

struct Running {
    order: Order,
    meter: Arc<Meter>,
    task: JoinHandle<Result<Answer, String>>,
}

pub async fn run() -> Result<()> {
    let stop = crate::run::stop_signal().context("cannot listen for signals")?;
    // An earlier run has left its own.
    let _ = std::fs::remove_file(SOCKET);
    let listener = UnixListener::bind(SOCKET).context("cannot listen; the operator runs this in Cassandra pods")?;
    // The door has limited the body already.
    let routes = Router::new().route(PATH, post(obey)).layer(DefaultBodyLimit::disable()).with_state(Arc::default());
    tokio::select! {
        served = axum::serve(listener, routes).into_future() => Ok(served?),
        never = super::ship::run() => match never {},
        () = stop => Ok(()),
    }
}

async fn obey(State(running): State<Arc<Mutex<Option<Running>>>>, Json(order): Json<Order>) -> Json<Reply> {
    let mut running = running.lock().await;
    if let Some(other) = running.take_if(|running| running.order != order) {
        other.task.abort();
        // Its outcome is of no interest, but it must not run beside the next.
        let _ = other.task.await;
    }
    let Running { meter, task, .. } = running.get_or_insert_with(|| start(order));
    let outcome = tokio::time::timeout(PATIENCE, task).await.ok();
    let (progress, outcome) =
        (meter.progress(), outcome.map(|ended| ended.unwrap_or_else(|error| Err(error.to_string()))));
    running.take_if(|_| outcome.is_some());
    Json(Reply { progress, outcome })
}

fn start(order: Order) -> Running {
    let meter = Arc::new(Meter::default());
    let (job, shared) = (order.clone(), Arc::clone(&meter));
    let task = tokio::spawn(async move {
        let outcome = super::jobs::run(job, &shared).await.map_err(|error| crate::exit::describe(&error));
        outcome.inspect_err(|error| eprintln!("ringwright: {}", crate::inert::line(error)))
    });
    Running { order, meter, task }
}
