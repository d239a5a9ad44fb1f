//! `stream_of()`: from one branch stack or call stack to the path that it shares with others.

mod loops;
mod places;

use std::hash::Hasher;
use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, Float64Array, Int64Array, StringViewBuilder, StructArray, UInt32Array,
};
use datafusion::arrow::compute::take;
use datafusion::arrow::datatypes::{DataType, Field, Fields, Int64Type};
use datafusion::common::{Result, exec_err};
use rustc_hash::{FxHashMap, FxHasher};

use crate::scalar::{AS_GIVEN, Declaration, LastParsed, Scalar, TEXT, list_of};
use loops::Step;
use places::{Key, Places, not_entries};

/// Above any branch stack and call stack. It bounds the search for loops, which is quadratic.
const MAX_DEPTH: usize = 2048;

fn fields() -> Fields {
    let fields = [
        ("stream_key", DataType::Int64),
        ("lines", TEXT),
        ("cycles", DataType::Float64),
        ("trips", DataType::Int64),
        ("items", DataType::Int64),
        ("items_with_lines", DataType::Int64),
    ];
    fields.into_iter().map(|(name, data_type)| Field::new(name, data_type, true)).collect()
}

pub(crate) fn functions() -> Vec<Scalar> {
    let declaration = Declaration::new(
        "stream_of(entries, depth, key, aliases)",
        &[AS_GIVEN, DataType::Int64, TEXT, list_of(TEXT)],
        DataType::Struct(fields()),
        "The newest depth entries (0 for all) of a branch stack or call stack, once loops are collapsed. key is 'line', \
         'relative' or 'function', and the objects named in aliases count as one. The result has stream_key, which is \
         equal for paths that match; lines, as text; the cycles of one pass; the trips of the busiest loop; and the \
         number of items and of items_with_lines.",
        "SELECT stream_of(entries, 4, 'function', NULL)['lines'], count(*) FROM stacks GROUP BY 1",
    );
    vec![Scalar { declaration, run: stream_of }]
}

/// The entries of a whole batch.
struct Entries<'a> {
    /// A branch's target and then its source, or a frame alone.
    ends: Vec<Places<'a>>,
    cycles: Option<&'a Int64Array>,
}

impl<'a> Entries<'a> {
    fn of(entries: &'a StructArray) -> Result<Entries<'a>> {
        let cycles = entries.column_by_name("cycles").and_then(|cycles| cycles.as_primitive_opt());
        let prefixes: &[&str] = if cycles.is_some() { &["to_", "from_"] } else { &[""] };
        Ok(Entries { ends: prefixes.iter().map(|prefix| Places::of(entries, prefix)).collect::<Result<_>>()?, cycles })
    }

    /// `None` for the padding of a branch stack.
    fn step_key(&self, entry: usize, matching: &Matching) -> Option<u64> {
        if self.cycles.is_some() && self.ends.iter().all(|end| end.is_address_zero(end.row(entry))) {
            return None;
        }
        let mut hasher = FxHasher::default();
        self.ends.iter().for_each(|end| end.hash(end.row(entry), matching.key, &matching.aliases, &mut hasher));
        Some(hasher.finish())
    }

    fn steps(&self, entries: Range<usize>, matching: &Matching, known: &mut KnownKeys) -> impl Iterator<Item = Step> {
        entries.filter_map(move |entry| {
            let key = match self.ends.as_slice() {
                [to, from] if to.shares_rows() => {
                    *known.entry((to.row(entry), from.row(entry))).or_insert_with(|| self.step_key(entry, matching))
                }
                _ => self.step_key(entry, matching),
            };
            let cycles = self.cycles.filter(|cycles| cycles.is_valid(entry)).map(|cycles| cycles.value(entry) as u64);
            Some(Step::new(key?, entry, cycles))
        })
    }

    /// Each place of a path, with its row.
    fn items(&self, path: &[Step]) -> impl Iterator<Item = (&Places<'a>, usize)> + Clone {
        path.iter().flat_map(|step| self.ends.iter().map(|end| (end, end.row(step.entry))))
    }
}

/// What makes two places the same.
struct Matching<'a> {
    key: Key,
    aliases: Vec<&'a str>,
}

