//! From a record to its meaning: thread, object, symbol, stack.

mod address;
mod branch_stacks;
mod breakage;
mod cache;
mod frames;
mod hash;
mod hash_index;
mod interner;
mod locations;
mod samples;
mod stacks;
mod tasks;
mod unnamed;

pub use address::{CodeLookup, MappedAddress, Symbol, srcline};
pub use branch_stacks::{BranchEntry, BranchStacks};
pub use cache::{AddressCache, ResolvedAddress};
pub use frames::{Detail, Frame, Frames, StackFrame};
pub use interner::{Interned, List};
pub use locations::{Location, ObjectOffset};
pub use samples::{AlikeSamples, SampleReader, SampleRow};
pub use stacks::Stacks;
pub(crate) use stacks::needs_registers;
pub use tasks::{Task, Tasks};
pub use unnamed::unresolved_diagnostic;
