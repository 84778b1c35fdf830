//! The JVM sections: the heap, the collector and further options.

use std::collections::BTreeMap;

use serde_json::json;

use super::{
    Config,
    flags::{self, Flag},
};
use crate::{
    field::Field,
    note::{
        NoteKind::{Check, Dropped},
        quoted,
    },
    probe,
    version::Versions,
};

const LIST: &str = "additional-jvm-opts";
const FULL_HEAP: &str = "the heap now starts at its full size";

/// `scope` keeps this section's list apart from those of others.
pub(super) fn read(config: &mut Config, scope: &str, mut section: Field<'_>, versions: &Versions) {
    let mut most = section.take("max_heap_size");
    config.heap = most.scalar().and_then(|size| heap(&most, &size)).or(config.heap);
    let mut initial = section.take("initial_heap_size");
    if initial.scalar().is_some_and(|size| heap(&initial, &size) != config.heap) {
        initial.note(Dropped, FULL_HEAP);
    }
    read_list(config, scope, section.take(LIST), versions);
    for (word, mut field) in section.entries() {
        let options = translate(&word, &mut field);
        config.options.insert(word, options.into_iter().filter(|option| is_usable(option, &field, versions)).collect());
    }
}

fn translate(word: &str, field: &mut Field<'_>) -> Vec<String> {
    // The builders take `true` with and without quotes.
    let text =
        |field: &mut Field<'_>| if field.peek().is_boolean() { Some(field.any().to_string()) } else { field.scalar() };
    match flags::flag(word) {
        Some(Flag::Prefix(prefix)) => return text(field).map(|value| format!("{prefix}{value}")).into_iter().collect(),
        Some(Flag::Switch(on, off)) => match text(field).as_deref() {
            Some("true") => return vec![on],
            Some("false") => return vec![off],
            _ => field.refuse("this must be true or false"),
        },
        None if word == "garbage_collector" => match text(field).as_deref().and_then(flags::collector) {
            Some(options) => return options.iter().map(ToString::to_string).collect(),
            None => field.note(Check, "left out: the converter does not know this collector, so G1 is used"),
        },
        None if word.starts_with("jmx-") => field.leave(Check, "left out: JMX listens only inside the pod"),
        None => field.leave(Check, "left out: if the new Java has such an option, add it to spec.config.jvm.options"),
    }
    Vec::new()
}

pub(super) fn read_list(config: &mut Config, scope: &str, mut list: Field<'_>, versions: &Versions) {
    if !list.is_set() {
        return;
    }
    let mut options = Vec::new();
    for mut item in list.items() {
        for option in arguments(&item.text().unwrap_or_default()) {
            if let Some(size) = option.strip_prefix("-Xmx") {
                config.heap = heap(&item, size);
            } else if option.starts_with("-Xms") {
                item.note(Dropped, FULL_HEAP);
            } else if is_usable(&option, &item, versions) {
                if option.contains("_replication") && option.contains(".system_") {
                    item.note(
                        Check,
                        "kept, but Ringwright sets the system keyspaces' replication: up to 3 in each datacenter",
                    );
                } else if option.starts_with("-javaagent:") || option.starts_with("-agentpath:") {
                    item.note(Check, "kept: Cassandra starts only if the new image or a volume has this agent");
                } else if option.contains(['$', '"', '\'']) {
                    item.note(Check, "kept, but no shell expands or unquotes it now");
                }
                options.push(option);
            }
        }
    }
    config.options.insert(format!("{scope}{LIST}"), options);
}

/// A shell split each of the old lines. Ours are one argument each, so `--add-opens X` needs an equals sign.
fn arguments(line: &str) -> Vec<String> {
    let mut arguments: Vec<String> = Vec::new();
    for word in line.split_whitespace() {
        match arguments.last_mut().filter(|_| !word.starts_with('-')) {
            Some(last) if last.starts_with("--") && !last.contains('=') => last.extend(["=", word]),
            Some(last) => last.extend([" ", word]),
            None => arguments.push(word.to_owned()),
        }
    }
    arguments
}

fn is_usable(option: &str, source: &Field<'_>, versions: &Versions) -> bool {
    let objection = if flags::is_gone(option, versions.java()) {
        Some(format!("Java {} has no option {}", versions.java(), quoted(option)))
    } else {
        probe::config_objection(&versions.new, json!({"jvm": {"options": [option]}}))
    };
    let objection = objection.as_deref().map(|why| why.strip_suffix("; remove it").unwrap_or(why));
    objection.inspect(|why| source.note(Check, &format!("left out: {why}"))).is_none()
}

/// A size as `-Xmx` takes it, where `m` and `M` both mean mebibytes.
fn heap(source: &Field<'_>, size: &str) -> Option<u64> {
    let digits = size.trim_end_matches(|c: char| !c.is_ascii_digit());
    let shift = ["", "k", "m", "g", "t"].iter().position(|unit| size[digits.len()..].eq_ignore_ascii_case(unit));
    let bytes = shift.and_then(|shift| digits.parse::<u64>().ok()?.checked_mul(1 << (10 * shift)));
    if bytes.is_none() {
        source.refuse(&format!("{} is not a heap size for Java; write one such as 512m or 4G", quoted(size)));
    }
    bytes
}

/// The user's own lists come last, so that they win as they did.
pub(super) fn in_order(options: BTreeMap<String, Vec<String>>) -> Vec<String> {
    let (lists, words): (Vec<_>, Vec<_>) = options.into_iter().partition(|(source, _)| source.ends_with(LIST));
    words.into_iter().chain(lists).flat_map(|(_, options)| options).collect()
}
