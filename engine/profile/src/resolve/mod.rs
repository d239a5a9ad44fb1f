//! From a record to its meaning: thread, object, symbol, stack.

mod address;
mod branch_stacks;
mod cache;
mod frames;
mod hash;
mod hash_index;
mod interner;
mod locations;
mod samples;
mod stacks;
mod tasks;

pub use address::{CodeLookup, MappedAddress, Symbol, srcline, unresolved_diagnostic};
pub use branch_stacks::{BranchEntry, BranchStacks};
pub use cache::{AddressCache, ResolvedAddress};
pub use frames::{Detail, Frame, Frames, StackFrame};
pub use interner::{Interned, List};
pub use locations::{Location, ObjectOffset};
pub use samples::{AlikeSamples, SampleReader, SampleRow};
pub use stacks::Stacks;
pub use tasks::{Task, Tasks};
