//! The parts of `samples.data_src`, in the words that perf uses for them.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, BooleanArray, StringViewArray};
use datafusion::arrow::datatypes::{DataType, UInt64Type};
use datafusion::common::Result;

use crate::scalar::{Declaration, Scalar, TEXT};

#[derive(Clone, Copy)]
struct DataSource(u64);

impl DataSource {
    fn bits(self, position: u32, width: u32) -> usize {
        (self.0 >> position & ((1 << width) - 1)) as usize
    }

    /// The names of the set flags, of those that start at `position`.
    fn flags(self, position: u32, names: &'static [&'static str]) -> impl Iterator<Item = &'static str> {
        (position..).zip(names).filter(move |(bit, _)| self.bits(*bit, 1) == 1).map(|(_, name)| *name)
    }

    fn operation(self) -> Option<String> {
        either(self.flags(1, &["load", "store", "prefetch", "exec"]))
    }

    fn level(self) -> Option<String> {
        const NUMBERED: [&str; 14] = [
            "L1",
            "L2",
            "L3",
            "L4",
            "L2 MHB",
            "Memory-side Cache",
            "L0",
            "Uncached",
            "CXL",
            "I/O",
            "Any cache",
            "LFB/MAB",
            "RAM",
            "PMEM",
        ];
        const FLAGGED: [&str; 11] = [
            "L1",
            "LFB/MAB",
            "L2",
            "L3",
            "Local RAM",
            "Remote RAM (1 hop)",
            "Remote RAM (2 hops)",
            "Remote Cache (1 hop)",
            "Remote Cache (2 hops)",
            "I/O",
            "Uncached",
        ];
        const HOPS: [&str; 5] = ["", "core, same node ", "node, same socket ", "socket, same board ", "board "];
        let Some(level) = self.bits(33, 4).checked_sub(1).and_then(|number| NUMBERED.get(number)) else {
            return either(self.flags(8, &FLAGGED));
        };
        let remote = if self.bits(37, 1) == 1 { "Remote " } else { "" };
        Some(format!("{remote}{}{level}", HOPS.get(self.bits(43, 3)).unwrap_or(&"")))
    }

    /// From a hit flag at `position` and a miss flag after it.
    fn outcome(self, position: u32) -> Option<bool> {
        (self.bits(position, 2) != 0).then(|| self.bits(position, 1) == 1)
    }

    fn snoop(self) -> Option<String> {
        either(self.flags(20, &["None", "Hit", "Miss", "HitM"]).chain(self.flags(38, &["Fwd", "Peer"])))
    }

    fn tlb(self) -> Option<String> {
        let levels = either(self.flags(29, &["L1", "L2", "Walker", "Fault"]))?;
        Some(levels + self.outcome(27).map_or("", |hit| if hit { " hit" } else { " miss" }))
    }

    fn locked(self) -> Option<bool> {
        (self.bits(24, 1) == 0).then(|| self.bits(25, 1) == 1)
    }

    fn blocked(self) -> Option<String> {
        either(self.flags(41, &["Data", "Addr"]))
    }
}

fn either(names: impl Iterator<Item = &'static str>) -> Option<String> {
    Some(names.collect::<Vec<_>>().join(" or ")).filter(|text| !text.is_empty())
}

fn decoded<T>(arguments: &[ArrayRef], decode: fn(DataSource) -> Option<T>) -> impl Iterator<Item = Option<T>> {
    arguments[0].as_primitive::<UInt64Type>().iter().map(move |word| decode(DataSource(word?)))
}

fn texts(arguments: &[ArrayRef], decode: fn(DataSource) -> Option<String>) -> Result<ArrayRef> {
    Ok(Arc::new(decoded(arguments, decode).collect::<StringViewArray>()))
}

fn flags(arguments: &[ArrayRef], decode: fn(DataSource) -> Option<bool>) -> Result<ArrayRef> {
    Ok(Arc::new(decoded(arguments, decode).collect::<BooleanArray>()))
}

pub(crate) fn functions() -> Vec<Scalar> {
    let function = |syntax, returns, description: &str, run| {
        let (description, example) = (
            format!("{description} NULL if it is not known."),
            format!("SELECT {syntax}, count(*) FROM samples GROUP BY 1"),
        );
        Scalar { declaration: Declaration::new(syntax, &[DataType::UInt64], returns, &description, &example), run }
    };
    vec![
        function("mem_op(data_src)", TEXT, "The kind of access: load, store, prefetch or exec.", |words| {
            texts(words, DataSource::operation)
        }),
        function(
            "mem_level(data_src)",
            TEXT,
            "The level that served or missed the access, such as L1, L3 or Remote RAM.",
            |words| texts(words, DataSource::level),
        ),
        function("mem_hit(data_src)", DataType::Boolean, "Whether the access hit in its mem_level.", |words| {
            flags(words, |source| source.outcome(6))
        }),
        function(
            "mem_snoop(data_src)",
            TEXT,
            "What other caches answered: None, Hit, Miss, HitM, Fwd or Peer.",
            |words| texts(words, DataSource::snoop),
        ),
        function("mem_tlb(data_src)", TEXT, "How the address was translated, such as L1 or L2 hit.", |words| {
            texts(words, DataSource::tlb)
        }),
        function("mem_locked(data_src)", DataType::Boolean, "Whether the access was locked.", |words| {
            flags(words, DataSource::locked)
        }),
        function("mem_blocked(data_src)", TEXT, "What a load had to wait for: Data or Addr.", |words| {
            texts(words, DataSource::blocked)
        }),
    ]
}
