//! The backends against replies that real servers gave. The `README.md` beside each recording says which server.

mod conformance;
mod door;
mod jolokia;
mod management_api;
mod overview;
mod pool;
mod recordings;
mod sidecar;
mod stage;
