//! Prints the racks that other operators' manifests come to, and the notes that need a decision.
//!
//! Name the files as arguments. With none, it converts a small cluster of its own.

use std::{error::Error, fs::File};

use ringwright_convert::{Converter, NoteKind};

const SAMPLE: &str = "
apiVersion: db.orange.com/v2
kind: CassandraCluster
metadata: {name: shop}
spec:
  dataCapacity: 100Gi
  topology: {dc: [{name: east, nodesPerRacks: 2, rack: [{name: a}, {name: b}]}]}
";

fn main() -> Result<(), Box<dyn Error>> {
    let files: Vec<_> = std::env::args().skip(1).collect();
    let mut converter = Converter::new().with_cassandra_version("5.0.9");
    for file in &files {
        converter = converter.read(file, File::open(file)?)?;
    }
    if files.is_empty() {
        converter = converter.read("sample", SAMPLE.as_bytes())?;
    }
    let conversion = converter.convert()?;
    for cluster in &conversion.clusters {
        for rack in cluster.spec.racks() {
            let size = cluster.spec.rack_settings(&rack).storage.claim.size.ok_or("a rack has no volume")?;
            println!("{}: volumes of {size}", cluster.names().stateful_set(&rack));
        }
    }
    for note in conversion.notes.iter().filter(|note| matches!(note.kind(), NoteKind::Clash | NoteKind::Check)) {
        eprintln!("{note}");
    }
    Ok(())
}
