//! Reads YAML or JSON within fixed limits, remembering the line of every value.

use std::fmt;

use serde::{
    Deserialize, Deserializer,
    de::{MapAccess, SeqAccess, Visitor},
};
use serde_json::Value;
use serde_saphyr::{Spanned, budget::BudgetBreach};

use crate::problem::{Path, Segment};

const MAX_DEPTH: usize = 48;
const MAX_DOCUMENTS: usize = 20_000;
/// These two count what aliases expand to as well.
const MAX_VALUES: usize = 400_000;
const MAX_TEXT_BYTES: usize = 16 << 20;

/// A value and the line of its key or, in a list, of itself.
pub(crate) struct Node {
    pub line: u64,
    content: Content,
}

enum Content {
    Scalar(Value),
    List(Vec<Node>),
    Map(Vec<(String, Node)>),
}

/// The text of a file, unless it is not text. Windows PowerShell saves redirected output as UTF-16.
pub fn decode(bytes: &[u8]) -> Option<String> {
    let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
    // YAML allows a byte-order mark before every document, and files that were joined with `cat` have them there.
    (!malformed && !text.contains('\0')).then(|| text.replace("\n\u{feff}", "\n"))
}

pub(crate) fn parse(text: &str) -> Result<Vec<Node>, serde_saphyr::Error> {
    let options = serde_saphyr::options! {
        with_snippet: false,
        budget: serde_saphyr::budget! {
            max_depth: MAX_DEPTH,
            max_nodes: MAX_VALUES,
            max_total_scalar_bytes: MAX_TEXT_BYTES,
            max_documents: MAX_DOCUMENTS,
            // The other limits bound the expansion; this one would refuse one anchor used by many racks.
            enforce_alias_anchor_ratio: false,
        },
        // As kubectl does, so that both see the same values.
        legacy_octal_numbers: true,
    };
    serde_saphyr::from_multiple_with_options(text, options)
}

/// Why `parse` has failed, for people.
pub(crate) fn cause(error: &serde_saphyr::Error) -> String {
    match error {
        serde_saphyr::Error::Budget { breach: BudgetBreach::Depth { .. }, .. } => {
            format!("it is nested more than {MAX_DEPTH} levels deep")
        }
        serde_saphyr::Error::Budget { .. } => format!(
            "it is too large; with its aliases expanded it may have {MAX_DOCUMENTS} documents, {MAX_VALUES} values and {} MiB of text",
            MAX_TEXT_BYTES >> 20
        ),
        _ => error.render_with_formatter(&serde_saphyr::UserMessageFormatter),
    }
}

impl Node {
    pub fn get(&self, field: &str) -> Option<&Self> {
        let Content::Map(fields) = &self.content else { return None };
        fields.iter().find(|(name, _)| name == field).map(|(_, node)| node)
    }

    pub fn text(&self, field: &str) -> Option<&str> {
        let Content::Scalar(value) = &self.get(field)?.content else { return None };
        value.as_str()
    }

    pub fn items(&self) -> &[Self] {
        if let Content::List(items) = &self.content { items } else { &[] }
    }

    pub fn fields(&self) -> impl Iterator<Item = &str> {
        let fields = if let Content::Map(fields) = &self.content { &fields[..] } else { &[] };
        fields.iter().map(|(name, _)| name.as_str())
    }

    /// The line of the value at `path`, or of the nearest value that holds its place.
    pub fn line_of(&self, path: &Path) -> u64 {
        let steps = path.0.iter().scan(self, |node, segment| {
            *node = match segment {
                Segment::Field(name) => node.get(name)?,
                Segment::Item(index) => node.items().get(*index)?,
            };
            Some(*node)
        });
        steps.last().unwrap_or(self).line
    }

    /// The value without its null fields, which the API server drops too.
    pub fn to_json(&self) -> Value {
        match &self.content {
            Content::Scalar(value) => value.clone(),
            Content::List(items) => items.iter().map(Self::to_json).collect(),
            Content::Map(fields) => {
                let fields = fields.iter().map(|(name, node)| (name.clone(), node.to_json()));
                fields.filter(|(_, value)| !value.is_null()).collect()
            }
        }
    }
}

impl<'de> Deserialize<'de> for Node {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let spanned = Spanned::<Content>::deserialize(from)?;
        Ok(Self { line: spanned.referenced.line(), content: spanned.value })
    }
}

impl<'de> Deserialize<'de> for Content {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_any(Any)
    }
}

struct Any;

macro_rules! scalars {
    ($($visit:ident($type:ty)),*) => {
        $(fn $visit<E>(self, value: $type) -> Result<Content, E> { Ok(Content::Scalar(value.into())) })*
    };
}

impl<'de> Visitor<'de> for Any {
    type Value = Content;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a value that JSON can hold")
    }

    scalars!(visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_f64(f64), visit_str(&str));

    fn visit_unit<E>(self) -> Result<Content, E> {
        Ok(Content::Scalar(Value::Null))
    }

    fn visit_none<E>(self) -> Result<Content, E> {
        Ok(Content::Scalar(Value::Null))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Content, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = list.next_element()? {
            items.push(item);
        }
        items.shrink_to_fit();
        Ok(Content::List(items))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Content, A::Error> {
        let mut fields = Vec::new();
        while let Some((key, content)) = map.next_entry::<Spanned<String>, Content>()? {
            fields.push((key.value, Node { line: key.referenced.line(), content }));
        }
        fields.shrink_to_fit();
        Ok(Content::Map(fields))
    }
}
