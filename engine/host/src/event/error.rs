//! Why an event cannot be encoded.

use std::path::PathBuf;

use crate::pmu::Fault;

#[derive(Debug, thiserror::Error)]
#[error("event '{}': {problem}", format!("{event:.200}").escape_debug())]
pub struct EventError {
    pub event: String,
    pub problem: Problem,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Problem {
    #[error("{0}")]
    Syntax(&'static str),
    #[error("it is longer than {0} bytes; give one -e for each event")]
    TooLong(usize),
    #[error("unknown {what} '{}'{}", name.escape_debug(), choices(name, valid))]
    Unknown { what: String, name: String, valid: Vec<String> },
    #[error("the term '{0}' needs a value, as in {0}=1")]
    NoValue(String),
    #[error("{0} is '{value}', which is not a 64-bit number in decimal or 0x hex", value = .1.escape_debug())]
    NotANumber(String, String),
    #[error("the value of '{term}' is too large: the maximum is {max}")]
    TooWide { term: String, max: u64 },
    #[error("{}: {}", .0.path.display(), .0.cause)]
    BadFile(Fault),
    #[error("cannot read {}: {cause}; tracepoints need tracefs and, as a rule, root", path.display())]
    Tracefs { path: PathBuf, cause: String },
}

impl Problem {
    pub(super) fn unknown(what: impl Into<String>, name: &str, valid: impl IntoIterator<Item = String>) -> Problem {
        let mut valid = Vec::from_iter(valid);
        valid.sort();
        valid.dedup();
        Problem::Unknown { what: what.into(), name: name.into(), valid }
    }
}

fn choices(name: &str, valid: &[String]) -> String {
    let distances = valid.iter().map(|choice| (strsim::osa_distance(name, choice), choice));
    let closest = distances.min().filter(|(distance, _)| *distance <= name.len() / 3);
    let guess = closest.map_or(String::new(), |(_, choice)| format!(" (did you mean '{choice}'?)"));
    if valid.is_empty() { "; this machine has none".into() } else { format!("{guess}; valid: {}", valid.join(", ")) }
}
