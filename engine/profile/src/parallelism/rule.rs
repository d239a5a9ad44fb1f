//! The choice between the two rules for counting running threads.

use std::fmt;
use std::str::FromStr;

use perfql_perfdata::attr::flag;

use crate::diagnostic::Diagnostic;
use crate::index::{Index, how_to_get_switches};

/// How the number of running threads is worked out from switch records.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ParallelismRule {
    /// `Counter` where its assumptions hold, else `Lanes`.
    #[default]
    Auto,
    /// perf's: switches in, less switches out and exits.
    Counter,
    /// A busy flag for each CPU or thread.
    Lanes,
}

impl ParallelismRule {
    pub fn name(self) -> &'static str {
        match self {
            ParallelismRule::Auto => "auto",
            ParallelismRule::Counter => "counter",
            ParallelismRule::Lanes => "lanes",
        }
    }
}

impl fmt::Display for ParallelismRule {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(self.name())
    }
}

impl FromStr for ParallelismRule {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let rules = [ParallelismRule::Auto, ParallelismRule::Counter, ParallelismRule::Lanes];
        let rule = rules.into_iter().find(|rule| rule.name() == text);
        rule.ok_or_else(|| format!("no parallelism rule is named '{text}'; choose auto, counter or lanes"))
    }
}

/// What the user asked for, from which each recording's rule follows.
#[derive(Clone, Copy, Debug, Default)]
pub struct RuleChoice {
    pub asked: ParallelismRule,
    /// Counts only this process's threads.
    pub only_pid: Option<i32>,
}

impl RuleChoice {
    /// `Counter` or `Lanes`. `None` if switches were not recorded.
    pub fn rule(self, index: &Index) -> Option<ParallelismRule> {
        index.data.has_switches.then(|| match self.asked {
            _ if self.only_pid.is_some() => ParallelismRule::Lanes,
            ParallelismRule::Auto if counter_fault(index).is_some() => ParallelismRule::Lanes,
            ParallelismRule::Auto => ParallelismRule::Counter,
            chosen => chosen,
        })
    }

    /// What a reader of parallelism should know about this profile.
    pub fn diagnostic(self, index: &Index) -> Option<Diagnostic> {
        Some(match (self.rule(index), counter_fault(index)) {
            (None, _) => Diagnostic::warning(
                "no_switches",
                1,
                format!(
                    "parallelism and latency are NULL, because switches were not recorded; {}",
                    how_to_get_switches(index.header())
                ),
            ),
            _ if let Some(pid) =
                self.only_pid.filter(|&pid| index.threads.all().iter().all(|thread| thread.pid != pid)) =>
            {
                Diagnostic::warning(
                    "no_such_process",
                    1,
                    format!(
                        "no process has the pid {pid} of --parallelism-of; SELECT DISTINCT pid, comm FROM threads lists them"
                    ),
                )
            }
            (Some(ParallelismRule::Counter), Some(fault)) => Diagnostic::warning(
                "counter_rule",
                1,
                format!("the counter rule gives wrong parallelism here, because {fault}; use --parallelism-rule lanes"),
            ),
            (_, Some(fault)) => Diagnostic::info(
                "lanes_rule",
                1,
                format!("parallelism follows the lanes rule, not perf's counter, because {fault}"),
            ),
            (_, None) => return None,
        })
    }
}

/// Which of the counter's assumptions fails, if any does.
fn counter_fault(index: &Index) -> Option<&'static str> {
    let mut attrs = index.header().events.iter().map(|event| &event.attr);
    if !index.header().records_switches() {
        Some("tracepoints stand in for switch records")
    } else if attrs.clone().any(|attr| attr.has(flag::CONTEXT_SWITCH) && !attr.has(flag::ENABLE_ON_EXEC)) {
        Some("switches were not recorded from the exec of one command")
    } else if index.begins_after_exec || attrs.any(|attr| attr.has(flag::WRITE_BACKWARD)) {
        Some("the file begins after the command's exec")
    } else if index.losses.iter().any(|loss| loss.is_of_buffer()) {
        Some("records were lost")
    } else {
        None
    }
}
