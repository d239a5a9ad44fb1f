//! The tokens of a C expression.

use super::integer::{Integer, Type};
use super::{skip, take_while};

#[derive(Clone, Debug, PartialEq)]
pub enum Token<'a> {
    Word(&'a str),
    Number(Integer),
    /// Adjacent literals, joined and unescaped.
    Text(String),
    Sign(&'a str),
}

pub fn split(source: &str, long_bits: u32) -> Option<Vec<Token<'_>>> {
    const PAIRS: [&str; 9] = ["->", "<<", ">>", "<=", ">=", "==", "!=", "&&", "||"];
    let is_word = |next: char| next.is_ascii_alphanumeric() || next == '_';
    let mut tokens = Vec::new();
    let rest = &mut source.trim_start();
    while let Some(first) = rest.chars().next() {
        tokens.push(match first {
            '"' => {
                let mut text = String::new();
                while skip(rest, "\"") {
                    text += &quoted(rest, "\"")?;
                    *rest = rest.trim_start();
                }
                Token::Text(text)
            }
            '\'' => {
                skip(rest, "'");
                Token::Number(Type::INT.of(u32::from(quoted(rest, "'")?.parse::<char>().ok()?).into()))
            }
            '0'..='9' => Token::Number(number(take_while(rest, is_word), long_bits)?),
            _ if is_word(first) => Token::Word(take_while(rest, is_word)),
            _ => {
                let (sign, after) =
                    rest.split_at_checked(1 + usize::from(PAIRS.iter().any(|p| rest.starts_with(p))))?;
                *rest = after;
                Token::Sign(sign)
            }
        });
        *rest = rest.trim_start();
    }
    Some(tokens)
}

fn quoted(rest: &mut &str, quote: &str) -> Option<String> {
    let mut text = String::new();
    while !skip(rest, quote) {
        let mut chars = rest.chars();
        text.push(match chars.next()? {
            '\\' => match chars.next()? {
                'n' => '\n',
                't' => '\t',
                'r' => '\r',
                '0' => '\0',
                other => other,
            },
            plain => plain,
        });
        *rest = chars.as_str();
    }
    Some(text)
}

/// A literal has the first type that holds it, among those that its suffix and radix allow.
fn number(literal: &str, long_bits: u32) -> Option<Integer> {
    let literal = literal.to_ascii_lowercase();
    let (digits, suffix) = literal.split_at(literal.trim_end_matches(['u', 'l']).len());
    let (digits, radix) = match digits.strip_prefix("0x") {
        Some(digits) => (digits, 16),
        None => (digits, if digits.starts_with('0') { 8 } else { 10 }),
    };
    let value = u64::from_str_radix(digits, radix).ok()?.into();
    let least_bits = *[32, long_bits, 64].get(suffix.matches('l').count())?;
    let types = [(32, true), (32, false), (64, true), (64, false)].map(|(bits, is_signed)| Type { bits, is_signed });
    let is_allowed = |c_type: &Type| match suffix.contains('u') {
        true => !c_type.is_signed,
        false => c_type.is_signed || radix != 10 || c_type.bits == 64,
    };
    let allowed = types.into_iter().filter(|c_type| c_type.bits >= least_bits && is_allowed(c_type));
    allowed.map(|c_type| c_type.of(value)).find(|integer| integer.value == value)
}
