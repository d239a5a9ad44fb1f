//! From a row of a stack table to a stack.

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::tables::{File, FrameTable, FunctionTable, Library, StackTable, Tables};
use crate::error::Error;
use crate::json::entry;
use crate::model::{Addressing, Frame, Location, Object, Profile};
use crate::stacks::{DEEPEST, ancestors, find_cycle};

pub(super) struct StackReader<'a> {
    file: &'a File,
    own: &'a Tables,
    strings: &'a [String],
    stacks: &'a StackTable,
    frames: &'a FrameTable,
    functions: &'a FunctionTable,
    parents: Vec<Option<usize>>,
    /// By row of the stack table.
    known: Vec<Option<u32>>,
    /// By the rows of the frame table that make a location.
    locations: FxHashMap<Vec<usize>, u32>,
}

impl<'a> StackReader<'a> {
    pub fn new(file: &'a File, own: &'a Tables) -> Result<Self, Error> {
        let missing = |name: &str| Error::damaged(format!("a thread has no {name}"));
        let stacks = own.stack_table.as_ref().ok_or_else(|| missing("stackTable"))?;
        let parent_of = |row: usize| match stacks.prefix_offset.get(row) {
            Some(0) => None,
            Some(distance) => Some(row.checked_sub(distance).unwrap_or(usize::MAX)),
            None => stacks.prefix.get(row),
        };
        let parents = (0..stacks.frame.len()).map(parent_of).collect_vec();
        parents.iter().flatten().try_for_each(|parent| entry(&parents, *parent, "stackTable").map(drop))?;
        if let Some(row) = find_cycle(&parents) {
            return Err(Error::damaged(format!("stack {row} is its own caller")));
        }
        Ok(StackReader {
            file,
            own,
            strings: own
                .string_array
                .as_ref()
                .or(file.shared.string_array.as_ref())
                .ok_or_else(|| missing("stringArray"))?,
            stacks,
            frames: own.frame_table.as_ref().ok_or_else(|| missing("frameTable"))?,
            functions: own.func_table.as_ref().ok_or_else(|| missing("funcTable"))?,
            known: vec![None; parents.len()],
            parents,
            locations: FxHashMap::default(),
        })
    }

    pub fn stack(&mut self, row: usize, profile: &mut Profile) -> Result<u32, Error> {
        if let Some(known) = entry(&self.known, row, "stackTable")? {
            return Ok(*known);
        }
        let frames = ancestors(row, |row| self.parents[row]).map(|row| self.stacks.frame[row]).collect_vec();
        let mut locations = Vec::new();
        for call in frames.split_inclusive(|frame| self.frames.inline_depth.get(*frame).unwrap_or(0) == 0) {
            if !self.locations.contains_key(call) {
                let location = self.location(call, profile)?;
                self.locations.insert(call.into(), profile.add_location(location));
            }
            locations.push(self.locations[call]);
        }
        Ok(*self.known[row].insert(profile.stacks.add(&locations, frames.len() > DEEPEST)?))
    }

    fn function_of(&self, frame: usize) -> Result<(usize, &'a str), Error> {
        let function = *entry(&self.frames.func, frame, "frameTable")?;
        Ok((function, entry(self.strings, *entry(&self.functions.name, function, "funcTable")?, "stringArray")?))
    }

    /// `call` holds inlined frames, and then a real one.
    fn location(&self, call: &[usize], profile: &mut Profile) -> Result<Location, Error> {
        let real = call[call.len() - 1];
        let (function, name) = self.function_of(real)?;
        let resource = self.functions.resource.get(function).zip(self.own.resource_table.as_ref());
        let library = resource.and_then(|(row, resources)| self.file.libs.get(resources.lib.get(row)?));
        let category = self.frames.category.get(real).and_then(|category| self.file.meta.categories.get(category));
        let is_kernel = category.is_some_and(|category| category.name == "Kernel");
        let path = profile.add_text(library.map_or("", |library| &library.path));
        let build_id = library.and_then(|Library { code_id, .. }| hex::decode(code_id.as_ref()?).ok());
        let mut object =
            |addressing| profile.add_object(Object { path, build_id: build_id.clone(), is_kernel, addressing });
        // samply calls a function that it has not named `0x3f10`, and perfql `libz.so+0x3f10`.
        let offset = name.rsplit_once("0x").filter(|(before, _)| before.is_empty() || before.ends_with('+'));
        if let Some(offset) = offset.and_then(|(_, digits)| u64::from_str_radix(digits, 16).ok()) {
            return Ok(match self.frames.address.get(real).filter(|_| library.is_some()) {
                Some(address) => Location::Unnamed { object: object(Addressing::FromBase), offset: address as u64 },
                None => Location::Unnamed { object: object(Addressing::Opaque), offset },
            });
        }
        let object = object(Addressing::Names);
        Ok(Location::Named { object, frames: call.iter().map(|frame| self.frame(*frame, profile)).try_collect()? })
    }

    fn frame(&self, frame: usize, profile: &mut Profile) -> Result<Frame, Error> {
        let (function, name) = self.function_of(frame)?;
        let source = || self.file.shared.sources.as_ref()?.filename.get(self.functions.source.get(function)?);
        let file = self.functions.file_name.get(function).or_else(source).and_then(|file| self.strings.get(file));
        let [line, start_line] = [self.frames.line.get(frame), self.functions.line_number.get(function)]
            .map(|line| u32::try_from(line?).ok());
        Ok(Frame {
            file: file.map(|file| profile.add_text(file)),
            line,
            start_line,
            ..Frame::of(profile.add_text(name))
        })
    }
}
