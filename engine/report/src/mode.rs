//! perf's three kinds of report.

/// Whether a report counts sample periods, branches or the cost of memory accesses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Normal,
    Branch,
    Memory,
}

impl Mode {
    pub fn table(self) -> &'static str {
        if self == Mode::Branch { "branches" } else { "samples" }
    }

    pub fn weight(self) -> &'static str {
        match self {
            Mode::Normal => "period",
            Mode::Branch => "1",
            Mode::Memory => "greatest(weight, 1)",
        }
    }

    pub fn latency(self) -> &'static str {
        if self == Mode::Memory { "greatest(weight, 1) * 1000 / parallelism / 1000.0" } else { "latency" }
    }
}
