//! Checks of the Kubernetes names that are given as arguments.

use ringwright_api::names::{is_dns_label, is_object_name};

/// Checks the name of a namespace, or one of the same form.
pub fn dns_label(text: &str) -> Result<String, &'static str> {
    is_dns_label(text)
        .then(|| text.to_owned())
        .ok_or("use up to 63 lower-case letters and digits, with hyphens only between them")
}

/// Checks a cluster's name, which goes into a URL.
pub fn cluster(text: &str) -> Result<String, &'static str> {
    is_object_name(text)
        .then(|| text.to_owned())
        .ok_or("use lower-case letters and digits, with hyphens and dots only between them")
}
