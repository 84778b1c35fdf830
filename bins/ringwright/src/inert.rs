//! Keeps text that others wrote from commanding the terminal.

use std::fmt::Write;

/// Control characters, and those that reorder or break a line.
fn is_active(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Writes such characters as JSON's escapes, so that compact JSON stays JSON with the same meaning.
pub fn line(text: &str) -> String {
    text.chars().fold(String::new(), |mut safe, c| {
        if is_active(c) {
            // Writing to a string cannot fail.
            let _ = write!(safe, "\\u{:04x}", u32::from(c));
        } else {
            safe.push(c);
        }
        safe
    })
}

/// The same, but line breaks stay.
pub fn lines(text: &str) -> String {
    text.lines().map(line).collect::<Vec<_>>().join("\n")
}
