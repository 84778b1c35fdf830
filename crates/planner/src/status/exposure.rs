//! The ports that are open to strangers, for the status. Nothing is decided from this.

use crate::{
    Encryption, EncryptionChoice, Goal, Ledger, Observation,
    encryption::{not_ours_to_move, restart_obstacle},
};

/// One way in that asks for no credentials, or takes them in plain text.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Exposure {
    /// Its kind, as the reason of a condition.
    pub reason: &'static str,
    /// What is open, why, and how to close it.
    pub message: String,
}

/// What is open now, the worst first.
pub fn exposures(goal: &Goal, ledger: &Ledger, seen: &Observation) -> Vec<Exposure> {
    let mut all = Vec::new();
    let mut add = |reason, message: String| all.push(Exposure { reason, message });
    let launchers = || seen.pods.iter().filter_map(|(slot, pod)| Some((slot, pod.launcher.as_ref()?)));
    let lags = launchers().any(|(_, one)| one.started.is_some() && one.encryption != Encryption::Required);
    if ledger.encryption != Encryption::Required || lags {
        add("InternodeOpen", format!("port 7000 does not ask for our certificate: {}", why_open(goal, ledger, seen)));
    }
    if ledger.cluster.as_ref().is_some_and(|cluster| !cluster.pins.authentication) {
        add("NoPasswords", "port 9042 asks for no password, as spec.authentication.enabled is false".to_owned());
    } else if let Some((slot, _)) =
        seen.pods.iter().find(|(_, pod)| pod.marker().is_some_and(|it| !it.cluster.pins.authentication))
    {
        add("NoPasswords", format!("port 9042 of {slot} asks for no password until it has restarted"));
    }
    if ledger.logins.keeps_default_role {
        let message = "the role `cassandra` is as it was adopted; once no client uses it, remove spec.authentication.keepCassandraRole";
        add("DefaultRole", message.to_owned());
    }
    if let Some((slot, port)) = launchers().find_map(|(slot, one)| Some((slot, one.open_ports.first()?))) {
        add("BackendOpen", format!("port {port} of {slot} is open to the network; have its server take --listen"));
    }
    let old = seen.pods.values().filter(|pod| pod.doorless).count();
    if old > 0 {
        let message = format!(
            "{old} pod(s) of an earlier release have their management ports on the network; a restart closes them"
        );
        add("OldLauncher", message);
    }
    if seen.pods.values().any(|pod| pod.host_network) {
        add("HostNetwork", "with hostNetwork, the ports on loopback are open to all else on that network".to_owned());
    }
    all
}

fn why_open(goal: &Goal, ledger: &Ledger, seen: &Observation) -> String {
    const ASK: &str = "set spec.tls.internode to true";
    let is_default = goal.encryption_choice != EncryptionChoice::Stated;
    if goal.refusal.is_some() {
        "it stays so while the spec is refused".to_owned()
    } else if !is_default && goal.encryption == Encryption::Off {
        "spec.tls.internode is false".to_owned()
    } else if let Some(why) = not_ours_to_move(goal, ledger, seen).filter(|_| is_default) {
        format!("{why}, so it is not changed unasked; {ASK}")
    } else if let Some(why) =
        restart_obstacle(goal, ledger, seen).filter(|_| is_default && ledger.encryption == Encryption::Off)
    {
        format!("{why}, so TLS comes with the next rollout; to have it now, {ASK}")
    } else {
        "TLS is being turned on".to_owned()
    }
}
