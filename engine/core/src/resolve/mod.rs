//! From a record to its meaning: thread, object, symbol, level of parallelism, stack.

mod branch_stacks;
mod frames;
mod hash;
mod interner;
mod locations;
mod numbers;
mod samples;
mod sites;
mod stacks;
mod steps;
mod tasks;

pub(crate) use branch_stacks::{BranchEntry, BranchStacks};
pub(crate) use frames::{Detail, Frames, StackFrame};
pub(crate) use interner::List;
pub(crate) use samples::{Followers, SampleReader, SampleRow};
pub(crate) use sites::{Place, Site, Sites, unresolved_diagnostic};
pub(crate) use stacks::Stacks;
pub(crate) use steps::{Steps, rule_diagnostics, rule_of};
pub(crate) use tasks::{Task, Tasks};
