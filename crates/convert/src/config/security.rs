//! Authentication and encryption, which our spec has switches for.

use serde_json::{Value, json};

use super::Config;
use crate::{
    draft::Rack,
    note::{
        Log,
        NoteKind::{self, Check},
        excerpt, quoted,
    },
    probe,
};

/// Cassandra reads a bare name, one with its package, and from 5.0 a map.
fn class(setting: &Value) -> Option<&str> {
    let name = setting.as_str().or_else(|| setting["class_name"].as_str())?;
    Some(name.strip_prefix("org.apache.cassandra.auth.").unwrap_or(name))
}

pub(super) fn authentication(config: &mut Config, rack: &mut Rack, log: &Log) {
    let authenticator = config.remove("authenticator");
    if authenticator.get("parameters").is_some() {
        log.note(Check, "", "the parameters of `authenticator` are left out: Ringwright sets it");
    }
    match class(&authenticator) {
        None if config.is_partial => {
            let advice = "set spec.authentication.enabled to false if it is not";
            return log.note(Check, "", &format!("password authentication is taken to be on; {advice}"));
        }
        None if authenticator.is_null() => {
            log.note(NoteKind::Default, "", "authentication is off, as it was; this is fixed once the cluster exists");
            return rack.share("authentication.enabled", false);
        }
        Some("AllowAllAuthenticator") => return rack.share("authentication.enabled", false),
        Some("PasswordAuthenticator") => {}
        other => {
            let name = quoted(other.unwrap_or_default());
            log.note(
                Check,
                "",
                &format!("the authenticator {name} becomes PasswordAuthenticator, the only one supported"),
            );
        }
    }
    // Ours would be CassandraAuthorizer, and roles with no grants would be locked out.
    config.assume(&["authorizer"], json!("AllowAllAuthorizer"), log, "as it was");
}

fn is_true(value: &Value) -> bool {
    *value == true || value.as_str().is_some_and(|text| text.eq_ignore_ascii_case("true"))
}

pub(super) fn encryption(config: &mut Config, rack: &mut Rack, log: &Log) {
    let kept = |options: &str, switch: &str| {
        let files = "its key stores must be mounted, and its passwords end up in a ConfigMap";
        log.note(
            Check,
            "",
            &format!("{options} is kept, so peers see the same certificates; {files}; spec.tls.{switch} replaces it"),
        );
    };
    if probe::is_own_tls("server_encryption_options", &config.yaml["server_encryption_options"]) {
        kept("server_encryption_options", "internode");
    }
    let client = &config.yaml["client_encryption_options"];
    // The operator is a client too, and can use TLS only with the certificates of `spec.tls`.
    if is_true(&client["enabled"]) && !is_true(&client["optional"]) {
        let options = config.remove("client_encryption_options");
        for (key, value) in options.as_object().into_iter().flatten() {
            let field = format!("client_encryption_options.{}", excerpt(key));
            if probe::accepts_beside_client_tls(key) && !key.contains("password") {
                config.set("client_encryption_options", json!({key: value}));
            } else if !["enabled", "optional"].contains(&key.as_str()) {
                log.note(Check, "", &format!("{field} is left out: spec.tls replaces it"));
            }
        }
        if is_true(&options["require_client_auth"]) {
            log.note(Check, "", "require_client_auth is kept: clients now need certificates from the CA of spec.tls");
        }
        let advice = "clients must trust the generated CA, or that of spec.tls.secretName";
        log.note(Check, "", &format!("client_encryption_options becomes spec.tls.client; {advice}"));
        rack.share("tls.client", true);
    } else if probe::is_own_tls("client_encryption_options", client) {
        kept("client_encryption_options", "client");
    }
}
