//! Whether a backup can be restored into a cluster, and what that takes. Nothing has been changed by then.

use std::collections::BTreeMap;

use ringwright_pod::backup::{Contents, Moment, Pick, Schema};
use serde::{Deserialize, Serialize};

use super::{RestoreRequest, fit};
use crate::{BackupName, Keyspaces, Name, Pins, RackSizes, Replication, SYSTEM_AUTH, StorageMode, Timestamp};

/// The backup, and how the cluster stood towards it as the restore began.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Found {
    /// The backup.
    pub backup: BackupName,
    /// If its commit log is replayed, the time until which that brings back every write.
    pub until: Option<Timestamp>,
    /// The keyspaces that have to be made.
    pub keyspaces: Keyspaces,
    /// The users' tables that existed, by keyspace. They keep their schema, and are truncated.
    pub existing: BTreeMap<Name, Vec<Name>>,
    /// Their SAI indexes: the keyspace, the name and the statement. Cassandra refuses a whole SSTable that comes
    /// without its index, so these are dropped for the time of the load.
    pub indexes: Vec<(Name, Name, String)>,
    /// The same for their views. One that is fed by the load overlooks tombstones that are past their grace.
    pub views: Vec<(Name, Name, String)>,
    /// The bytes that a node may be sent, until compaction has merged the replicas' copies.
    pub incoming: u64,
}

impl Found {
    /// Whether the table that gets these rows was there before.
    pub fn existed(&self, pick: &Pick) -> bool {
        &**pick.keyspace == SYSTEM_AUTH || self.existing.get(pick.keyspace).is_some_and(|all| all.contains(pick.target))
    }
}

