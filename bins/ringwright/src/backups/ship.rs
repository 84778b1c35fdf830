//! Ships the commit log beside the container's jobs. It needs no word from the operator.

use std::{convert::Infallible, sync::Arc, time::Duration};

use ringwright_backup::{Repository, Secrets, StoreSettings};
use ringwright_pod::backup::Side;
use tokio::time::Instant;

use super::jobs;

const PERIOD: Duration = Duration::from_secs(10);
/// The pause while there is more to ship.
const BREATH: Duration = Duration::from_millis(20);

pub async fn run() -> Infallible {
    // A client keeps its connections, and the tokens that a cloud has given it.
    let mut client: Option<((StoreSettings, Secrets), Arc<Repository>)> = None;
    loop {
        let open = |store: &StoreSettings| {
            let wanted = (store.clone(), jobs::secrets(Side::Backup, store));
            let repository = match client.take().filter(|(made_for, _)| *made_for == wanted) {
                Some((_, kept)) => kept,
                None => Arc::new(jobs::open(Side::Backup, store, &wanted.1)?),
            };
            Ok(Arc::clone(&client.insert((wanted, repository)).1))
        };
        let (began, turn) = (Instant::now(), jobs::TURN.lock().await);
        let outcome = match jobs::node_log() {
            Ok(log) => log.ship(open).await,
            Err(_) => Ok(true),
        };
        drop(turn);
        let outcome = outcome.inspect_err(|error| eprintln!("ringwright: {}", crate::inert::line(&error.to_string())));
        tokio::time::sleep_until(if outcome.unwrap_or(true) { began + PERIOD } else { Instant::now() + BREATH }).await;
    }
}
