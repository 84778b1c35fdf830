//! What the launcher's servers share with its main loop.

use std::sync::{Arc, Mutex, PoisonError};

use ringwright_pod::LauncherState;

/// The state as last published.
#[derive(Clone)]
pub struct Board(Arc<Mutex<LauncherState>>);

impl Board {
    pub fn new(state: &LauncherState) -> Self {
        Self(Arc::new(Mutex::new(state.clone())))
    }

    pub fn publish(&self, state: &LauncherState) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = state.clone();
    }

    pub fn read(&self) -> LauncherState {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }
}
