//! Text that is safe on a terminal and in XML.

use std::borrow::Cow;
use std::fmt::Write;

/// Spells out whatever could steer a terminal, reorder a line or break XML. Use it on every name from a profile.
pub fn printable(text: &str) -> Cow<'_, str> {
    escape(text, is_unprintable)
}

/// As [`printable`], but keeps line ends and tabs.
pub fn printable_lines(text: &str) -> Cow<'_, str> {
    escape(text, |c| is_unprintable(c) && c != '\n' && c != '\t')
}

fn is_unprintable(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}')
}

/// Whether each byte is a character that prints as itself, one column wide.
pub fn is_plain_ascii(text: &str) -> bool {
    // With no early exit, this is compiled to test many bytes at once.
    text.bytes().fold(true, |so_far, byte| so_far & matches!(byte, b' '..=b'~'))
}

fn escape(text: &str, needs_escape: impl Fn(char) -> bool) -> Cow<'_, str> {
    if is_plain_ascii(text) || !text.contains(&needs_escape) {
        return text.into();
    }
    let mut escaped = String::with_capacity(text.len() + 8);
    for c in text.chars() {
        match c {
            _ if !needs_escape(c) => escaped.push(c),
            '\n' | '\r' | '\t' => escaped.extend(c.escape_default()),
            // JSON reads this spelling back.
            _ => write!(escaped, "\\u{:04x}", c as u32).expect("a String takes any text"),
        }
    }
    escaped.into()
}
