//! Steps over the fields of the outer message. That gives damage an offset, and lets samples be decoded one at a time.

use crate::error::Error;

pub(super) const SAMPLE: u8 = 2;
pub(super) const TIME_NANOS: u8 = 9;

pub(super) struct Field<'a> {
    pub number: u8,
    pub offset: usize,
    /// With its key and length.
    pub whole: &'a [u8],
    /// Empty for a number.
    pub content: &'a [u8],
}

enum Fault {
    CutShort,
    Foreign,
}

fn field_at(bytes: &[u8], offset: usize) -> Result<Field<'_>, Fault> {
    let mut rest = &bytes[offset..];
    let mut varint = || {
        let is_short = rest.len() < 10;
        prost::decode_length_delimiter(&mut rest).map_err(|_| if is_short { Fault::CutShort } else { Fault::Foreign })
    };
    let key = varint()?;
    let length = match (key >> 3, key & 7) {
        (7..=10 | 12..=31, 0) => varint().map(|_| 0)?,
        (1..=6 | 11 | 13 | 15..=31, 2) => varint()?,
        _ => return Err(Fault::Foreign),
    };
    let content = rest.get(..length).ok_or(Fault::CutShort)?;
    let whole = &bytes[offset..bytes.len() - rest.len() + length];
    Ok(Field { number: (key >> 3) as u8, offset, whole, content })
}

/// Ends after the first error.
pub(super) fn fields(bytes: &[u8]) -> impl Iterator<Item = Result<Field<'_>, Error>> {
    let mut offset = 0;
    std::iter::from_fn(move || {
        let start = Some(offset).filter(|offset| *offset < bytes.len())?;
        let field = field_at(bytes, start);
        offset = field.as_ref().map_or(bytes.len(), |field| start + field.whole.len());
        Some(field.map_err(|fault| match fault {
            Fault::CutShort => Error::at(start, "the file ends inside a field, and pprof keeps its names last"),
            Fault::Foreign => Error::at(start, "no field of a pprof profile begins there"),
        }))
    })
}

/// pprof has no magic number, but other bytes seldom hold even a few of its fields in a row.
pub(crate) fn could_begin(head: &[u8]) -> bool {
    const TELLING_FIELDS: usize = 8;
    let sound = Vec::from_iter(fields(head).map_while(Result::ok).take(TELLING_FIELDS));
    let is_all = sound.last().is_some_and(|last| last.offset + last.whole.len() == head.len());
    // Text lacks the key of a message's id or index, and that of a sample, which may begin with a packed list instead.
    let has_message =
        sound.iter().any(|field| matches!((field.number, field.content.first()), (..=11, Some(8)) | (2, Some(10))));
    let starts_with_strings = sound.first().is_some_and(|first| first.whole == b"\x32\0");
    let starts_with_type =
        sound.len() > 1 && sound.iter().any(|it| it.number == 1 && matches!(it.content, [8, _, 16, _]));
    (sound.len() == TELLING_FIELDS || is_all) && (has_message || starts_with_strings) || starts_with_type
}
