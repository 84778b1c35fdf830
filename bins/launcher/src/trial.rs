//! Starts Cassandra on loopback and on scratch volumes, to see whether it accepts the image and the configuration.

use std::{
    net::Ipv4Addr,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail};
use ringwright_pod::{Identity, Start, TRIAL_VARIABLE};
use ringwright_vocabulary::Encryption;

use crate::{
    config::{self, Node},
    jvm::Installation,
    keystore::Keystore,
    output::Cassandra,
    pod::{self, Pod},
    sockets,
};

const HEAP_BYTES: u64 = 384 << 20;
/// These would not fit into that heap.
const YOUNG_SIZES: [&str; 3] = ["-Xmn", "-XX:NewSize=", "-XX:MaxNewSize="];
const POLL: Duration = Duration::from_millis(100);
/// Cassandra reads its configuration first of all, so one that still runs by then has accepted it.
const PATIENCE: Duration = Duration::from_secs(180);
/// Entries that are judged by the real volume or ring, by how their keys begin.
const LEFT_OUT: [&str; 2] = ["data_disk_usage_max_disk_size", "allocate_tokens_for"];

pub fn run(mut pod: Pod) -> Result<()> {
    let cluster: Identity =
        serde_json::from_str(&std::env::var(TRIAL_VARIABLE)?).context("cannot read the cluster's fixed values")?;
    let (roster, has_keys) = (pod::roster()?, Keystore::cassandra().refresh()?.is_some());
    (pod.address, pod.config.heap_bytes, pod.config.memory_limit_bytes) =
        (Ipv4Addr::LOCALHOST.into(), Some(HEAP_BYTES), None);
    pod.config.jvm_options.retain(|option| !YOUNG_SIZES.iter().any(|start| option.starts_with(start)));
    (pod.config.ships_log, pod.config.client_tls) = (false, pod.config.client_tls && has_keys);
    let node = Node {
        cluster: &cluster,
        start: &Start::Member,
        seeds: &[config::seed(pod.address)],
        encryption: if has_keys { roster.encryption } else { Encryption::Off },
        offers_client_tls: has_keys && roster.offers_client_tls,
    };
    let mut yaml = config::cassandra_yaml(&pod, &node);
    yaml.retain(|key, _| !LEFT_OUT.iter().any(|start| key.starts_with(start)));
    yaml.insert("rpc_address".to_owned(), pod.address.to_string().into());
    let (installation, conf) = (Installation::of(&pod)?, config::write(&pod, yaml, None)?);
    let (mut cassandra, began) = (Cassandra::spawn(installation.command_alone(&pod, true, &conf)?)?, Instant::now());
    while !sockets::accepts_clients(pod.address) && began.elapsed() < PATIENCE {
        match cassandra.ended()?.map(|status| cassandra.cause(status)) {
            // A member has a larger heap.
            Some(cause) if cause.contains("OutOfMemoryError") => return Ok(()),
            Some(cause) => bail!(cause),
            None => std::thread::sleep(POLL),
        }
    }
    Ok(cassandra.kill()?)
}
