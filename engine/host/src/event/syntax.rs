//! Parses the text of `-e`, and the term lists in sysfs. Nothing here reads a file.

use super::Problem;

/// Far longer than any real event, and short enough that parsing and matching stay fast.
const MAX_EVENT_LENGTH: usize = 1024;
const MODIFIERS: &str = "ukhpPGHID";

/// One event as it was typed: `HEAD`, `HEAD:MODIFIERS` or `HEAD/TERMS/MODIFIERS`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EventSpec<'a> {
    /// A PMU, an event's name, or `SYSTEM:TRACEPOINT`.
    pub head: &'a str,
    /// `None` if the event has no `/.../` part.
    pub terms: Option<Vec<Term<'a>>>,
    pub modifiers: &'a str,
}

/// `NAME` or `NAME=VALUE`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Term<'a> {
    pub name: &'a str,
    pub value: Option<&'a str>,
}

/// Splits an event list at the commas that are outside slashes.
pub fn split_list(list: &str) -> impl Iterator<Item = &str> {
    let mut in_terms = false;
    let is_separator = move |letter| {
        in_terms ^= letter == '/';
        letter == ',' && !in_terms
    };
    list.split(is_separator).map(str::trim)
}

pub fn parse_event(text: &str) -> Result<EventSpec<'_>, Problem> {
    if text.len() > MAX_EVENT_LENGTH {
        return Err(Problem::TooLong(MAX_EVENT_LENGTH));
    }
    if text.contains(['{', '}']) {
        return Err(Problem::Syntax("groups are not supported; list the events without braces"));
    }
    let (head, terms, modifiers) = match text.split_once('/') {
        Some((head, rest)) => {
            let (terms, modifiers) =
                rest.split_once('/').ok_or(Problem::Syntax("the closing / is missing, as in cpu/event=0x3c/"))?;
            (head, Some(parse_terms(terms)?), modifiers.strip_prefix(':').unwrap_or(modifiers))
        }
        None => match text.rsplit_once(':') {
            // A tracepoint's own name holds one colon.
            Some((head, tail)) if head.contains(':') || check_modifiers(tail.trim()).is_ok() => (head, None, tail),
            _ => (text, None, ""),
        },
    };
    let (head, modifiers) = (head.trim(), modifiers.trim());
    if head.is_empty() {
        return Err(Problem::Syntax("a name is missing, as in cycles,instructions"));
    }
    check_modifiers(modifiers)?;
    Ok(EventSpec { head, terms, modifiers })
}

pub(super) fn check_modifiers(modifiers: &str) -> Result<(), Problem> {
    match modifiers.chars().find(|&letter| !MODIFIERS.contains(letter)) {
        Some(letter) => Err(Problem::unknown("modifier", &letter.to_string(), MODIFIERS.chars().map(String::from))),
        None if modifiers.matches('p').count() > 3 => Err(Problem::Syntax("ppp is the highest precision")),
        None => Ok(()),
    }
}

pub fn parse_terms(text: &str) -> Result<Vec<Term<'_>>, Problem> {
    if text.trim().is_empty() {
        return Ok(Vec::new());
    }
    let terms = text.split(',').map(|term| {
        let (name, value) = term.split_once('=').map_or((term, None), |(name, value)| (name, Some(value.trim())));
        if name.trim().is_empty() || value == Some("") {
            return Err(Problem::Syntax("a term needs a name, and a value after any =, as in event=0x3c,inv"));
        }
        Ok(Term { name: name.trim(), value })
    });
    terms.collect()
}

impl Term<'_> {
    /// The value, which is decimal or `0x` hex.
    pub fn number(&self) -> Result<u64, Problem> {
        let text = self.value.ok_or_else(|| Problem::NoValue(self.name.into()))?;
        let (digits, radix) = text.strip_prefix("0x").or(text.strip_prefix("0X")).map_or((text, 10), |hex| (hex, 16));
        u64::from_str_radix(digits, radix).map_err(|_| Problem::NotANumber(self.name.into(), text.into()))
    }
}
