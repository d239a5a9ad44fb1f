//! Arrow arrays with one value per frame, built on first use. Scans take from them by frame index.

use std::hash::Hash;
use std::ops::Deref;
use std::sync::{Arc, OnceLock};

use datafusion::arrow::array::{ArrayRef, BooleanArray, Int64Array, UInt64Array};
use itertools::Itertools;
use perfql_perfdata::Mode;
use perfql_profile::resolve::{Detail, Frame, Frames, full_srcline, srcline};
use rustc_hash::FxHashMap;

use crate::cell::{gather, owned_text_array, text_array};

pub(crate) struct FrameColumns {
    frames: Frames,
    columns: Built,
}

impl FrameColumns {
    pub fn new(frames: Frames) -> Self {
        FrameColumns { frames, columns: Built::default() }
    }
}

impl Deref for FrameColumns {
    type Target = Frames;

    #[inline]
    fn deref(&self) -> &Frames {
        &self.frames
    }
}

macro_rules! columns {
    ($($(#[$doc:meta])* $name:ident: $type:ty = $build:expr;)*) => {
        #[derive(Default)]
        struct Built {
            $($name: OnceLock<$type>,)*
        }

        impl FrameColumns {$(
            $(#[$doc])*
            pub fn $name(&self) -> &$type {
                let build: fn(&FrameColumns) -> $type = $build;
                self.columns.$name.get_or_init(|| build(self))
            }
        )*}
    };
}

columns! {
    /// A function id for each frame. Ids are dense, so each is less than the number of frames.
    functions: Vec<u32> = |frames| number_alike(frames.all().map(|frame| frame.function()));
    /// Like `functions`, with an id for each compiled copy of a function. All its inlined frames count as one copy.
    copies: Vec<u32> = |frames| number_alike(frames.functions().iter().zip(frames.all().map(|it| it.own_start())));
    /// The `location_id`: a hash of the location and of the frame's inline depth there.
    ids: ArrayRef = |frames| {
        let ids = frames.with_siblings().map(|(n, own)| frames.get(n).location.frame_id(own.end - 1 - n));
        Arc::new(Int64Array::from(Vec::from_iter(ids)))
    };
    ip: ArrayRef = |frames| addresses(frames, |frame| frame.ip());
    mode: ArrayRef = |frames| texts(frames, |frame| frame.location.mode.name());
    dso: ArrayRef = |frames| texts(frames, |frame| frame.object?.known_name());
    dso_path: ArrayRef = |frames| texts(frames, |frame| frame.object?.known_path());
    dso_offset: ArrayRef = |frames| addresses(frames, |frame| frame.offset().filter(|_| !frame.has_made_up_offset()));
    dso_size: ArrayRef = |frames| integers(frames, |frame| frame.ip().and(Some(frame.location.mapped?.mapping_size)));
    symbol: ArrayRef = |frames| texts(frames, |frame| frame.name());
    signature: ArrayRef = |frames| texts(frames, |frame| frame.signature());
    symbol_start: ArrayRef = |frames| addresses(frames, |frame| frame.own_start().filter(|_| !frame.has_made_up_offset()));
    function_address: ArrayRef = |frames| addresses(frames, |frame| frame.function_address());
    symbol_offset: ArrayRef = |frames| integers(frames, |frame| frame.symbol_offset());
    symbol_size: ArrayRef = |frames| integers(frames, |frame| frame.range().filter(|_| !frame.has_made_up_offset()).map(|range| range.end - range.start));
    /// The symbol, or else `dso+0xoffset` or the address. Never NULL.
    label: ArrayRef = |frames| owned_text_array(frames.all().map(|frame| Some(frame.label())));
    srcfile: ArrayRef = |frames| texts(frames, |frame| Some(frame.line()?.basename()));
    srcline: ArrayRef = |frames| owned_text_array(frames.all().map(|frame| frame.line().map(srcline)));
    full_srcline: ArrayRef = |frames| owned_text_array(frames.all().map(|frame| frame.line().map(full_srcline)));
    innermost_full_srcline: ArrayRef = |frames| of_innermost(frames, frames.full_srcline());
    mangled: ArrayRef = |frames| owned_text_array(frames.all().map(|frame| frame.mangled()));
    /// The label, with the suffix that marks kernel and inlined frames in flame graphs.
    marked_label: ArrayRef = |frames| owned_text_array(frames.all().map(|frame| {
        let is_kernel = frame.location.mode == Mode::Kernel;
        Some(frame.label() + if frame.is_inlined { "_[i]" } else if is_kernel { "_[k]" } else { "" })
    }));
    innermost_srcfile: ArrayRef = |frames| of_innermost(frames, frames.srcfile());
    innermost_srcline: ArrayRef = |frames| of_innermost(frames, frames.srcline());
    line: ArrayRef = |frames| integers(frames, |frame| Some(frame.line()?.line.into()));
    function_line: ArrayRef = |frames| integers(frames, |frame| frame.function_line());
    line_offset: ArrayRef =
        |frames| integers(frames, |frame| Some(u64::from(frame.line()?.line).wrapping_sub(frame.function_line()?)));
    inlined: ArrayRef = |frames| Arc::new(frames.all().map(|frame| Some(frame.is_inlined)).collect::<BooleanArray>());
    /// On a location's first frame, all its frames as text. NULL on the others, and without [`Detail::Source`].
    place: ArrayRef = |frames| owned_text_array(frames.with_siblings().map(|(number, own)| {
        (number == own.start && frames.detail == Detail::Source).then(|| own.map(|n| frames.get(n).place()).join("\n"))
    }));
}

fn integers(frames: &Frames, get: fn(Frame) -> Option<u64>) -> ArrayRef {
    Arc::new(frames.all().map(|frame| get(frame).map(|number| number as i64)).collect::<Int64Array>())
}

fn addresses(frames: &Frames, get: fn(Frame) -> Option<u64>) -> ArrayRef {
    Arc::new(frames.all().map(get).collect::<UInt64Array>())
}

fn texts(frames: &Frames, get: for<'a> fn(Frame<'a>) -> Option<&'a str>) -> ArrayRef {
    text_array(frames.all().map(get))
}

/// For each frame, the value of the innermost frame at the same address.
fn of_innermost(frames: &Frames, column: &ArrayRef) -> ArrayRef {
    gather(column, frames.with_siblings().map(|(_, own)| own.start))
}

/// Maps each key to a dense id, starting from 0.
fn number_alike(keys: impl Iterator<Item: Hash + Eq>) -> Vec<u32> {
    let mut numbers = FxHashMap::default();
    let number = |key| {
        let unused = numbers.len() as u32;
        *numbers.entry(key).or_insert(unused)
    };
    keys.map(number).collect()
}
