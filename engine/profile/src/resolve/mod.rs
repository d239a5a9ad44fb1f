//! From a record to its meaning: thread, object, symbol, stack.

mod address;
mod branch_stacks;
mod breakage;
mod cache;
mod chains;
mod children;
mod endings;
mod frames;
mod locations;
mod merging;
mod probe;
mod sampled_code;
mod samples;
mod stack_reader;
mod stacks;
mod tasks;
mod unnamed;

pub use address::{CodeLookup, MappedAddress, Symbol, full_srcline, srcline};
pub use branch_stacks::{BranchEntry, BranchStack, BranchStacks};
pub(crate) use breakage::breakage;
pub use cache::{AddressCache, ResolvedAddress};
pub(crate) use chains::needs_registers;
pub use children::{Children, Counted, FrameTotal};
pub use endings::Endings;
pub use frames::{Detail, Frame, Frames, StackFrame};
pub use locations::{Location, ObjectOffset};
pub use probe::probe;
pub use sampled_code::SampledCode;
pub use samples::{AlikeSamples, SampleReader, SampleRow};
pub use stacks::Stacks;
pub use tasks::{Task, Tasks};
pub use unnamed::unresolved_diagnostic;
