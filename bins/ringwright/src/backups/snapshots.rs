//! `ringwright backups snapshots`: what the nodes keep on their own disks.

use indicatif::BinaryBytes;
use serde_json::json;

use super::Format;
use crate::{
    connection::{Connection, clusters},
    exit::{Outcome, Stop, print},
    inert,
    names::dns_label,
    plan::table,
};

#[derive(clap::Args)]
pub struct Args {
    /// The CassandraCluster.
    #[arg(value_parser = crate::names::cluster)]
    cluster: String,
    /// Its namespace. The default is the kubeconfig's.
    #[arg(long, short, value_parser = dns_label)]
    namespace: Option<String>,
    /// How they are printed.
    #[arg(long, short, value_enum, default_value = "text")]
    output: Format,
    #[command(flatten)]
    connection: Connection,
}

pub async fn run(args: &Args) -> Result<Outcome, Stop> {
    let client = args.connection.client().await.map_err(Stop::Unknown)?;
    let cluster =
        clusters::get(&client, args.namespace.as_deref().unwrap_or(client.default_namespace()), &args.cluster).await?;
    let nodes = ringwright_engine::snapshots(client, &cluster).await.map_err(|error| Stop::Unknown(error.into()))?;
    let (mut all, mut silent) = (Vec::new(), Vec::new());
    for (pod, answer) in nodes.into_iter().map(|(slot, answer)| (cluster.names().pod(&slot), answer)) {
        match answer {
            Ok(own) => all.extend(own.into_iter().map(|(name, snapshot)| (name, pod.clone(), snapshot))),
            Err(why) => silent.push(format!("{pod} does not answer: {why}")),
        }
    }
    all.sort_by(|a, b| a.0.cmp(&b.0));
    let rows = all.iter().map(|(name, pod, one)| {
        let tables = if let [only] = &one.tables[..] { only.clone() } else { one.tables.len().to_string() };
        [name.clone(), pod.clone(), tables, BinaryBytes(one.bytes).to_string(), BinaryBytes(one.own_bytes).to_string()]
            .map(|cell| inert::line(&cell))
    });
    let objects = all.iter().map(|(name, pod, one)| json!({"name": name, "pod": pod, "tables": one.tables, "bytes": one.bytes, "ownBytes": one.own_bytes}));
    print(&match args.output {
        Format::Json => inert::lines(&format!("{:#}", json!({"snapshots": Vec::from_iter(objects)}))),
        Format::Text if all.is_empty() => "No node that answers has a snapshot.".to_owned(),
        Format::Text => table(["NAME", "POD", "TABLES", "SIZE", "FREED IF CLEARED"], rows).to_string(),
    })?;
    if silent.is_empty() { Ok(Outcome::Fine) } else { Err(Stop::Unknown(anyhow::anyhow!(silent.join("\n")))) }
}
