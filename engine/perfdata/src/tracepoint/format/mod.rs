//! One tracepoint's format text, and the fields that it describes.

mod print;

use std::borrow::Cow;
use std::fmt;
use std::sync::{Arc, OnceLock};

use self::print::Template;
use super::kernel::Kernel;
use crate::bytes::{Endian, text};

#[derive(Clone, Debug)]
pub struct Format {
    pub system: String,
    pub name: String,
    pub id: u64,
    /// In the payload's order, the `common_` ones first.
    pub fields: Vec<Field>,
    /// The C format string and arguments that the kernel prints the payload with.
    pub print_format: String,
    template: OnceLock<Option<Template>>,
    pub(super) kernel: Arc<Kernel>,
}

impl Format {
    /// `None` without a name and an id. A field that cannot be understood is left out.
    pub fn parse(system: &str, text: &str, endian: Endian) -> Option<Format> {
        let value = |key| text.lines().find_map(|line| line.strip_prefix(key)).map(str::trim);
        let (head, print_format) = text.split_once("print fmt:").unwrap_or((text, ""));
        let mut fields: Vec<Field> = head.lines().filter_map(|line| Field::parse(line, endian)).collect();
        let mut seen = rustc_hash::FxHashSet::default();
        fields.retain(|field| seen.insert(field.name.clone()));
        Some(Format {
            system: system.into(),
            name: value("name:")?.into(),
            id: value("ID:")?.parse().ok()?,
            fields,
            print_format: print_format.trim().into(),
            template: OnceLock::new(),
            kernel: Arc::default(),
        })
    }

    /// The payload as the print format words it, or as `name=value` pairs where that cannot be done.
    ///
    /// Code addresses stay in hex. Text past 64 KiB is cut, and control characters are not escaped.
    pub fn print(&self, payload: &[u8]) -> String {
        let worded = self.template().and_then(|template| template.print(self, payload));
        worded.unwrap_or_else(|| print::pairs(self, payload))
    }

    fn template(&self) -> Option<&Template> {
        self.template.get_or_init(|| Template::parse(self)).as_ref()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum FieldLocation {
    Fixed,
    /// An array of no stated size, which runs to the payload's end.
    Rest,
    /// A u32 holds the offset and length of the value.
    Absolute,
    /// The same, with the offset counted from the end of that u32.
    Relative,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Shape {
    Integer,
    Text,
    Array { item_size: usize },
}

#[derive(Clone, Debug)]
pub struct Field {
    pub name: String,
    pub is_pointer: bool,
    offset: usize,
    size: usize,
    pub(super) is_signed: bool,
    place: FieldLocation,
    shape: Shape,
    pub(super) endian: Endian,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Value<'a> {
    Integer(i128),
    Text(Cow<'a, str>),
    Array(Vec<i128>),
}

impl Field {
    /// From a line such as `field:pid_t pid; offset:12; size:4; signed:1;`.
    fn parse(line: &str, endian: Endian) -> Option<Field> {
        let part = |key| line.split(';').find_map(|part| part.trim().strip_prefix(key));
        let number = |key| part(key)?.trim().parse::<u16>().ok().map(usize::from);
        let (declaration, offset, size) = (part("field:")?.trim(), number("offset:")?, number("size:")?);
        let (declaration, count) = match declaration.strip_suffix(']').and_then(|open| open.rsplit_once('[')) {
            Some((declaration, count)) => (declaration, Some(count)),
            None => (declaration, None),
        };
        let (c_type, name) = declaration.split_at(declaration.rfind([' ', '*'])? + 1);
        let place = match c_type.split_whitespace().next()? {
            "__data_loc" => FieldLocation::Absolute,
            "__rel_loc" => FieldLocation::Relative,
            _ if size == 0 => FieldLocation::Rest,
            _ => FieldLocation::Fixed,
        };
        let words: Vec<&str> = c_type.split([' ', '[', ']']).collect();
        let is_pointer = c_type.contains('*');
        let shape = if count.is_none() && place == FieldLocation::Fixed && is_integer_size(size) {
            Shape::Integer
        } else if words.contains(&"char") && !words.contains(&"unsigned") && !is_pointer {
            Shape::Text
        } else {
            let stated = count.and_then(|count| size.checked_div(count.parse().ok()?));
            Shape::Array {
                item_size: stated.filter(|&size| is_integer_size(size)).unwrap_or_else(|| item_size(&words)),
            }
        };
        Some(Field {
            name: name.into(),
            is_pointer,
            offset,
            size,
            is_signed: number("signed:") == Some(1),
            place,
            shape,
            endian,
        })
    }

    /// Whether it is one of the fields that every tracepoint begins with.
    pub fn is_common(&self) -> bool {
        self.name.starts_with("common_")
    }

    pub fn is_integer(&self) -> bool {
        self.shape == Shape::Integer
    }

    /// `None` if the field lies outside the payload.
    pub fn value<'a>(&self, payload: &'a [u8]) -> Option<Value<'a>> {
        let bytes = self.bytes(payload)?;
        Some(match self.shape {
            Shape::Integer => Value::Integer(self.integer(bytes)),
            Shape::Text => Value::Text(text(bytes)),
            Shape::Array { item_size } => {
                Value::Array(bytes.chunks_exact(item_size).map(|item| self.integer(item)).collect())
            }
        })
    }

    pub(super) fn bytes<'a>(&self, payload: &'a [u8]) -> Option<&'a [u8]> {
        Some(match self.place {
            FieldLocation::Fixed => payload.get(self.offset..self.offset + self.size)?,
            FieldLocation::Rest => payload.get(self.offset..)?,
            FieldLocation::Absolute | FieldLocation::Relative => {
                let word = self.endian.u32(payload, self.offset)? as usize;
                let base = if self.place == FieldLocation::Relative { self.offset + 4 } else { 0 };
                payload.get(base + (word & 0xffff)..)?.get(..word >> 16)?
            }
        })
    }

