//! Sort keys: what each groups by, and how its value is written.

mod branch;
mod code;
mod common;
mod memory;

use anyhow::Result;

use super::Mode;
use super::facts::Facts;
use super::sql::Named;

/// In perf's order, which decides what an abbreviation means.
pub const COMMON: [&str; 35] = [
    "pid",
    "tgid",
    "comm",
    "comm_nodigit",
    "dso",
    "symbol",
    "parent",
    "cpu",
    "socket",
    "srcline",
    "srcfile",
    "local_weight",
    "weight",
    "transaction",
    "trace",
    "symbol_size",
    "dso_size",
    "cgroup",
    "cgroup_id",
    "ipc_null",
    "time",
    "code_page_size",
    "local_ins_lat",
    "ins_lat",
    "local_p_stage_cyc",
    "p_stage_cyc",
    "addr",
    "local_retire_lat",
    "retire_lat",
    "simd",
    "type",
    "typeoff",
    "symoff",
    "typecln",
    "parallelism",
];
pub use branch::NAMES as BRANCH;
pub use memory::NAMES as MEMORY;

pub struct Context<'a> {
    pub facts: &'a Facts,
    pub mode: Mode,
    /// Whether inlined functions get rows of their own.
    pub inlines: bool,
    /// The SQL for the `parent` key.
    pub parent: String,
    pub time_quantum: u64,
    pub nanoseconds: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Key {
    /// Its column's name with `--format`.
    pub name: String,
    pub header: String,
    /// What rows are grouped by, as expressions over a sample.
    pub parts: Vec<Named>,
    /// The same over a frame, for a key that differs from caller to caller.
    pub frame_parts: Option<Vec<Named>>,
    /// Aggregates over a row's samples that its value needs.
    pub aggregates: Vec<Named>,
    /// Its value for programs, in terms of the names above.
    pub value: String,
    /// Its value as perf prints it. Never NULL.
    pub text: String,
    pub is_right_aligned: bool,
}

impl Key {
    /// A key whose value is its one part, printed as `missing` where that is NULL.
    fn simple(header: &str, part: Named, missing: &str) -> Key {
        let text = format!("coalesce(CAST({} AS VARCHAR), '{missing}')", part.name);
        Key { header: header.into(), value: part.name.clone(), text, parts: vec![part], ..Key::default() }
    }

    /// A key whose value is text that is made from several parts.
    fn composed(header: &str, parts: Vec<Named>, value: String) -> Key {
        Key { header: header.into(), parts, text: value.clone(), value, ..Key::default() }
    }

    fn printed(self, text: String) -> Key {
        Key { text, ..self }
    }

    fn right_aligned(self) -> Key {
        Key { is_right_aligned: true, ..self }
    }

    /// Puts `[.]` or the like before the text, by the mode in `mode_column`.
    fn with_level(mut self, mode_column: &str) -> Key {
        let levels = "WHEN 'user' THEN '[.] ' WHEN 'kernel' THEN '[k] ' WHEN 'guest_user' THEN '[u] ' WHEN 'guest_kernel' THEN '[g] '";
        self.text = format!("CASE {mode_column} {levels} ELSE '[H] ' END || {}", self.text);
        self.parts.push(Named::column(mode_column));
        self
    }

    /// `name` is a whole name from one of the lists above.
    pub fn named(name: &str, context: &Context) -> Result<Key> {
        let key = if BRANCH.contains(&name) {
            branch::key(name, context)?
        } else if MEMORY.contains(&name) {
            memory::key(name, context)?
        } else if let Some(key) = code::key(name, if context.mode == Mode::Branch { "to_" } else { "" }, context) {
            key
        } else {
            common::key(name, context)?
        };
        Ok(Key { name: name.into(), ..key })
    }

    /// The key for `[event.]field`, if some tracepoint has that field.
    pub fn of_tracepoint_field(typed: &str, context: &Context) -> Option<Key> {
        common::tracepoint_field(typed, context)
    }
}

fn hex16(address: &str) -> String {
    format!("'0x' || lpad(to_hex({address}), 16, '0')")
}

/// As `4K`.
fn page_size(header: &str, column: &str) -> Key {
    let units = [(30, 'G'), (20, 'M'), (10, 'K'), (0, 'B')];
    let cases = units.map(|(shift, unit)| {
        format!("WHEN {column} >= {size} THEN concat({column} / {size}, '{unit}')", size = 1u64 << shift)
    });
    Key::simple(header, Named::column(column), "").printed(format!("CASE {} ELSE 'N/A' END", cases.join(" ")))
}
