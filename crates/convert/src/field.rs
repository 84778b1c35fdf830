//! A value of the old manifest that reports itself unless something takes it.
//!
//! Reading a field removes it, and whatever is left when it goes out of scope becomes a note. So a reader that forgets
//! a field, or meets one from a later release of the other operator, cannot lose it silently.

use std::mem;

use serde_json::{Map, Value};

use crate::note::{Log, NoteKind, excerpt};

pub(crate) struct Field<'a> {
    /// Null if the field is absent, or has been read.
    value: Value,
    pub path: String,
    pub log: &'a Log,
}

impl<'a> Field<'a> {
    pub fn root(value: Value, log: &'a Log) -> Self {
        Self { value, path: String::new(), log }
    }

    fn child(&self, key: &str, value: Value) -> Self {
        let dot = if self.path.is_empty() { "" } else { "." };
        Self { value, path: format!("{}{dot}{}", self.path, excerpt(key)), log: self.log }
    }

    pub fn peek(&self) -> &Value {
        &self.value
    }

    pub fn is_set(&self) -> bool {
        !self.value.is_null()
    }

    pub fn note(&self, kind: NoteKind, message: &str) {
        self.log.note(kind, &self.path, message);
    }

    pub fn refuse(&self, message: &str) {
        self.log.refuse(&self.path, message);
    }

    /// Refuses the manifest if this field is absent.
    pub fn required(mut self, message: &str) -> Self {
        if self.value.is_null() || self.value == "" {
            self.refuse(message);
            self.value = Value::Null;
        }
        self
    }

    /// Leaves this field out, and says why if it is there.
    pub fn leave(&mut self, kind: NoteKind, why: &str) {
        if !self.any().is_null() {
            self.note(kind, why);
        }
    }

    /// Leaves out each of these fields for the one reason.
    pub fn leave_all(&mut self, keys: &[&str], kind: NoteKind, why: &str) {
        keys.iter().for_each(|key| self.take(key).leave(kind, why));
    }

    /// Splits off a field of this map.
    pub fn take(&mut self, key: &str) -> Self {
        if !self.value.is_object() {
            self.map();
        }
        let value = self.value.as_object_mut().and_then(|fields| fields.remove(key));
        self.child(key, value.unwrap_or_default())
    }

    pub fn any(&mut self) -> Value {
        mem::take(&mut self.value)
    }

    fn mistyped<T: Default>(&self, found: &Value, expected: &str) -> T {
        let found = match found {
            Value::Null => return T::default(),
            Value::Bool(_) => "true or false",
            Value::Number(_) => "a number",
            Value::String(_) => "text",
            Value::Array(_) => "a list",
            Value::Object(_) => "a map",
        };
        self.refuse(&format!("this is {found}, but must be {expected}"));
        T::default()
    }

    /// Empty text counts as absent, as it does for the operators.
    pub fn text(&mut self) -> Option<String> {
        match self.any() {
            Value::String(text) => Some(text).filter(|text| !text.is_empty()),
            other @ (Value::Number(_) | Value::Bool(_)) => self.mistyped(&other, "text; put it in quotes"),
            other => self.mistyped(&other, "text"),
        }
    }

    /// Text or a number, such as a quantity.
    pub fn scalar(&mut self) -> Option<String> {
        if self.value.is_number() { Some(self.any().to_string()) } else { self.text() }
    }

    pub fn flag(&mut self) -> Option<bool> {
        match self.any() {
            Value::Bool(flag) => Some(flag),
            other => self.mistyped(&other, "true or false, without quotes"),
        }
    }

    pub fn count(&mut self) -> Option<u32> {
        let value = self.any();
        let count = value.as_u64().and_then(|count| u32::try_from(count).ok());
        count.or_else(|| self.mistyped(&value, "a whole number from 0 to 4294967295, without quotes"))
    }

    pub fn list(&mut self) -> Vec<Value> {
        match self.any() {
            Value::Array(items) => items,
            other => self.mistyped(&other, "a list; start each item with `- `"),
        }
    }

    pub fn map(&mut self) -> Map<String, Value> {
        match self.any() {
            Value::Object(fields) => fields,
            other => self.mistyped(&other, "a map of fields; check its indentation"),
        }
    }

    pub fn items(&mut self) -> Vec<Self> {
        let items = self.list().into_iter().enumerate();
        items.map(|(index, value)| Self { value, path: format!("{}[{index}]", self.path), log: self.log }).collect()
    }

    pub fn entries(&mut self) -> Vec<(String, Self)> {
        let fields = self.map().into_iter();
        fields.map(|(key, value)| (key.clone(), self.child(&key, value))).collect()
    }

    pub fn texts(&mut self) -> Vec<String> {
        self.items().iter_mut().filter_map(Self::text).collect()
    }

    /// A map of text, such as labels.
    pub fn labels(&mut self) -> Map<String, Value> {
        self.entries().into_iter().map(|(key, mut value)| (key, value.text().unwrap_or_default().into())).collect()
    }
}

impl Drop for Field<'_> {
    fn drop(&mut self) {
        let why = "left out: the converter does not know this field";
        if self.value.is_object() {
            self.entries().iter_mut().for_each(|(_, field)| field.leave(NoteKind::Check, why));
        }
        self.leave(NoteKind::Check, why);
    }
}
