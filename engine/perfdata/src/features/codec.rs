//! The few shapes that features are built from, each read and written in one place.

use super::Features;
use crate::bytes::{Encoder, Reader, text};

pub(super) trait Field: Sized {
    fn read(reader: &mut Reader) -> Option<Self>;

    fn write(&self, out: &mut Encoder);

    /// As a whole section, whose layout may depend on those before it.
    fn read_section(reader: &mut Reader, _earlier: &Features) -> Option<Self> {
        Self::read(reader)
    }

    /// What is wrong with a section of which only a part could be kept.
    fn fault(&self) -> Option<&'static str> {
        None
    }
}

macro_rules! integers {
    ($($int:ident)*) => {$(
        impl Field for $int {
            fn read(reader: &mut Reader) -> Option<Self> {
                reader.$int()
            }

            fn write(&self, out: &mut Encoder) {
                out.$int(*self);
            }
        }
    )*};
}
integers!(u8 u32 u64);

impl Field for () {
    fn read(_: &mut Reader) -> Option<Self> {
        Some(())
    }

    fn write(&self, _: &mut Encoder) {}
}

impl Field for String {
    fn read(reader: &mut Reader) -> Option<Self> {
        let size = reader.u32()?;
        Some(text(reader.bytes(size as usize)?).into_owned())
    }

    fn write(&self, out: &mut Encoder) {
        let size = (self.len() + 1).next_multiple_of(64);
        out.u32(size as u32).padded(self.as_bytes(), size);
    }
}

impl<T: Field> Field for Vec<T> {
    fn read(reader: &mut Reader) -> Option<Self> {
        let count = reader.u32()?;
        read_many(reader, count.into())
    }

    fn write(&self, out: &mut Encoder) {
        write_many(self, out.u32(self.len() as u32));
    }
}

/// Nothing is reserved for `count`, so a wrong one fails at the section's end and costs no memory.
pub(super) fn read_many<T: Field>(reader: &mut Reader, count: u64) -> Option<Vec<T>> {
    (0..count).map(|_| T::read(reader)).collect()
}

pub(super) fn write_many<T: Field>(items: &[T], out: &mut Encoder) {
    items.iter().for_each(|item| item.write(out));
}

/// Declares structs whose fields follow each other in the section.
macro_rules! sequences {
    ($($(#[$doc:meta])* $name:ident { $($(#[$field_doc:meta])* $field:ident: $type:ty),* $(,)? })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Debug, Default, PartialEq)]
        pub struct $name { $($(#[$field_doc])* pub $field: $type,)* }

        impl Field for $name {
            fn read(reader: &mut Reader) -> Option<Self> {
                Some($name { $($field: Field::read(reader)?,)* })
            }

            fn write(&self, out: &mut Encoder) {
                $(self.$field.write(out);)*
            }
        }
    )*};
}
pub(super) use sequences;
