//! The names and identities that everything else is keyed by.

use std::{borrow::Borrow, cmp::Ordering, fmt, ops::Deref, str::FromStr, sync::Arc, time::Duration};

use serde::{Deserialize, Serialize};

/// Text that is cheap to copy: a datacenter, rack, keyspace or revision, exactly as written.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Name(Arc<str>);

impl Ord for Name {
    fn cmp(&self, other: &Self) -> Ordering {
        // Slots of one rack share their names, and a pass over a large ring compares them constantly.
        if Arc::ptr_eq(&self.0, &other.0) { Ordering::Equal } else { self.0.cmp(&other.0) }
    }
}

impl PartialOrd for Name {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Deref for Name {
    type Target = str;
    fn deref(&self) -> &str {
        &self.0
    }
}

impl Borrow<str> for Name {
    fn borrow(&self) -> &str {
        &self.0
    }
}

impl From<&str> for Name {
    fn from(text: &str) -> Self {
        Self(text.into())
    }
}

impl From<String> for Name {
    fn from(text: String) -> Self {
        Self(text.into())
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl fmt::Debug for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.0, f)
    }
}

/// Tells an object from earlier and later ones of the same name.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Uid(Name);

impl Uid {
    /// Wraps an identifier that someone else made unique.
    pub fn new(text: impl Into<Name>) -> Self {
        Self(text.into())
    }
}

impl From<&Uid> for Name {
    fn from(uid: &Uid) -> Self {
        uid.0.clone()
    }
}

impl fmt::Display for Uid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A rack of a datacenter.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct RackId {
    /// The datacenter's name in Cassandra.
    pub datacenter: Name,
    /// The rack's name in Cassandra.
    pub name: Name,
}

impl RackId {
    /// Names a rack.
    pub fn new(datacenter: impl Into<Name>, name: impl Into<Name>) -> Self {
        Self { datacenter: datacenter.into(), name: name.into() }
    }

    /// A position in this rack.
    pub fn slot(&self, ordinal: u32) -> Slot {
        Slot { rack: self.clone(), ordinal }
    }
}

impl fmt::Display for RackId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.datacenter, self.name)
    }
}

/// A position in a rack. It outlives its occupant, whose identity is a [`HostId`].
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Slot {
    /// The rack.
    pub rack: RackId,
    /// The pod's ordinal in the rack's StatefulSet.
    pub ordinal: u32,
}

impl fmt::Display for Slot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.rack, self.ordinal)
    }
}

/// The identity that Cassandra gives a node. Addresses and names are reused; this is not.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct HostId(uuid::Uuid);

impl HostId {
    /// The host ID with these 128 bits.
    pub const fn from_u128(bits: u128) -> Self {
        Self(uuid::Uuid::from_u128(bits))
    }

    /// Its 128 bits.
    pub const fn as_u128(self) -> u128 {
        self.0.as_u128()
    }

    /// The UUID of version 4 that these random bits make, as Cassandra's own host IDs are.
    pub const fn from_random(bits: u128) -> Self {
        Self(uuid::Builder::from_random_bytes(bits.to_be_bytes()).into_uuid())
    }
}

/// The text was not a UUID.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct InvalidHostId(String);

impl fmt::Display for InvalidHostId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} is not a host ID; host IDs are UUIDs", self.0)
    }
}

impl std::error::Error for InvalidHostId {}

impl FromStr for HostId {
    type Err = InvalidHostId;
    fn from_str(text: &str) -> Result<Self, InvalidHostId> {
        text.parse().map(Self).map_err(|_| InvalidHostId(text.to_owned()))
    }
}

impl TryFrom<String> for HostId {
    type Error = InvalidHostId;
    fn try_from(text: String) -> Result<Self, InvalidHostId> {
        text.parse()
    }
}

impl From<HostId> for String {
    fn from(host: HostId) -> Self {
        host.to_string()
    }
}

impl fmt::Display for HostId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.0, f)
    }
}

/// Milliseconds since the Unix epoch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Timestamp(pub u64);

impl Timestamp {
    /// The moment `delay` later.
    #[must_use]
    pub fn after(self, delay: Duration) -> Self {
        Self(self.0.saturating_add(u64::try_from(delay.as_millis()).unwrap_or(u64::MAX)))
    }

    /// The moment `delay` earlier.
    #[must_use]
    pub fn before(self, delay: Duration) -> Self {
        Self(self.0.saturating_sub(Self(0).after(delay).0))
    }
}

impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        jiff::Timestamp::from_millisecond(self.0.cast_signed()).unwrap_or(jiff::Timestamp::MAX).fmt(f)
    }
}

impl FromStr for Timestamp {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let time = text.parse().ok().and_then(|time: jiff::Timestamp| time.as_millisecond().try_into().ok());
        time.map(Self).ok_or("write a time with its offset, such as 2027-01-05T14:02:00Z")
    }
}

impl From<std::time::SystemTime> for Timestamp {
    fn from(time: std::time::SystemTime) -> Self {
        Self(0).after(time.duration_since(std::time::UNIX_EPOCH).unwrap_or_default())
    }
}

/// How many items [`remember`] keeps. Cassandra itself refuses the volumes of hosts that left longer ago.
const REMEMBERED: usize = 128;

/// Adds `item` to a stored list unless it is there, and drops the oldest so that the list stays small.
pub fn remember<T: PartialEq>(list: &mut Vec<T>, item: T) {
    if !list.contains(&item) {
        list.push(item);
        list.drain(..list.len().saturating_sub(REMEMBERED));
    }
}
