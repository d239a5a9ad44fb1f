//! The distinct functions in a profile's stacks, numbered.

use perfql_perfdata::Mode;
use rustc_hash::FxHashMap;

use super::sites::is_system;
use crate::call_tree::Path;
use crate::index::ObjectId;
use crate::resolve::{Frame, Frames, Stacks};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Layer {
    Kernel,
    /// libc and its kin.
    System,
    Program,
}

#[derive(Clone, Copy)]
struct Numbered {
    function: u32,
    object: ObjectId,
    layer: Layer,
    is_named: bool,
}

/// A function is a name in an object. An object's unnamed code counts as one more.
pub struct Functions<'a> {
    stacks: &'a Stacks,
    frames: &'a Frames,
    /// By frame. `None` for an address in no object.
    of_frame: Vec<Option<Numbered>>,
    /// By function, one of its frames.
    examples: Vec<u32>,
}

/// A function in one stack.
#[derive(Clone, Copy)]
pub(super) struct Occurrence {
    pub function: u32,
    /// How many real frames lie inside it.
    pub depth: u32,
    /// Whether the time is its own: it is the innermost frame of the kernel, of libc or of the program, or the first
    /// with a name above such a frame of its own object.
    pub is_innermost: bool,
    pub is_in_program: bool,
}

impl<'a> Functions<'a> {
    pub fn new(stacks: &'a Stacks, frames: &'a Frames) -> Functions<'a> {
        let (mut numbers, mut examples) = (FxHashMap::default(), Vec::new());
        let of_frame = frames.all().zip(0..).map(|(frame, number)| {
            let function = *numbers.entry((frame.object?.name.as_str(), frame.name())).or_insert_with(|| {
                examples.push(number);
                examples.len() as u32 - 1
            });
            let layer = match frame.location.mode {
                Mode::Kernel => Layer::Kernel,
                _ if is_system(&frame) => Layer::System,
                _ => Layer::Program,
            };
            Some(Numbered { function, object: frame.object?.id, layer, is_named: frame.is_named() })
        });
        Functions { stacks, frames, of_frame: of_frame.collect(), examples }
    }

    pub fn count(&self) -> usize {
        self.examples.len()
    }

    pub fn frame(&self, function: u32) -> Frame<'a> {
        self.frames.get(self.examples[function as usize])
    }

    pub(super) fn path(&self, stack: u32) -> Path<'a> {
        self.stacks.path(stack)
    }

    pub(super) fn frames(&self) -> &'a Frames {
        self.frames
    }

    /// Visits the functions of a stack, innermost first, and a recursive one more than once. Unnamed code counts only
    /// where it is innermost, since its callers have nothing in common.
    #[inline]
    pub(super) fn visit(&self, stack: u32, mut visit: impl FnMut(Occurrence)) {
        let (mut outermost, mut unnamed_in) = (None, None);
        for (location, depth) in self.path(stack).zip(0..) {
            for frame in self.frames.of(location) {
                let Some(Numbered { function, object, layer, is_named }) = self.of_frame[frame as usize] else {
                    continue;
                };
                let is_innermost = Some(layer) > outermost || is_named && unnamed_in == Some(object);
                if is_named || is_innermost {
                    unnamed_in = (!is_named).then_some(object);
                    outermost = outermost.max(Some(layer));
                    visit(Occurrence { function, depth, is_innermost, is_in_program: layer == Layer::Program });
                }
            }
        }
    }
}
