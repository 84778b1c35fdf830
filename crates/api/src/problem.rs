//! What is wrong with a manifest, and where.

use std::fmt;

/// A step from a value to one of its parts.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Segment {
    Field(String),
    Item(usize),
}

/// The way from a resource's root to one of its values.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Path(pub Vec<Segment>);

impl Path {
    /// The path through these fields, which are separated by dots.
    pub fn at(&self, fields: &str) -> Self {
        fields.split('.').fold(self.clone(), |path, field| path.field(field))
    }

    pub fn field(&self, name: &str) -> Self {
        Self([&self.0[..], &[Segment::Field(name.to_owned())]].concat())
    }

    pub fn item(&self, index: usize) -> Self {
        Self([&self.0[..], &[Segment::Item(index)]].concat())
    }
}

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().enumerate().try_for_each(|(position, segment)| match segment {
            Segment::Field(name) => write!(f, "{}{}", if position == 0 { "" } else { "." }, excerpt(name)),
            Segment::Item(index) => write!(f, "[{index}]"),
        })
    }
}

/// The user's text, short and with no control characters, for a message.
pub(crate) fn excerpt(text: &str) -> String {
    let shown = |c: char| if c.is_control() { c.escape_default().to_string() } else { c.to_string() };
    let mut short: String = text.chars().take(80).map(shown).collect();
    short.extend(text.chars().nth(80).map(|_| '…'));
    short
}

/// A rule that a resource breaks. It prints as the field, what is wrong and the fix.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    pub(crate) path: Path,
    message: String,
    remedy: Remedy,
}

/// What can be done about a problem without asking anyone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Remedy {
    /// Nothing: someone has to choose another value.
    Edit,
    /// No such field exists, and an API server would prune it.
    Prune,
    /// The rest works without this field.
    Remove,
}

impl Problem {
    /// The field, such as `spec.datacenters[0].size`.
    pub fn field(&self) -> String {
        self.path.to_string()
    }

    /// What is wrong and the fix, without the field.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// What the operator does with a running cluster whose spec has this problem.
    pub fn remedy(&self) -> Remedy {
        self.remedy
    }

    /// The field as a JSON pointer into the resource.
    pub fn pointer(&self) -> String {
        let step = |segment: &Segment| match segment {
            Segment::Field(name) => format!("/{}", name.replace('~', "~0").replace('/', "~1")),
            Segment::Item(index) => format!("/{index}"),
        };
        self.path.0.iter().map(step).collect()
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.path, self.message)
    }
}

/// The first few problems of a resource. Nobody reads thousands, and a status has to stay small.
#[derive(Debug, Default)]
pub(crate) struct Problems(pub Vec<Problem>);

impl Problems {
    pub fn is_full(&self) -> bool {
        self.0.len() >= 20
    }

    pub fn add(&mut self, path: Path, message: impl Into<String>) {
        self.add_with(Remedy::Edit, path, message);
    }

    /// For a field that only has to go.
    pub fn forbid(&mut self, path: Path, message: impl Into<String>) {
        self.add_with(Remedy::Remove, path, message);
    }

    pub fn add_with(&mut self, remedy: Remedy, path: Path, message: impl Into<String>) {
        let problem = Problem { path, message: message.into(), remedy };
        if !self.is_full() && !self.0.contains(&problem) {
            self.0.push(problem);
        }
    }
}
