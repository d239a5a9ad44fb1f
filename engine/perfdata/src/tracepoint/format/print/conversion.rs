//! One printf conversion, such as `%-8s` or `%#010llx`.

use std::borrow::Cow;

use super::expression::{Expression, Payload};
use super::integer::Type;
use super::{MAX_OUTPUT_SIZE, pointee, skip, take_while};

#[derive(Clone, Debug)]
pub struct Conversion {
    flags: String,
    width: Option<Expression>,
    precision: Option<Expression>,
    /// What the length modifier makes of an integer.
    bits: u32,
    letter: char,
    /// What follows `%p`.
    suffix: String,
    argument: Expression,
}

impl Conversion {
    /// Consumes what follows a `%`, and the arguments that it needs.
    pub fn parse(
        rest: &mut &str,
        arguments: &mut impl Iterator<Item = Expression>,
        long_bits: u32,
    ) -> Option<Conversion> {
        let flags = take_while(rest, |next| "-+ #0".contains(next)).into();
        let mut amount = |rest: &mut &str| match skip(rest, "*") {
            true => arguments.next(),
            false => {
                let digits = take_while(rest, |next| next.is_ascii_digit());
                Some(Expression::Number(Type::INT.of(if digits.is_empty() { 0 } else { digits.parse().ok()? })))
            }
        };
        let has_width = rest.starts_with(|next: char| next == '*' || next.is_ascii_digit());
        let width = if has_width { Some(amount(rest)?) } else { None };
        let precision = if skip(rest, ".") { Some(amount(rest)?) } else { None };
        let bits = match take_while(rest, |next| "hlLzZtj".contains(next)) {
            "hh" => 8,
            "h" => 16,
            "" => 32,
            "l" | "z" | "Z" | "t" => long_bits,
            _ => 64,
        };
        let letter = "diuxXocsp".chars().find(|&letter| rest.starts_with(letter))?;
        *rest = &rest[1..];
        let suffix = take_while(rest, |next| letter == 'p' && next.is_ascii_alphanumeric()).into();
        Some(Conversion { flags, width, precision, bits, letter, suffix, argument: arguments.next()? })
    }

    pub fn print(&self, payload: &Payload, out: &mut String) -> Option<()> {
        let amount = |expression: &Option<Expression>| match expression {
            Some(expression) => Some(Some(Type::INT.of(payload.number(expression)?.value).value)),
            None => Some(None),
        };
        let limited = |amount: i128| amount.unsigned_abs().min(MAX_OUTPUT_SIZE as u128) as usize;
        let stated_width = amount(&self.width)?;
        let is_left_aligned = self.flags.contains('-') || stated_width.is_some_and(i128::is_negative);
        let mut width = stated_width.map_or(0, limited);
        let precision = amount(&self.precision)?.filter(|&precision| precision >= 0).map(limited);
        let text: Cow<str> = match self.letter {
            _ if matches!(self.argument, Expression::Unknown) => "?".into(),
            's' => payload.text(&self.argument)?,
            'c' => match payload.word(&self.argument)? as u8 {
                0 => "".into(),
                byte => char::from(byte).to_string().into(),
            },
            'p' => {
                // These two take the width as the size of what they print.
                let size = self.suffix.starts_with(['b', 'h']).then(|| std::mem::take(&mut width));
                self.pointer(payload, stated_width.and(size))?.into()
            }
            _ => {
                let is_zero_filled = self.flags.contains('0') && !is_left_aligned && precision.is_none();
                let value = payload.number(&self.argument)?.value;
                self.integer(value, precision, if is_zero_filled { width } else { 0 }).into()
            }
        };
        let end = precision.filter(|_| self.letter == 's').map_or(text.len(), |end| text.floor_char_boundary(end));
        let padding = " ".repeat(width.saturating_sub(end));
        out.extend(if is_left_aligned { [&text[..end], &padding] } else { [&padding, &text[..end]] });
        Some(())
    }

    fn integer(&self, value: i128, precision: Option<usize>, filled_width: usize) -> String {
        let is_signed = matches!(self.letter, 'd' | 'i');
        let value = Type { bits: self.bits, is_signed }.of(value).value;
        let digits = match self.letter {
            _ if value == 0 && precision == Some(0) => String::new(),
            'x' => format!("{value:x}"),
            'X' => format!("{value:X}"),
            'o' => format!("{value:o}"),
            _ => value.unsigned_abs().to_string(),
        };
        let precision = precision.unwrap_or(0);
        let shows_radix = self.flags.contains('#') && value != 0;
        let prefix = match self.letter {
            'x' if shows_radix => "0x",
            'X' if shows_radix => "0X",
            'o' if shows_radix && precision <= digits.len() => "0",
            _ if value < 0 => "-",
            _ if is_signed && self.flags.contains('+') => "+",
            _ if is_signed && self.flags.contains(' ') => " ",
            _ => "",
        };
        let zeros = precision.max(filled_width.saturating_sub(prefix.len())).saturating_sub(digits.len());
        [prefix, &"0".repeat(zeros), &digits].concat()
    }

    fn pointer(&self, payload: &Payload, size: Option<usize>) -> Option<String> {
        let long_bits = payload.format.kernel.long_bits;
        if let "" | "K" | "x" | "S" | "s" | "F" | "f" | "B" | "SR" = &*self.suffix {
            let address = Type { bits: long_bits, is_signed: false }.of(payload.number(&self.argument)?.value).value;
            return Some(if address == 0 && self.suffix.is_empty() { "(nil)".into() } else { format!("{address:#x}") });
        }
        let (field, bytes) = payload.pointee(&self.argument)?;
        match &*self.suffix {
            "b" | "bl" => Some(pointee::bitmask(bytes, size?, self.suffix == "bl", field.endian, long_bits)),
            "a" | "ap" | "ad" if field.is_integer() => {
                Some(format!("0x{:01$x}", field.integer(bytes) as u64, 2 * bytes.len()))
            }
            suffix => pointee::print(suffix, bytes, size, field.endian),
        }
    }
}
