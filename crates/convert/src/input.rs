//! Finds the resources in a file: YAML or JSON, in several documents or in Lists.

use std::io::Read;

use ringwright_api::{MAX_FILE_BYTES, decode};
use serde_json::Value;

use crate::{
    Error,
    note::{excerpt, printable},
};

pub(crate) struct Document {
    file: String,
    pub value: Value,
}

impl Document {
    /// How messages name it. The kind is left out, because every line would be longer for it.
    pub fn label(&self) -> String {
        match self.value["metadata"]["name"].as_str() {
            Some(name) => format!("{}: {}", self.file, excerpt(name)),
            None => self.file.clone(),
        }
    }
}

pub(crate) fn read(file: &str, reader: impl Read) -> Result<Vec<Document>, Error> {
    let file = printable(file);
    let refused = |cause: &str| Error::refused(format!("{file}: {cause}"));
    let mut bytes = Vec::new();
    let length = reader.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes);
    if length.map_err(|source| Error::Unreadable { file: file.clone(), source })? as u64 > MAX_FILE_BYTES {
        return Err(refused(&format!("this is larger than the limit of {} MiB; split it", MAX_FILE_BYTES >> 20)));
    }
    let text = decode(&bytes).ok_or_else(|| refused("this is not UTF-8 text; save it as UTF-8"))?;
    // Text that was copied from a web page often has these. They cannot be seen, and can hide a field with no error.
    let is_odd = |line: &str| {
        let line = line.trim_start_matches([' ', '-']);
        !line.starts_with('#')
            && (line.starts_with('\u{a0}') || line.split_once(':').is_some_and(|(_, rest)| rest.starts_with('\u{a0}')))
    };
    if let Some(index) = text.lines().position(is_odd) {
        return Err(refused(&format!("line {} has a no-break space, which YAML does not take for a space", index + 1)));
    }
    let mut documents = Vec::new();
    for value in parse(&text).map_err(|error| refused(&explain(&error)))? {
        unpack(&file, without_nulls(value), &mut documents);
    }
    Ok(documents)
}

/// The limits are those of `ringwright validate`.
fn parse(text: &str) -> Result<Vec<Value>, serde_saphyr::Error> {
    let options = serde_saphyr::options! {
        // A snippet could show a password.
        with_snippet: false,
        budget: serde_saphyr::budget! {
            max_depth: 48,
            max_nodes: 400_000,
            max_total_scalar_bytes: 16 << 20,
            max_documents: 20_000,
            // The other limits bound the expansion; this one would refuse one anchor used by many racks.
            enforce_alias_anchor_ratio: false,
        },
        // As kubectl does: `defaultMode: 0440` is octal.
        legacy_octal_numbers: true,
    };
    serde_saphyr::from_multiple_with_options(text, options)
}

fn explain(error: &serde_saphyr::Error) -> String {
    let cause: String = error.render_with_formatter(&serde_saphyr::UserMessageFormatter).chars().take(300).collect();
    format!("cannot read this as YAML or JSON: {}", printable(&cause))
}

/// The API server drops null fields too.
fn without_nulls(value: Value) -> Value {
    match value {
        Value::Array(items) => items.into_iter().map(without_nulls).collect(),
        Value::Object(fields) => {
            let present = fields.into_iter().filter(|(_, value)| !value.is_null());
            present.map(|(key, value)| (key, without_nulls(value))).collect()
        }
        scalar => scalar,
    }
}

fn unpack(file: &str, mut value: Value, documents: &mut Vec<Document>) {
    if value["kind"].as_str().is_some_and(|kind| kind.ends_with("List")) && value["items"].is_array() {
        value = value["items"].take();
    }
    match value {
        Value::Null => {}
        Value::Array(items) => items.into_iter().for_each(|item| unpack(file, item, documents)),
        value => documents.push(Document { file: file.to_owned(), value }),
    }
}
