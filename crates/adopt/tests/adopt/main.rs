//! What `adopt` makes of clusters as the other managers leave them.

mod found;
mod hazards;
mod manifests;
