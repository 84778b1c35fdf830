//! `ringwright nodetool`: the image's own nodetool, in a pod, without what would change the ring.

use std::process::ExitCode;

use anyhow::anyhow;

use super::{Which, ending, started};
use crate::exit::Stop;

/// The commands of 4.1 and 5.0 that are the operator's, and what to do in their place.
const REFUSED: [(&[&str], &str); 9] = [
    (&["decommission"], "lower the datacenter's size"),
    (&["removenode", "assassinate"], "run `ringwright task removenode` or `ringwright task replace`"),
    (&["join", "bootstrap"], "raise the datacenter's size; a join that fails is started again"),
    (&["move"], "add or remove nodes, which takes care of their tokens"),
    (&["rebuild"], "run `ringwright task rebuild`"),
    (&["cleanup"], "run `ringwright task cleanup`, which waits until no range is moving"),
    (&["drain", "stopdaemon", "disablegossip", "disablebinary"], "run `ringwright task restart`, or set spec.stopped"),
    (&["resetlocalschema"], "run `ringwright task restart`"),
    (&["sjk"], "use another command, since this one can call any other"),
];

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    which: Which,
    /// The pod to run in. The default is the first that is ready.
    #[arg(long, value_name = "NAME")]
    pod: Option<String>,
    /// nodetool's command and its arguments, such as `tablestats -H shop`.
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND")]
    arguments: Vec<String>,
}

fn refusal(arguments: &[String]) -> Option<String> {
    let words: Vec<_> = arguments.iter().map(String::as_str).collect();
    match words[..] {
        ["removenode", "status"] => None,
        // After an option, nodetool would take a later word for the command.
        [command, ..] if !command.is_empty() && command.chars().all(|c| c.is_ascii_lowercase() || c == '_') => {
            let (_, instead) = REFUSED.iter().find(|(commands, _)| commands.contains(&command))?;
            Some(format!("`nodetool {command}` would change the ring behind the operator's back; {instead}"))
        }
        _ => Some("begin with nodetool's command, such as `status`, and put options after it".to_owned()),
    }
}

pub async fn run(args: &Args) -> Result<ExitCode, Stop> {
    refusal(&args.arguments).map_or(Ok(()), |why| Err(Stop::BadInput(anyhow!(why))))?;
    let found = args.which.find().await?;
    let pod = found.pod(args.pod.as_deref()).await?;
    started(found.exec(&pod, &[]).arg("nodetool").args(&args.arguments).status()).map(ending)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_changes_the_ring_is_refused_however_it_is_written() {
        let refused = |line: &str| refusal(&Vec::from_iter(line.split(',').map(str::to_owned)));
        for line in
            ["decommission,--force", "-p,7199,decommission", "--,drain", "removenode,force", "@file", " move", ""]
        {
            assert!(refused(line).is_some(), "{line}");
        }
        for line in ["status", "removenode,status", "help,decommission", "tablestats,-H,cleanup", "rebuild_index,a,b,c"]
        {
            assert_eq!(refused(line), None, "{line}");
        }
    }
}
