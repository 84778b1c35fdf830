//! What a conversion has to say: notes, and the refusals that end it.

use std::{
    cell::RefCell,
    collections::{BTreeSet, HashSet},
    fmt,
};

use crate::Error;

const MAX_REFUSALS: usize = 50;

/// What a note asks of its reader, from the gravest to the lightest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum NoteKind {
    /// An object of the new cluster would have the name of one of the old.
    Clash,
    /// The new cluster will behave differently, and someone has to decide whether that is fine.
    Check,
    /// A value that the old operator supplied is now written out.
    Default,
    /// Something was left out that had no effect, or that Ringwright has no need of.
    Dropped,
}

impl fmt::Display for NoteKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Clash => "clash",
            Self::Check => "check",
            Self::Default => "default",
            Self::Dropped => "dropped",
        })
    }
}

/// A remark on one field. It prints as one line, and quotes no password.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Note {
    kind: NoteKind,
    field: String,
    line: String,
}

impl Note {
    /// What it asks of its reader.
    pub fn kind(&self) -> NoteKind {
        self.kind
    }

    /// The field, such as `spec.racks[0].zone`. It is empty if the note is about a whole resource.
    pub fn field(&self) -> &str {
        &self.field
    }
}

impl fmt::Display for Note {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.kind, self.line)
    }
}

/// `text` with nothing that could start a line or steer a terminal.
pub(crate) fn printable(text: &str) -> String {
    let shown = |c: char| if "\"'\\".contains(c) { c.to_string() } else { c.escape_debug().to_string() };
    text.chars().map(shown).collect()
}

pub(crate) fn excerpt(text: &str) -> String {
    let mut short: String = text.chars().take(120).collect();
    short.extend(text.chars().nth(120).map(|_| '…'));
    printable(&short)
}

/// The user's text, for a message.
pub(crate) fn quoted(text: &str) -> String {
    format!("`{}`", excerpt(text))
}

/// The notes and refusals about one subject. It is shared by all fields of that subject.
#[derive(Default)]
pub(crate) struct Log {
    subject: String,
    notes: RefCell<Vec<Note>>,
    refusals: RefCell<Vec<String>>,
}

impl Log {
    pub fn about(subject: String) -> Self {
        Self { subject, ..Self::default() }
    }

    fn line(&self, field: &str, message: &str) -> String {
        let parts: Vec<_> = [&*self.subject, field, message].into_iter().filter(|part| !part.is_empty()).collect();
        printable(&parts.join(": "))
    }

    pub fn note(&self, kind: NoteKind, field: &str, message: &str) {
        self.notes.borrow_mut().push(Note { kind, field: printable(field), line: self.line(field, message) });
    }

    pub fn refuse(&self, field: &str, message: &str) {
        self.refusals.borrow_mut().push(self.line(field, message));
    }

    pub fn has_refusals(&self) -> bool {
        !self.refusals.borrow().is_empty()
    }

    pub fn absorb(&mut self, other: Self) {
        self.notes.get_mut().extend(other.notes.into_inner());
        self.refusals.get_mut().extend(other.refusals.into_inner());
    }

    /// What holds for every rack is said once.
    pub fn finish(self) -> Result<Vec<Note>, Error> {
        let mut messages = self.refusals.into_inner();
        if !messages.is_empty() {
            let mut seen = BTreeSet::new();
            messages.retain(|message| seen.len() < MAX_REFUSALS && seen.insert(message.clone()));
            return Err(Error::Refused { messages });
        }
        let (mut notes, mut seen) = (self.notes.into_inner(), HashSet::new());
        notes.retain(|note| seen.insert(note.clone()));
        notes.sort_by_key(Note::kind);
        Ok(notes)
    }
}
