//! A chunk's metadata: a tree of elements that describes each class and its fields.

use std::borrow::Cow;

use rustc_hash::FxHashMap;

use super::cursor::{Cursor, JfrString};

const DEEPEST_ELEMENT: usize = 16;
const MOST_FIELDS: usize = 1024;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Layout {
    /// A primitive of so many bytes.
    Fixed(usize),
    Integer,
    String,
    Fields,
}

pub(super) struct Class {
    pub name: String,
    pub layout: Layout,
    pub fields: Vec<Field>,
}

pub(super) struct Field {
    pub name: String,
    /// An index of [`Metadata::classes`].
    pub class: usize,
    /// Whether it holds a key in its class's constant pool.
    pub is_pooled: bool,
    pub is_array: bool,
}

#[derive(Default)]
pub(super) struct Metadata {
    pub classes: Vec<Class>,
    by_id: FxHashMap<i64, usize>,
}

impl Metadata {
    /// `cursor` stands after the event's size and type.
    pub fn read(mut cursor: Cursor) -> Option<Metadata> {
        let _start_duration_and_id = [cursor.integer()?, cursor.integer()?, cursor.integer()?];
        let strings = (0..cursor.count()?).map(|_| match cursor.string()? {
            JfrString::Inline(text) => Some(text),
            _ => Some("".into()),
        });
        let strings: Vec<Cow<str>> = strings.collect::<Option<_>>()?;
        let (mut metadata, mut field_ids) = (Metadata::default(), Vec::new());
        metadata.read_element(&mut cursor, &strings, 0, &mut field_ids)?;
        // A field may name a class that comes later.
        for (field, id) in metadata.classes.iter_mut().flat_map(|class| &mut class.fields).zip(field_ids) {
            field.class = *metadata.by_id.get(&id)?;
        }
        Some(metadata)
    }

    fn read_element(
        &mut self,
        cursor: &mut Cursor,
        strings: &[Cow<str>],
        depth: usize,
        field_ids: &mut Vec<i64>,
    ) -> Option<()> {
        let string = |cursor: &mut Cursor| Some(&**strings.get(usize::try_from(cursor.integer()?).ok()?)?);
        let element = string(cursor).filter(|_| depth < DEEPEST_ELEMENT)?;
        let attributes: Vec<_> =
            (0..cursor.count()?).map(|_| string(cursor).zip(string(cursor))).collect::<Option<_>>()?;
        let attribute = |key: &str| Some(attributes.iter().find(|(known, _)| *known == key)?.1);
        let name = || attribute("name").filter(|name| name.len() <= 1024).map(String::from);
        match element {
            "class" => {
                self.by_id.insert(attribute("id")?.parse().ok()?, self.classes.len());
                self.classes.push(Class { layout: layout_of(&name()?), name: name()?, fields: Vec::new() });
            }
            "field" => {
                field_ids.push(attribute("class")?.parse().ok()?);
                let (is_pooled, is_array) =
                    (attribute("constantPool") == Some("true"), attribute("dimension") == Some("1"));
                let class = self.classes.last_mut().filter(|class| class.fields.len() < MOST_FIELDS)?;
                class.fields.push(Field { name: name()?, class: 0, is_pooled, is_array });
            }
            _ => {}
        }
        (0..cursor.count()?).try_for_each(|_| self.read_element(cursor, strings, depth + 1, field_ids))
    }

    pub fn class_of(&self, id: i64) -> Option<usize> {
        self.by_id.get(&id).copied()
    }
}

fn layout_of(class: &str) -> Layout {
    match class {
        "boolean" | "byte" => Layout::Fixed(1),
        "float" => Layout::Fixed(4),
        "double" => Layout::Fixed(8),
        "char" | "short" | "int" | "long" => Layout::Integer,
        "java.lang.String" => Layout::String,
        _ => Layout::Fields,
    }
}