/// Compares a backup with the cluster, which has these `pins`, this schema and these racks.
///
/// # Errors
/// Why it cannot be restored there and the way out, for people.
pub fn examine(
    request: &RestoreRequest,
    contents: &Contents,
    pins: &Pins,
    live: &Schema,
    racks: &RackSizes,
) -> Result<Found, String> {
    let (theirs, schema, id) = (&contents.description.pins, &contents.description.schema, contents.backup.id);
    if theirs.release_series() > pins.release_series() {
        return Err(format!(
            "backup {id} is of Cassandra {}, which {} cannot read; use that version",
            theirs.series, pins.series
        ));
    }
    // Cassandra would pass over those files, and report a load that has succeeded.
    let is_in_old_mode = |pins: &Pins| pins.storage_mode().unwrap_or_default() == StorageMode::Cassandra4;
    if is_in_old_mode(pins) && !is_in_old_mode(theirs) {
        return Err(format!(
            "backup {id} has the files of 5.0, which the storage_compatibility_mode CASSANDRA_4 cannot read; restore it into a cluster without that mode"
        ));
    }
    if let Some(partitioner) =
        theirs.settings.get("partitioner").filter(|its| pins.settings.get("partitioner") != Some(its))
    {
        return Err(format!(
            "backup {id} has the partitioner {partitioner}; restore it into a cluster that has it too"
        ));
    }
    let picks = request.selection.picks(schema)?;
    let is_unlogged = |pick: &&Pick| schema.get(pick.keyspace).is_some_and(|keyspace| !keyspace.durable_writes);
    if let (Moment::At(_), Some(pick)) = (request.source.moment, picks.iter().find(is_unlogged)) {
        return Err(format!(
            "keyspace {} has no durable_writes, so it has no commit log; restore it from a backup, by its ID",
            pick.keyspace
        ));
    }
    let mut found = Found {
        backup: contents.backup.clone(),
        until: contents.until,
        keyspaces: Keyspaces::new(),
        existing: BTreeMap::new(),
        indexes: Vec::new(),
        views: Vec::new(),
        incoming: 0,
    };
    let datacenters: Vec<_> = contents.description.nodes.iter().map(|node| &node.rack.datacenter).collect();
    for (name, keyspace) in
        schema.iter().filter(|(name, _)| request.selection.includes(name) && !live.contains_key(*name))
    {
        let replication =
            placed(&keyspace.replication, &datacenters, racks).map_err(|why| format!("keyspace {name} {why}"))?;
        found.keyspaces.insert(name.clone(), replication);
    }

    let mut incoming = BTreeMap::new();
    for pick @ Pick { keyspace, name, target, .. } in &picks {
        let present = live.get(*keyspace);
        let replication = present.map(|one| &one.replication).or(found.keyspaces.get(*keyspace));
        for datacenter in racks.datacenters() {
            let (copies, among) = replication.and_then(|one| one.demand(racks, datacenter)).unwrap_or((0, 1));
            let bytes = contents.sizes.get(&pick.folder()).copied().unwrap_or(0);
            let sum: &mut u64 = incoming.entry(datacenter).or_default();
            *sum = sum.saturating_add((bytes / u64::from(among.max(1))).saturating_mul(copies.min(among).into()));
        }
        if let Some(name) =
            present.zip(schema.get(*keyspace)).and_then(|(live, stored)| fit::changed_type(pick, stored, live))
        {
            return Err(format!(
                "type {keyspace}.{name} no longer has the fields that it has in the backup; drop it first, or restore into another cluster"
            ));
        }
        match present.and_then(|one| one.tables.get(*target)) {
            _ if &***keyspace == SYSTEM_AUTH => {}
            None if !pick.schema.create.starts_with("CREATE TABLE ") => {
                return Err(format!(
                    "Cassandra gives no statement for {keyspace}.{name}; create it, and restore it with `overwrite`"
                ));
            }
            None => {
                if let Some(taken) = present.and_then(|live| fit::taken_name(pick, live)) {
                    return Err(format!(
                        "{keyspace}.{name} has an index or view {taken}, and that name is now in use; drop what has it, or restore the table `into` another"
                    ));
                }
            }
            Some(_) if !request.overwrite => {
                return Err(format!(
                    "{keyspace}.{target} exists, and its rows and tombstones could hide those of the backup; restore it \
                     `into` a new table, or set `overwrite` to have it truncated after a snapshot"
                ));
            }
            Some(table) => {
                if let Some(column) = fit::changed_column(pick.schema, table) {
                    return Err(format!(
                        "column {column} of {keyspace}.{target} is not as in the backup; restore the table `into` a new table, or drop it first"
                    ));
                }
                found.existing.entry((*keyspace).clone()).or_default().push((*target).clone());
                let kept = |(name, statement): (&Name, &String)| ((*keyspace).clone(), name.clone(), statement.clone());
                found.indexes.extend(table.indexes.iter().filter(|(_, statement)| is_attached(statement)).map(kept));
                found.views.extend(table.views.iter().map(kept));
            }
        }
    }
    Ok(Found { incoming: incoming.into_values().max().unwrap_or(0), ..found })
}

fn is_attached(index: &str) -> bool {
    let class =
        index.split_once(" USING '").and_then(|(_, rest)| rest.split('\'').next()).unwrap_or_default().to_lowercase();
    class == "sai" || class.ends_with("storageattachedindex")
}

/// A keyspace's replication in a cluster with these racks. Only a sole datacenter is taken for one of another name.
fn placed(replication: &Replication, theirs: &[&Name], racks: &RackSizes) -> Result<Replication, String> {
    let factors = match replication {
        Replication::PerDatacenter(factors) => factors,
        Replication::Simple(_) => return Ok(replication.clone()),
        Replication::Other(class) => return Err(format!("uses {class}; create it first")),
    };
    let ours = racks.datacenters();
    let renamed = theirs.first().filter(|first| ours.len() == 1 && theirs.iter().all(|other| other == *first));
    let factor = |name: &Name| factors.get(renamed.map_or(name, |old| *old)).copied().filter(|factor| *factor > 0);
    let kept: BTreeMap<_, _> = ours.iter().filter_map(|name| Some(((*name).clone(), factor(name)?))).collect();
    if kept.is_empty() {
        return Err(format!("is replicated as {replication}, in none of this cluster's datacenters; create it first"));
    }
    Ok(Replication::PerDatacenter(kept))
}
