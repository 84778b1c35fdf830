//! What repair works with: the ring's ranges and tables, and the record of when each range was last repaired.

mod freshness;
mod layout;
mod policy;
mod record;
mod regroup;
mod tokens;

pub(crate) use self::layout::place;
pub(crate) use self::{
    freshness::Freshness,
    record::{Ending, Setback, TableSet},
    regroup::Asked,
    tokens::bounds,
};
pub use self::{
    layout::{Catalog, Layout, Owner, Table},
    policy::RepairPolicy,
    record::{Repairs, Segment},
    tokens::{Partitioner, Token, TokenRange},
};
