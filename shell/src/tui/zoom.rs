//! The ways to narrow what is shown.

use std::fmt;

use perfql_report::browse::{FunctionSums, Sums, literal};

#[derive(Clone, Debug, PartialEq)]
pub enum Zoom {
    Command(String),
    Object(String),
    Kernel,
    /// Keeps functions whose name contains this text.
    Name(String),
    /// A placeholder for `Question::times` in the zoom stack, so that Esc undoes zooms in order.
    Times,
}

impl Zoom {
    pub fn keeps(&self, row: &FunctionSums, sums: &Sums) -> bool {
        let function = &sums.code.functions[row.function as usize];
        match self {
            Zoom::Command(comm) => sums.comms[row.comm as usize] == *comm,
            Zoom::Object(dso) => function.dso == *dso,
            Zoom::Kernel => function.is_kernel,
            Zoom::Name(part) => function.name.contains(part),
            Zoom::Times => true,
        }
    }

    /// The SQL condition equivalent to [`Zoom::keeps`].
    pub fn sql(&self) -> Option<String> {
        Some(match self {
            Zoom::Command(comm) => format!("comm = {}", literal(comm)),
            Zoom::Object(dso) => format!("dso = {}", literal(dso)),
            Zoom::Kernel => "mode = 'kernel'".into(),
            Zoom::Name(part) => format!("contains(name, {})", literal(part)),
            Zoom::Times => return None,
        })
    }
}

impl fmt::Display for Zoom {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Zoom::Command(comm) => write!(out, "command {comm}"),
            Zoom::Object(dso) => write!(out, "object {dso}"),
            Zoom::Kernel => write!(out, "kernel only"),
            Zoom::Name(part) => write!(out, "names with {part}"),
            Zoom::Times => write!(out, "part of the run"),
        }
    }
}
