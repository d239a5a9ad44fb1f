//! Turns addresses in Linux profiles into symbols, source lines and stacks.
//!
//! The caller tracks which object is mapped where, describes it with an [`ObjectSpec`], and asks
//! the [`Object`] about offsets in it. This crate finds the files, checks that they are the ones
//! that were profiled, and reads each kind of table on first use. Nothing here fails: what cannot
//! be resolved is `None`, and the object's [`Problem`] says why.
//!
//! ```
//! use perfql_symbols::{ObjectSpec, Origin, SymbolOptions, Symbolizer};
//!
//! let symbolizer = Symbolizer::new(SymbolOptions::from_env());
//! let spec = ObjectSpec::Named { name: "bpf_prog_filter".into(), size: 64 };
//! let object = symbolizer.object(&spec, &Origin::default());
//! let symbol = object.symbol_at(10, None).unwrap();
//! assert_eq!(object.name(symbol), "bpf_prog_filter");
//! ```

mod binary;
mod build_id;
mod bytes;
mod calls;
mod container;
mod debuginfod;
mod demangle;
mod disassembly;
mod dwarf;
mod elf;
mod evidence;
mod go;
mod host;
mod jit;
mod kallsyms;
mod keeping;
mod kept;
mod kernel;
mod layout;
mod margin;
mod matching;
mod names;
mod object;
mod options;
mod overlaps;
mod problem;
mod rule_finder;
mod search;
mod source;
mod sources;
mod spec;
mod starts;
mod symbolizer;
mod table;
mod text;
mod unwind;
mod unwinder;
mod weak_cache;

pub use crate::debuginfod::{DownloadLimits, DownloadSettings};
pub use crate::demangle::{demangle_name, demangle_signature};
pub use crate::disassembly::{Flow, Instruction, InstructionSet, Reference, Speller};
pub use crate::evidence::Evidence;
pub use crate::jit::JitCode;
pub use crate::kallsyms::parse_kallsyms;
pub use crate::keeping::Lookup;
pub use crate::kept::{KeptObject, KeptObjects, ListedCode, ObjectKey};
pub use crate::margin::Margin;
pub use crate::object::Object;
pub use crate::options::{Announcer, SymbolOptions};
pub use crate::overlaps::Overlaps;
pub use crate::problem::{Problem, ProblemKind};
pub use crate::source::{SourceFrame, SourceLine, Stretch};
pub use crate::spec::{ObjectSpec, Origin};
pub use crate::symbolizer::Symbolizer;
pub use crate::table::{SymbolId, SymbolTable};
pub use crate::unwinder::{AARCH64_LINK_REGISTER, MAX_UNWIND_DEPTH, Mapped, Unwinder};
#[doc(hidden)]
pub use crate::weak_cache::WeakCache;
