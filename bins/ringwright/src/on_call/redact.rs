//! Takes secrets out of a report: by where they are, by what they are called, and wherever else their text turns up.

use std::collections::BTreeSet;

use regex_lite::{Captures, Regex};
use serde_json::Value;

const HIDDEN: &str = "<redacted>";
const WORDS: &str = "password|passwd|passphrase|secret|credential|token|api_?key|access_?key|private_?key";
/// Text that is shorter turns up by chance.
const SHORTEST: usize = 6;
/// These repeat a whole object, as text.
const COPIES: [&str; 3] =
    ["kubectl.kubernetes.io/last-applied-configuration", "ringwright.dev/previous-template", "managedFields"];

pub struct Redactor {
    known: BTreeSet<String>,
    /// A key that ends in one of the words.
    sensitive: Regex,
    /// Such a word with its value, a login in a URL, or a key in PEM.
    stated: Regex,
}

impl Redactor {
    pub fn new() -> Result<Self, regex_lite::Error> {
        let value = r#"'(?:[^'\n]|'')*'|"(?:[^"\\\n]|\\.)*"|\S+"#;
        let stated = format!(
            r#"(?i)((?:with )?(?:{WORDS})["']?[ \t]*[=:][ \t]*|(?:--|with )password[ \t]+)({value})|(://[^/\s:@]+:)([^/\s@]+)@|()(-----BEGIN [A-Z ]*PRIVATE KEY[^.]*?-----END)"#
        );
        Ok(Self {
            known: BTreeSet::new(),
            sensitive: Regex::new(&format!("(?i)(?:{WORDS})$"))?,
            stated: Regex::new(&stated)?,
        })
    }

    /// Has this text hidden wherever it is.
    pub fn learn(&mut self, secret: &str) {
        let lines = secret.lines().map(str::trim).filter(|line| line.len() >= SHORTEST);
        self.known.extend(lines.map(str::to_owned));
    }

    /// Hides what its place shows to be secret, and learns it. [`Self::text`] has to follow once all is learnt.
    pub fn object(&mut self, value: &mut Value) {
        match value {
            Value::Array(items) => items.iter_mut().for_each(|item| self.object(item)),
            Value::Object(fields) => {
                fields.retain(|key, _| !COPIES.contains(&&**key));
                for (key, field) in fields {
                    match &**key {
                        // The user's own text, in which a secret need not be called one.
                        "env" => self.variables(field),
                        "files" | "args" | "command" | "httpHeaders" => self.hide(field, false),
                        _ if self.sensitive.is_match(key) && (field.is_string() || field.is_number()) => {
                            self.hide(field, true)
                        }
                        _ => self.object(field),
                    }
                }
            }
            Value::String(text) => *text = self.stated(text),
            Value::Null | Value::Bool(_) | Value::Number(_) => {}
        }
    }

    fn variables(&mut self, env: &mut Value) {
        let all: Vec<_> = match env {
            Value::Object(all) => all.iter_mut().map(|(name, value)| (name.clone(), value)).collect(),
            Value::Array(all) => all
                .iter_mut()
                .filter_map(|one| Some((one["name"].as_str()?.to_owned(), one.get_mut("value")?)))
                .collect(),
            _ => Vec::new(),
        };
        for (name, value) in all {
            let is_secret =
                name.split('_').any(|word| self.sensitive.is_match(word) || word.eq_ignore_ascii_case("key"));
            self.hide(value, is_secret);
        }
    }

    fn hide(&mut self, value: &mut Value, is_secret: bool) {
        match value {
            Value::Array(items) => items.iter_mut().for_each(|item| self.hide(item, is_secret)),
            Value::Object(fields) => fields.values_mut().for_each(|field| self.hide(field, is_secret)),
            Value::Null => {}
            Value::String(_) | Value::Bool(_) | Value::Number(_) => {
                let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
                if is_secret {
                    self.learn(&text)
                } else {
                    drop(self.stated(&text))
                }
                *value = HIDDEN.into();
            }
        }
    }

    /// Hides the values that `text` calls secret, and learns them.
    fn stated(&mut self, text: &str) -> String {
        let found: Vec<_> = self.stated.captures_iter(text).filter_map(|one| Some(parts(&one)?.1.to_owned())).collect();
        found.iter().for_each(|secret| self.learn(secret.trim_matches(['"', '\''])));
        self.without_stated(text)
    }

    fn without_stated(&self, text: &str) -> String {
        let hidden = |one: &Captures| {
            parts(one)
                .map(|(before, secret)| one[0].replacen(&format!("{before}{secret}"), &format!("{before}{HIDDEN}"), 1))
        };
        self.stated.replace_all(text, |one: &Captures| hidden(one).unwrap_or_default()).into_owned()
    }

    /// For a log.
    pub fn text(&self, text: &str) -> String {
        // A secret that is a part of another must not break that one up.
        let mut known: Vec<_> = self.known.iter().collect();
        known.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        self.without_stated(&known.into_iter().fold(text.to_owned(), |text, secret| text.replace(secret, HIDDEN)))
    }

    /// [`Self::text`] for each string of an object.
    pub fn strings(&self, value: &mut Value) {
        match value {
            Value::Array(items) => items.iter_mut().for_each(|item| self.strings(item)),
            Value::Object(fields) => fields.values_mut().for_each(|field| self.strings(field)),
            Value::String(text) => *text = self.text(text),
            Value::Null | Value::Bool(_) | Value::Number(_) => {}
        }
    }
}

/// What comes before the secret, and the secret.
fn parts<'t>(found: &Captures<'t>) -> Option<(&'t str, &'t str)> {
    [1, 3, 5].into_iter().find_map(|at| Some((found.get(at)?.as_str(), found.get(at + 1)?.as_str())))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn no_secret_is_left_in_an_object_or_in_a_log_that_repeats_it() {
        let mut cluster = json!({
            "metadata": {"annotations": {COPIES[0]: "{\"x\": \"hush-0\"}", "note": "see https://me:hush-1@example.com/a"}},
            "spec": {
                "config": {
                    "cassandraYaml": {"num_tokens": 16, "server_encryption_options.keystore_password": "hush 2"},
                    "jvm": {"options": ["-Dldap.Password=hush-3", "-Xss1m"]},
                    "files": {"ldap.properties": "bind=hush-4"},
                },
                "management": {"secretName": "admin", "sidecar": {"env": {"AWS_SECRET_ACCESS_KEY": "hush-5"}}},
                "podTemplate": {"spec": {"containers": [{"env": [{"name": "PLAIN", "value": "hush-6"}], "args": ["hush-7"]}]}},
            },
        });
        let mut redactor = Redactor::new().unwrap();
        redactor.object(&mut cluster);
        redactor.learn("hush-8\n");
        let log = "[-Dldap.Password=hush-3, -Xss1m] hush 2 hush-5 hush-8 CREATE ROLE a WITH PASSWORD = 'hush''s 9' AND \
                   LOGIN = true\nCREATE USER a WITH PASSWORD 'hush-10'\n-----BEGIN EC PRIVATE KEY-----\nhush\n-----END EC";
        let both = format!("{cluster} {}", redactor.text(log));
        assert!(!both.contains("hush") && !both.contains("s 9"), "{both}");
        for kept in ["\"num_tokens\":16", "-Xss1m", "\"admin\"", "PLAIN", "@example.com/a", "AND LOGIN = true"] {
            assert!(both.contains(kept), "{kept} in {both}");
        }
    }
}
