//! Tests against binutils, perf, the C library's unwinder, and inputs whose answers are known.

mod debuginfod;
mod demangling;
mod elf;
mod finding;
mod jit;
mod kernel;
mod lines;
mod perf;
mod support;
mod unwinding;
