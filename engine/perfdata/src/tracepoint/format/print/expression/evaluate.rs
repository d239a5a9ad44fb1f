//! The value of an expression for one payload. Every method gives `None` where there is none.

use std::borrow::Cow;

use super::super::integer::{Integer, Type};
use super::super::pointee;
use super::Expression;
use crate::bytes::text;
use crate::tracepoint::{Field, Format};

pub struct Payload<'a> {
    pub format: &'a Format,
    pub bytes: &'a [u8],
}

impl<'a> Payload<'a> {
    pub fn number(&self, expression: &Expression) -> Option<Integer> {
        match expression {
            Expression::Number(number) => Some(*number),
            Expression::Field(field) if self.format.fields[*field].is_integer() => self.item(*field, 0),
            Expression::FieldLength(field) => Some(Type::INT.of(self.field(*field)?.1.len() as i128)),
            Expression::Item { field, index } => self.item(*field, self.size(index)?),
            Expression::Cast(c_type, operand) => Some(c_type.of(self.number(operand)?.value)),
            Expression::Chain(first, steps) => (steps.iter())
                .try_fold(self.number(first)?, |left, (operator, right)| operator.apply(left, || self.number(right))),
            Expression::Choice(parts) => self.number(self.choose(parts)?),
            _ => None,
        }
    }

    pub fn word(&self, expression: &Expression) -> Option<u64> {
        Some(self.number(expression)?.value as u64)
    }

    fn size(&self, expression: &Expression) -> Option<usize> {
        self.number(expression)?.value.try_into().ok()
    }

    /// The field that a pointer argument points to, and its bytes.
    pub fn pointee(&self, expression: &Expression) -> Option<(&'a Field, &'a [u8])> {
        match expression {
            Expression::Field(field) if !self.is_address(*field) => self.field(*field),
            Expression::Choice(parts) => self.pointee(self.choose(parts)?),
            _ => None,
        }
    }

    pub fn text(&self, expression: &'a Expression) -> Option<Cow<'a, str>> {
        Some(match expression {
            Expression::Text(text) => text.into(),
            Expression::Field(field) if !self.format.fields[*field].is_integer() => text(self.field(*field)?.1),
            Expression::Choice(parts) => self.text(self.choose(parts)?)?,
            Expression::Flags { value, separator, names } => {
                flags(self.number(value)?.unsigned(), separator, names).into()
            }
            Expression::Symbolic { value, names } => {
                let number = self.number(value)?;
                let entry = names.iter().find(|entry| entry.0.value as u64 == number.value as u64);
                entry.map_or_else(|| format!("{:#x}", number.unsigned()).into(), |(_, name)| name.into())
            }
            Expression::Hex { field, length, separator } => {
                let bytes = self.field(*field)?.1;
                pointee::hex(&bytes[..self.size(length)?.min(bytes.len())], separator).into()
            }
            Expression::Array { field, count, item_size } => {
                let (field, bytes) = self.field(*field)?;
                let count = count.as_ref().map_or(Some(usize::MAX), |count| self.size(count))?;
                let unsigned = Type { bits: 8 * *item_size as u32, is_signed: false };
                let items = bytes.chunks_exact(*item_size).take(count).map(|item| unsigned.of(field.integer(item)));
                format!("{{{}}}", items.map(|item| format!("{:#x}", item.value)).collect::<Vec<_>>().join(",")).into()
            }
            Expression::Bitmask { field, as_list } => {
                let (field, bytes) = self.field(*field)?;
                pointee::bitmask(bytes, usize::MAX, *as_list, field.endian, self.format.kernel.long_bits).into()
            }
            _ => match self.word(expression)? {
                0 => "(null)".into(),
                address => (self.format.kernel.strings.get(&address))
                    .map_or_else(|| format!("{address:x}").into(), |text| text.into()),
            },
        })
    }

    fn choose<'e>(&self, [condition, yes, no]: &'e [Expression; 3]) -> Option<&'e Expression> {
        let is_true = match condition {
            // An array is a pointer, and never null.
            Expression::Field(field) if !self.format.fields[*field].is_integer() => true,
            _ => self.number(condition)?.value != 0,
        };
        Some(if is_true { yes } else { no })
    }

    fn is_address(&self, field: usize) -> bool {
        self.format.fields[field].is_pointer && self.format.fields[field].is_integer()
    }

    fn field(&self, index: usize) -> Option<(&'a Field, &'a [u8])> {
        let field = &self.format.fields[index];
        Some((field, field.bytes(self.bytes)?))
    }

    fn item(&self, field: usize, index: usize) -> Option<Integer> {
        let (field, bytes) = self.field(field)?;
        let item = bytes.chunks_exact(field.item_size()).nth(index)?;
        Some(Type { bits: 8 * item.len() as u32, is_signed: field.is_signed }.of(field.integer(item)))
    }
}

/// The names of the masks that are wholly set, and then the remaining bits in hex.
fn flags(mut value: u64, separator: &str, names: &[(Integer, String)]) -> String {
    let mut parts: Vec<Cow<str>> = Vec::new();
    for (mask, name) in names {
        let mask = mask.unsigned();
        if mask != 0 && value & mask == mask {
            parts.push(name.into());
            value &= !mask;
        }
    }
    parts.extend((value != 0).then(|| format!("{value:#x}").into()));
    parts.join(separator)
}
