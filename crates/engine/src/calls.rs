//! Node calls, which run detached from the pass that starts them. Their results are hints, and may be lost.

use std::{
    collections::BTreeMap,
    sync::{Arc, OnceLock},
};

use parking_lot::Mutex;
use ringwright_node::NodeError;
use ringwright_planner::{Ledger, backup::CallReport, observation::CallState};
use tokio::{sync::Notify, task::AbortHandle};

use crate::error::one_line;

/// A call in this process. Dropping it stops the listening, not the node's work.
struct Started {
    result: Arc<OnceLock<Result<(), String>>>,
    job: CallNotes,
    task: AbortHandle,
}

/// What the node calls the work, once it has said, and how far it has come.
#[derive(Clone, Default)]
pub(crate) struct CallNotes {
    name: Arc<Mutex<Option<String>>>,
    report: Arc<Mutex<Option<CallReport>>>,
    news: Arc<Notify>,
}

impl CallNotes {
    /// The next look finds it.
    pub fn report(&self, change: impl FnOnce(&mut CallReport)) {
        change(self.report.lock().get_or_insert_default());
    }

    /// Wakes the cluster's loop, so that the name is in the ledger if this process dies.
    pub fn set(&self, name: String) {
        *self.name.lock() = Some(name);
        self.news.notify_one();
    }
}

impl Drop for Started {
    fn drop(&mut self) {
        self.task.abort();
    }
}

#[derive(Default)]
pub(crate) struct Calls {
    started: Mutex<BTreeMap<u64, Started>>,
    news: Arc<Notify>,
}

impl Calls {
    pub fn unnamed_job(&self) -> CallNotes {
        CallNotes { name: Arc::default(), report: Arc::default(), news: Arc::clone(&self.news) }
    }

    pub fn start(
        &self,
        serial: u64,
        job: CallNotes,
        call: impl Future<Output = Result<(), NodeError>> + Send + 'static,
    ) {
        let result = Arc::new(OnceLock::new());
        let (cell, news) = (Arc::clone(&result), Arc::clone(&self.news));
        let task = tokio::spawn(async move {
            let outcome = call.await.map_err(|error| one_line(&error));
            cell.get_or_init(|| outcome);
            news.notify_one();
        });
        self.started.lock().insert(serial, Started { result, job, task: task.abort_handle() });
    }

    pub fn states(&self) -> BTreeMap<u64, CallState> {
        let state = |call: &Started| match (call.task.is_finished(), call.result.get()) {
            (_, Some(Ok(()))) => CallState::Succeeded,
            (_, Some(Err(error))) => CallState::Failed(error.clone()),
            (true, None) => CallState::Failed("the call was cut short".to_owned()),
            (false, None) => call.job.name.lock().clone().map_or(CallState::Running, CallState::Following),
        };
        self.started.lock().iter().map(|(serial, call)| (*serial, state(call))).collect()
    }

    /// To be read after the [states](Self::states), so that a call which has ended has told all.
    pub fn reports(&self) -> BTreeMap<u64, CallReport> {
        self.started
            .lock()
            .iter()
            .filter_map(|(serial, call)| Some((*serial, call.job.report.lock().clone()?)))
            .collect()
    }

    /// Forgets the calls that `ledger`, which has just been stored, no longer asks about.
    pub fn prune(&self, ledger: &Ledger) {
        let wanted = |serial: &u64| ledger.pending.attempts().any(|(_, attempt)| attempt.call == *serial);
        self.started.lock().retain(|serial, _| wanted(serial));
    }

    /// Waits until a call has ended, or has been given a name.
    pub async fn news(&self) {
        self.news.notified().await;
    }
}
