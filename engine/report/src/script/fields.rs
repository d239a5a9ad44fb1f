//! The fields of `perf script -F`.

use std::str::FromStr;

use itertools::Itertools;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Field {
    Comm,
    Pid,
    Tid,
    Cpu,
    Time,
    Period,
    Event,
    Trace,
    Ip,
    Sym,
    Symoff,
    Dso,
    Dsoff,
    Srcline,
}

const NAMES: [&str; 14] =
    ["comm", "pid", "tid", "cpu", "time", "period", "event", "trace", "ip", "sym", "symoff", "dso", "dsoff", "srcline"];

/// A bit set of fields.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Fields(u16);

impl Fields {
    fn of(fields: &[Field]) -> Fields {
        Fields(fields.iter().fold(0, |bits, field| bits | 1 << *field as u16))
    }

    pub fn has(self, field: Field) -> bool {
        self.0 >> field as u16 & 1 == 1
    }
}

/// The value of `-F`: a full list of fields, or additions to and removals from perf's defaults.
#[derive(Clone, Copy, Debug, Default)]
pub struct FieldChoice {
    listed: Option<Fields>,
    added: u16,
    removed: u16,
}

impl FromStr for FieldChoice {
    type Err = String;

    fn from_str(list: &str) -> Result<FieldChoice, String> {
        let mut choice = FieldChoice::default();
        for item in list.split(',').map(str::trim) {
            let name = item.trim_start_matches(['+', '-']);
            let bit = 1
                << NAMES.iter().position(|known| *known == name).ok_or_else(|| {
                    format!(
                        "'{name}' is not among {}; select any other from the table samples, with -c",
                        NAMES.iter().format(", ")
                    )
                })?;
            match item.as_bytes()[0] {
                b'+' => choice.added |= bit,
                b'-' => choice.removed |= bit,
                _ => choice.listed.get_or_insert_default().0 |= bit,
            }
        }
        Ok(choice)
    }
}

impl FieldChoice {
    pub(super) fn for_event(self, is_tracepoint: bool, has_chain: bool) -> Fields {
        use Field::*;
        let code = if !is_tracepoint || has_chain { Fields::of(&[Ip, Sym, Symoff, Dso]).0 } else { 0 };
        let usual = Fields::of(&[Comm, Tid, Cpu, Time, Event, if is_tracepoint { Trace } else { Period }]).0 | code;
        Fields((self.listed.map_or(usual, |listed| listed.0) | self.added) & !self.removed)
    }

    /// Whether `field` may be shown for any kind of event.
    pub(super) fn may_have(self, field: Field) -> bool {
        self.for_event(false, true).has(field) || self.for_event(true, true).has(field)
    }
}
