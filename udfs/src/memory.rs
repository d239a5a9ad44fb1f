//! The parts of `samples.data_src`, in the words that perf uses for them.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, BooleanArray, StringViewArray};
use datafusion::arrow::datatypes::{DataType, UInt64Type};
use datafusion::common::{Result, exec_err};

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

    /// The level by its number if the word has one, or else by the older flags.
    fn is_level(self, number: usize, flag_bits: &[u32]) -> bool {
        match self.bits(33, 4) {
            0 | 0xf => flag_bits.iter().any(|bit| self.bits(*bit, 1) == 1),
            own => own == number,
        }
    }

    fn is_tlb_hit(self) -> bool {
        self.outcome(27) == Some(true) && self.bits(29, 4) != 0
    }
}

type Class = (&'static str, fn(DataSource) -> bool);

const OTHER: &str = "Other";

/// The classes of each of perf's memory fields. An access is in the first that it fits.
const CLASSES: [(&str, &[Class]); 5] = [
    (
        "op",
        &[
            ("Load", |source| source.bits(1, 4) == 0b0001),
            ("Store", |source| source.bits(1, 4) == 0b0010),
            ("Ld+St", |source| source.bits(1, 4) == 0b0011),
            ("Pfetch", |source| source.bits(3, 1) == 1),
            ("Exec", |source| source.bits(1, 4) == 0b1000),
        ],
    ),
    (
        "cache",
        &[
            ("L1", |source| source.is_level(0x1, &[8])),
            ("L2", |source| source.is_level(0x2, &[10])),
            ("L3", |source| source.is_level(0x3, &[11])),
            ("L4", |source| source.is_level(0x4, &[])),
            ("L1-buf", |source| source.is_level(0xc, &[9])),
            ("L2-buf", |source| source.is_level(0x5, &[])),
        ],
    ),
    (
        "memory",
        &[
            ("RAM", |source| source.is_level(0xd, &[12, 13, 14])),
            ("MSC", |source| source.is_level(0x6, &[])),
            ("Uncached", |source| source.is_level(0x8, &[18])),
            ("CXL", |source| source.is_level(0x9, &[])),
            ("IO", |source| source.is_level(0xa, &[17])),
            ("PMEM", |source| source.is_level(0xe, &[])),
        ],
    ),
    (
        "snoop",
        &[
            ("Hit", |source| source.bits(21, 1) == 1),
            ("HitM", |source| source.bits(23, 1) == 1),
            ("Miss", |source| source.bits(22, 1) == 1),
        ],
    ),
    (
        "dtlb",
        &[
            ("L1-Hit", |source| source.is_tlb_hit() && source.bits(29, 4) == 0b0001),
            ("L2-Hit", |source| source.is_tlb_hit() && source.bits(29, 4) == 0b0010),
            ("L?-Hit", DataSource::is_tlb_hit),
            ("Miss", |source| source.outcome(27) == Some(false) && source.bits(29, 4) != 0),
        ],
    ),
];

fn classes(field: &str) -> Option<&'static [Class]> {
    CLASSES.iter().find(|(name, _)| *name == field).map(|(_, classes)| *classes)
}

/// What `mem_class(data_src, field)` can give, in the order of perf's columns.
pub fn mem_classes(field: &str) -> Vec<&'static str> {
    classes(field).unwrap_or_default().iter().map(|(name, _)| *name).chain([OTHER]).collect()
}

fn mem_class(arguments: &[ArrayRef]) -> Result<ArrayRef> {
    let class = |(word, field): (Option<u64>, Option<&str>)| {
        let Some(field) = field else { return Ok(None) };
        let Some(classes) = classes(field) else {
            return exec_err!("mem_class: '{field}' is none of op, cache, memory, snoop and dtlb");
        };
        let found = word.and_then(|word| classes.iter().find(|(_, fits)| fits(DataSource(word))));
        Ok(Some(found.map_or(OTHER, |(name, _)| name)))
    };
    let pairs = arguments[0].as_primitive::<UInt64Type>().iter().zip(arguments[1].as_string_view());
    Ok(Arc::new(pairs.map(class).collect::<Result<StringViewArray>>()?))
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
    let class = Declaration::new(
        "mem_class(data_src, field)",
        &[DataType::UInt64, TEXT],
        TEXT,
        "The column that an access counts in, of perf's field op, cache, memory, snoop or dtlb: Load, L1, RAM, HitM, L1-Hit and so on, or else Other.",
        "SELECT mem_class(data_src, 'cache'), count(*) FROM samples GROUP BY 1",
    );
    vec![
        Scalar { declaration: class, run: mem_class },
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
