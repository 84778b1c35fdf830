#![doc = include_str!("../README.md")]

mod cipher;
mod collect;
mod commit;
mod connect;
mod download;
mod error;
mod format;
mod http;
mod log;
mod meter;
mod repository;
mod snapshot;
mod upload;

pub use connect::Secrets;
pub use error::Error;
pub use format::Commit;
pub use log::{NodeLog, Replay, Window};
pub use meter::Meter;
pub use object_store;
pub use repository::Repository;
pub use ringwright_pod::backup::{Baseline, Contents, Description, Moment, Selection, Source, StoreSettings};
pub use ringwright_vocabulary::{BackupId, BackupName};
pub use snapshot::gather;
