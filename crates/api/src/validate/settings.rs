//! The rules for the entries of `cassandra.yaml` that a rack ends up with.

use ringwright_pod::{
    CQL_PORT, TLS_KEYS,
    mounts::{COMMIT_LOG, DATA},
};
use serde_json::{Map, Value};

use super::{
    merged::{Merged, Place, text},
    mounts::{Directory, holder, is_claim},
    setting_names::Series,
};
use crate::{COMMIT_LOG_VOLUME, CassandraClusterSpec, problem::Problems};

fn place(key: &str) -> Place {
    Place::at("config.cassandraYaml").field(key)
}

pub(super) fn check(spec: &CassandraClusterSpec, rack: &Merged<'_>, problems: &mut Problems) {
    let Some(yaml) = &rack.settings.config.cassandra_yaml else { return };
    let series = Series::of(&spec.version);
    for old in yaml.keys() {
        if let Some(new) = series.and_then(|series| series.successor(old)).filter(|new| yaml.contains_key(*new)) {
            let other = rack.origin(&place(new));
            let message =
                format!("this is the old name of {other}, and Cassandra does not start with both; remove one");
            rack.refuse(&place(old), message, problems);
        }
    }
    check_encryption(spec, rack, yaml, problems);
    check_directories(rack, yaml, problems);
}

/// Ciphers, protocols and the like stay the user's.
fn check_encryption(
    spec: &CassandraClusterSpec,
    rack: &Merged<'_>,
    yaml: &Map<String, Value>,
    problems: &mut Problems,
) {
    for (key, value) in yaml {
        let mut parts = key.split('.');
        let switch = match parts.next() {
            Some("server_encryption_options") if spec.encrypts_internode() => "internode",
            Some("client_encryption_options") if spec.offers_client_tls() => "client",
            Some("native_transport_port_ssl") if *value != CQL_PORT && spec.offers_client_tls() => {
                let message = "this would take TLS off port 9042, where spec.tls.client puts it; remove it";
                rack.forbid(&place(key), message, problems);
                continue;
            }
            _ => continue,
        };
        // The launcher overrides this one within the section, but Cassandra reads a dotted key after that.
        let opens_ring =
            |option: &str, value: &Value| switch == "internode" && option == "require_client_auth" && *value != true;
        // A spec that is silent on TLS may say `false` to what the launcher leaves off anyway.
        let is_silent =
            spec.tls.as_ref().is_none_or(|tls| if switch == "client" { tls.client } else { tls.internode }.is_none());
        let is_ours = |option: &str, value: &Value| TLS_KEYS.contains(&option) && !(is_silent && *value == false);
        let message = format!("spec.tls.{switch} sets this; remove it");
        if let Some(option) = parts.next() {
            if is_ours(option, value) || opens_ring(option, value) {
                rack.refuse(&place(key), message, problems);
            }
        } else {
            let options = value.as_object().into_iter().flatten();
            for (option, _) in
                options.filter(|(option, value)| option.split('.').next().is_some_and(|name| is_ours(name, value)))
            {
                rack.refuse(&place(key).field(option), &*message, problems);
            }
        }
    }
}

fn check_directories(rack: &Merged<'_>, yaml: &Map<String, Value>, problems: &mut Problems) {
    let log_root = if is_claim(rack, COMMIT_LOG_VOLUME) { COMMIT_LOG } else { DATA };
    let (data, log) = (format!("{DATA}/data"), format!("{log_root}/commitlog"));
    for key in ["hints_directory", "cdc_raw_directory", "saved_caches_directory"] {
        let Some(path) = yaml.get(key).filter(|path| !path.is_null()).map(text) else { continue };
        let mount = holder(rack, path).filter(|_| path.starts_with('/'));
        let lasts = mount.is_some_and(|mount| is_claim(rack, text(&mount["name"])) && mount["readOnly"] != true);
        let why = match key {
            _ if [&data, &log].iter().any(|taken| Directory::new(taken) == Directory::new(path)) => {
                "Cassandra keeps its tables or its commit log here; choose another directory".to_owned()
            }
            "hints_directory" if !lasts => {
                format!(
                    "hints are writes that another node still lacks, and need a claim; choose a directory \
                     beneath {DATA} or on one of storage.volumes"
                )
            }
            "cdc_raw_directory" if mount != holder(rack, &log) => {
                format!(
                    "Cassandra links the commit log's files into this, so it has to be on their volume; \
                     choose a directory beneath {log_root}, or remove it"
                )
            }
            _ => continue,
        };
        rack.forbid(&place(key), why, problems);
    }
}