/// The keys of branches under one [`Matching`], by the rows of their ends.
type KnownKeys = FxHashMap<(usize, usize), Option<u64>>;

struct Stream {
    key: i64,
    text: u32,
    cycles: Option<f64>,
    trips: i64,
    items: i64,
    items_with_lines: i64,
}

/// The distinct texts of a batch. Stacks that differ only in cycles, or beyond the depth, share one.
#[derive(Default)]
struct Texts {
    builder: StringViewBuilder,
    numbers: FxHashMap<u64, u32>,
}

impl Texts {
    fn number<'a>(&mut self, labels: impl Iterator<Item = &'a str> + Clone) -> u32 {
        let mut hasher = FxHasher::default();
        labels.clone().for_each(|label| hasher.write(label.as_bytes()));
        let next = self.numbers.len() as u32;
        *self.numbers.entry(hasher.finish()).or_insert_with(|| {
            self.builder.append_value(labels.collect::<Vec<_>>().join("\n"));
            next
        })
    }
}

fn stream_of(arguments: &[ArrayRef]) -> Result<ArrayRef> {
    let lists = arguments[0].as_list_opt::<i32>().ok_or_else(not_entries)?;
    let entries = Entries::of(lists.values().as_struct_opt().ok_or_else(not_entries)?)?;
    let (depths, keys) = (arguments[1].as_primitive::<Int64Type>(), arguments[2].as_string_view());
    let alias_lists = arguments[3].as_list::<i32>();
    let alias_names = alias_lists.values().as_string_view();
    let range = |ends: &[i32], row: usize| ends[row] as usize..ends[row + 1] as usize;

    let (mut last_key, mut texts, mut path) = (LastParsed::new(), Texts::default(), Vec::new());
    let (mut matching, mut known) = (Matching { key: Key::Line, aliases: Vec::new() }, KnownKeys::default());
    let mut streams = Vec::with_capacity(lists.len());
    for (row, (depth, key)) in depths.iter().zip(keys).enumerate() {
        let key = *last_key.get(key.unwrap_or("NULL"), str::parse::<Key>)?;
        let depth = match depth.unwrap_or(0) {
            ..0 => return exec_err!("the depth of a stream cannot be negative; 0 keeps all of it"),
            0 => MAX_DEPTH,
            depth => MAX_DEPTH.min(depth as usize),
        };
        let aliases = range(alias_lists.offsets(), row).map(|alias| alias_names.value(alias));
        if key != matching.key || !aliases.clone().eq(matching.aliases.iter().copied()) {
            (matching, known) = (Matching { key, aliases: aliases.collect() }, KnownKeys::default());
        }
        loops::collapse(entries.steps(range(lists.offsets(), row), &matching, &mut known), depth, &mut path);

        let mut hasher = FxHasher::default();
        path.iter().for_each(|step| hasher.write(&step.key.to_le_bytes()));
        let items = entries.items(&path);
        streams.push((lists.is_valid(row) && !path.is_empty()).then(|| Stream {
            key: (hasher.finish() >> 1) as i64,
            text: texts.number(items.clone().map(|(end, row)| end.label(row, key))),
            cycles: path.iter().filter_map(Step::mean_cycles).reduce(|sum, cycles| sum + cycles),
            trips: path.iter().map(|step| step.trips.into()).max().unwrap_or(0),
            items: (path.len() * entries.ends.len()) as i64,
            items_with_lines: items.filter(|(end, row)| end.has_line(*row)).count() as i64,
        }));
    }

    let streams = || streams.iter().map(Option::as_ref);
    let integers = |get: fn(&Stream) -> i64| Arc::new(streams().map(|it| it.map(get)).collect::<Int64Array>());
    let columns: Vec<ArrayRef> = vec![
        integers(|stream| stream.key),
        take(&texts.builder.finish(), &streams().map(|stream| Some(stream?.text)).collect::<UInt32Array>(), None)?,
        Arc::new(streams().map(|stream| stream?.cycles).collect::<Float64Array>()),
        integers(|stream| stream.trips),
        integers(|stream| stream.items),
        integers(|stream| stream.items_with_lines),
    ];
    Ok(Arc::new(StructArray::new(fields(), columns, None)))
}
