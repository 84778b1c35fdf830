//! `ringwright adopt`: takes over a running cluster in place.

use anyhow::{Context, anyhow};
use ringwright_adopt::{Error, Namespace, Options, Proposal, Record, Source, Survey, ThroughApi};
use ringwright_planner::BlockReason;
use ringwright_sim::Scenario;

use crate::{
    connection::Connection,
    convert::yaml,
    exit::{Outcome, Stop, print},
    inert, names, plan,
};

#[derive(clap::Args)]
#[command(
    after_help = "With none of --apply, --resume, --finalize and --roll-back, nothing is changed. Each can be repeated."
)]
pub struct Args {
    /// cassandradatacenter/NAME of cass-operator, release/NAME of Helm, or statefulset/NAME. Name all that run the ring.
    #[arg(required = true, value_name = "KIND/NAME")]
    sources: Vec<Source>,
    /// Hand the cluster over. The operator restarts one node, and pauses.
    #[arg(long, group = "action")]
    apply: bool,
    /// Go on with the other nodes.
    #[arg(long, group = "action")]
    resume: bool,
    /// Give up the way back, once every node is ours.
    #[arg(long, group = "action")]
    finalize: bool,
    /// Make the pods again as they were, and hand them back.
    #[arg(long, group = "action")]
    roll_back: bool,
    /// The new cluster's name. The default is that of the first source.
    #[arg(long, value_parser = names::cluster)]
    name: Option<String>,
    /// A Secret with a superuser's `username` and `password`, where the source has none that works.
    #[arg(long, value_name = "NAME", value_parser = names::cluster)]
    login_secret: Option<String>,
    /// An image with the layout of the official one, and the version that runs now.
    #[arg(long, value_name = "REPOSITORY[:TAG]")]
    image: Option<String>,
    /// A side container that the new pods are to do without. It can be repeated.
    #[arg(long, value_name = "NAME")]
    drop_container: Vec<String>,
    /// Go ahead although a keyspace loses its quorum while a node restarts.
    #[arg(long)]
    accept_outage: bool,
    /// Go ahead although it cannot be told what a preStop hook does.
    #[arg(long)]
    accept_hooks: bool,
    /// The namespace. The default is the kubeconfig's.
    #[arg(long, short, value_parser = names::dns_label)]
    namespace: Option<String>,
    #[command(flatten)]
    connection: Connection,
}

pub async fn run(args: &Args) -> Result<Outcome, Stop> {
    let client = args.connection.client().await.map_err(Stop::Unknown)?;
    let namespace = args.namespace.clone().unwrap_or_else(|| client.default_namespace().to_owned());
    match args.act(&Namespace::new(client, namespace)).await? {
        Ok(next) => print(next).map(|()| Outcome::Fine),
        Err(Error::Refused(all)) => {
            all.iter().for_each(|why| eprintln!("refused: {}", inert::line(why)));
            Ok(Outcome::BlockedOrViolated)
        }
        Err(error) => Err(Stop::Unknown(error.into())),
    }
}

impl Args {
    /// Returns what the user is to do next.
    async fn act(&self, namespace: &Namespace) -> Result<Result<&'static str, Error>, Stop> {
        const HANDED_OVER: &str = "The cluster is handed over. Follow it with `ringwright status`, and once it has paused after the first node, run this with --resume.";
        let source = self.sources.first().context("name what is to be adopted").map_err(Stop::BadInput)?;
        let mut said = String::new();
        let tell = |news: &str| {
            if !news.is_empty() && std::mem::replace(&mut said, news.to_owned()) != news {
                eprintln!("{}", inert::line(news));
            }
        };
        Ok(match Record::find(namespace, source).await {
            Ok(Some(record)) if self.apply => record.hand_over(namespace).await.map(|()| HANDED_OVER),
            Ok(Some(record)) if self.resume => {
                record.resume(namespace).await.map(|()| "The other nodes follow. Then run this with --finalize.")
            }
            Ok(Some(record)) if self.finalize => record
                .finalize(namespace)
                .await
                .map(|()| "The adoption is finalized. Keep the resource as it is now, without spec.adoption."),
            Ok(Some(record)) if self.roll_back => {
                record.roll_back(namespace, tell).await.map(|()| "The cluster has been handed back.")
            }
            Ok(Some(_)) => Ok("This is being adopted. `ringwright status` shows how far that has come."),
            Ok(None) if self.resume || self.finalize || self.roll_back => {
                return Err(Stop::BadInput(anyhow!("{source} is not being adopted; that has ended, or never began")));
            }
            Ok(None) => match self.propose(namespace).await {
                Ok(proposal) => {
                    print(&describe(&proposal).map_err(Stop::Unknown)?)?;
                    if self.apply {
                        proposal.apply(namespace).await.map(|()| HANDED_OVER)
                    } else {
                        Ok("Nothing was changed. To go ahead, run this with --apply.")
                    }
                }
                Err(error) => Err(error),
            },
            Err(error) => Err(error),
        })
    }

    async fn propose(&self, namespace: &Namespace) -> Result<Proposal, Error> {
        let mut options = Options::default();
        (options.name, options.image, options.dropped_containers) =
            (self.name.clone(), self.image.clone(), self.drop_container.clone());
        (options.accepts_outage, options.accepts_hooks) = (self.accept_outage, self.accept_hooks);
        Survey::take(namespace, self.sources.clone(), self.login_secret.as_deref(), &ThroughApi::new(namespace))
            .await?
            .propose(&options)
    }
}

fn describe(Proposal { checks, notes, cluster, keyspaces, .. }: &Proposal) -> anyhow::Result<String> {
    let mut goal = cluster.goal();
    goal.rollout.canary = None;
    let scenario = keyspaces
        .iter()
        .fold(Scenario::new(goal).adopting(), |all, (name, one)| all.with_keyspace(name.clone(), one.clone()));
    let mut plan = scenario.plan().context("cannot work out the plan")?;
    plan.blocked.retain(|block| block.reason != BlockReason::Adopting);
    plan.assumptions.push("you resume it after the first node".to_owned());
    let findings = checks
        .iter()
        .map(|check| format!("ok: {check}\n"))
        .chain(notes.iter().map(|note| format!("note: {}\n", inert::line(note))));
    Ok(format!(
        "{}\n---\n{}---\n\n{}",
        findings.collect::<String>(),
        yaml(cluster)?,
        plan::as_text(&cluster.names(), &plan)
    ))
}
