//! `ringwright status`: the ring, and what is being done to it.

mod live;
mod read;
mod sheet;
mod text;
mod watch;

use serde_json::json;

pub use self::read::sheet;
use self::sheet::Sheet;
use crate::{
    change::Output,
    connection::Connection,
    exit::{Outcome, Stop, print},
    inert,
    names::dns_label,
};

#[derive(clap::Args)]
pub struct Args {
    /// The CassandraCluster. The default is every one in the namespace.
    #[arg(value_parser = crate::names::cluster)]
    cluster: Option<String>,
    /// Its namespace. The default is the kubeconfig's.
    #[arg(long, short, value_parser = dns_label)]
    namespace: Option<String>,
    /// Show the clusters of every namespace.
    #[arg(long, short = 'A', conflicts_with_all = ["cluster", "namespace"])]
    all_namespaces: bool,
    /// Show each node's share of this keyspace.
    #[arg(long, value_name = "NAME")]
    keyspace: Option<String>,
    /// Look again every two seconds, until interrupted.
    #[arg(long, short)]
    watch: bool,
    /// The output's format.
    #[arg(long, short, value_enum, default_value = "table")]
    output: Output,
    #[command(flatten)]
    connection: Connection,
}

impl Args {
    fn render(&self, sheets: &[Sheet]) -> String {
        match self.output {
            Output::Json if self.watch => inert::line(&json!({"clusters": sheets}).to_string()),
            Output::Json => inert::lines(&format!("{:#}", json!({"clusters": sheets}))),
            Output::Table if sheets.is_empty() && self.all_namespaces => "There is no CassandraCluster.".to_owned(),
            Output::Table if sheets.is_empty() => {
                "There is no CassandraCluster in this namespace; -A looks in all.".to_owned()
            }
            Output::Table => sheets.iter().map(text::render).collect::<Vec<_>>().join("\n\n"),
        }
    }
}

pub async fn run(args: &Args) -> Result<Outcome, Stop> {
    let client = args.connection.client().await.map_err(Stop::Unknown)?;
    let sheets = read::sheets(&client, args).await?;
    if args.watch {
        return watch::run(&client, args, &sheets).await;
    }
    print(&args.render(&sheets))?;
    Ok(if sheets.iter().all(|sheet| sheet.blocked.is_empty()) { Outcome::Fine } else { Outcome::BlockedOrViolated })
}
