//! Turns other Cassandra operators' manifests into Ringwright's.