    /// The size of the integer, or of one item of the text or array.
    pub(super) fn item_size(&self) -> usize {
        match self.shape {
            Shape::Integer => self.size,
            Shape::Text => 1,
            Shape::Array { item_size } => item_size,
        }
    }

    pub(super) fn integer(&self, bytes: &[u8]) -> i128 {
        let append = |value: i128, byte: &u8| value << 8 | i128::from(*byte);
        let value = match self.endian {
            Endian::Big => bytes.iter().fold(0, append),
            Endian::Little => bytes.iter().rev().fold(0, append),
        };
        let spare = 128 - 8 * bytes.len();
        if self.is_signed { value << spare >> spare } else { value }
    }
}

fn is_integer_size(size: usize) -> bool {
    matches!(size, 1 | 2 | 4 | 8)
}

/// For arrays whose length the format does not state. An unknown type reads as bytes.
fn item_size(type_words: &[&str]) -> usize {
    let size = |word: &&str| match word.trim_start_matches('_') {
        "u64" | "s64" | "long" | "*" => Some(8),
        "u32" | "s32" | "int" => Some(4),
        "u16" | "s16" | "short" => Some(2),
        _ => None,
    };
    type_words.iter().find_map(size).unwrap_or(1)
}

/// Integers in decimal, and arrays as JSON.
impl fmt::Display for Value<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Value::Integer(value) => value.fmt(out),
            Value::Text(text) => out.write_str(text),
            Value::Array(items) => write!(out, "{items:?}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Encoder;

    const FORMAT: &str = "name: demo\nID: 7\nformat:
\tfield:short level;\toffset:0;\tsize:2;\tsigned:1;
\tfield:char comm[6];\toffset:2;\tsize:6;\tsigned:0;
\tfield:__data_loc char[] path;\toffset:8;\tsize:4;\tsigned:0;
\tfield:__rel_loc char[] note;\toffset:12;\tsize:4;\tsigned:0;
\tfield:u16 ports[2];\toffset:16;\tsize:4;\tsigned:0;
\tfield:void *at;\toffset:20;\tsize:8;\tsigned:0;
\tfield:int beyond;\toffset:99;\tsize:4;\tsigned:1;

print fmt: \"level=%d\", REC->level\n";

    #[test]
    fn every_shape_of_field_decodes_in_both_byte_orders() {
        for endian in [Endian::Little, Endian::Big] {
            let mut payload = Encoder::new(endian);
            payload.u16(-3i16 as u16).padded(b"cat", 6).u32(3 << 16 | 28).u32(3 << 16 | 15);
            payload.u16(80).u16(443).u64(u64::MAX).bytes(b"/a\0hi\0");
            let format = Format::parse("test", FORMAT, endian).unwrap();
            let values: Vec<_> = (format.fields.iter())
                .map(|field| {
                    format!("{}={}", field.name, field.value(payload.as_bytes()).map_or("?".into(), |v| v.to_string()))
                })
                .collect();
            assert_eq!(
                values.join(" "),
                "level=-3 comm=cat path=/a note=hi ports=[80, 443] at=18446744073709551615 beyond=?"
            );
        }
    }
}
