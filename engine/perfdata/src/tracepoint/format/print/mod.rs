//! Words a payload by its event's print format: a C format string and its arguments.
//!
//! Arithmetic follows C. Where perf and the kernel spell a value differently, this follows perf.

mod conversion;
mod expression;
mod integer;
mod pointee;
#[cfg(test)]
mod tests;
mod token;

use rustc_hash::FxHashSet;

use super::Format;
use conversion::Conversion;
use expression::{Argument, Expression, Payload};

/// The longest print formats of a kernel are near 5 KiB.
const MAX_FORMAT_SIZE: usize = 64 << 10;
/// Each argument may cost a pass over the payload.
const MAX_ARGUMENTS: usize = 256;
const MAX_OUTPUT_SIZE: usize = 64 << 10;

/// A parsed print format.
#[derive(Clone, Debug)]
pub(super) struct Template {
    pieces: Vec<Piece>,
}

#[derive(Clone, Debug)]
enum Piece {
    Literal(String),
    Conversion(Box<Conversion>),
}

impl Template {
    pub fn parse(format: &Format) -> Option<Template> {
        if format.print_format.len() > MAX_FORMAT_SIZE {
            return None;
        }
        let (text, arguments) = expression::parse(format)?;
        if arguments.len() > MAX_ARGUMENTS || hides_a_field(&arguments) {
            return None;
        }
        let mut arguments = arguments.into_iter().map(|argument| argument.expression);
        let mut pieces = Vec::new();
        let mut rest = text.trim_end_matches('\n');
        while let Some((literal, after)) = rest.split_once('%') {
            pieces.push(Piece::Literal(literal.into()));
            rest = after;
            pieces.push(match skip(&mut rest, "%") {
                true => Piece::Literal("%".into()),
                false => {
                    Piece::Conversion(Conversion::parse(&mut rest, &mut arguments, format.kernel.long_bits)?.into())
                }
            });
        }
        pieces.push(Piece::Literal(rest.into()));
        Some(Template { pieces })
    }

    /// `None` if an argument has no value, as when its field lies outside the payload.
    pub fn print(&self, format: &Format, bytes: &[u8]) -> Option<String> {
        let payload = Payload { format, bytes };
        let mut out = String::new();
        for piece in &self.pieces {
            match piece {
                Piece::Literal(text) => out.push_str(text),
                Piece::Conversion(conversion) => conversion.print(&payload, &mut out)?,
            }
            if cut(&mut out) {
                break;
            }
        }
        Some(out)
    }
}

/// An argument that needs a kernel variable prints as `?`, which will do only if others show its fields.
fn hides_a_field(arguments: &[Argument]) -> bool {
    let (unknown, known): (Vec<_>, Vec<_>) =
        arguments.iter().partition(|argument| matches!(argument.expression, Expression::Unknown));
    let shown: FxHashSet<_> = known.iter().flat_map(|argument| &argument.fields).collect();
    unknown.iter().flat_map(|argument| &argument.fields).any(|field| !shown.contains(field))
}

pub(super) fn pairs(format: &Format, payload: &[u8]) -> String {
    let mut out = String::new();
    for field in format.fields.iter().filter(|field| !field.is_common()) {
        let value = match field.value(payload) {
            Some(super::Value::Integer(address)) if field.is_pointer => format!("{:#x}", address as u64),
            Some(value) => value.to_string(),
            None => "?".into(),
        };
        out.extend([if out.is_empty() { "" } else { " " }, &field.name, "=", &value]);
        if cut(&mut out) {
            break;
        }
    }
    out
}

/// Cuts text that has passed the limit, and says whether it had.
fn cut(out: &mut String) -> bool {
    let is_too_long = out.len() > MAX_OUTPUT_SIZE;
    if is_too_long {
        out.truncate(out.floor_char_boundary(MAX_OUTPUT_SIZE));
        out.push_str("...");
    }
    is_too_long
}

fn skip(rest: &mut &str, prefix: &str) -> bool {
    rest.strip_prefix(prefix).map(|after| *rest = after).is_some()
}

fn take_while<'a>(rest: &mut &'a str, belongs: impl Fn(char) -> bool) -> &'a str {
    let (taken, after) = rest.split_at(rest.find(|next| !belongs(next)).unwrap_or(rest.len()));
    *rest = after;
    taken
}
