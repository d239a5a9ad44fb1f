//! pprof: one protobuf message, in which everything refers to everything else by id.

mod fields;
mod locations;
pub mod proto;
mod reader;
mod values;

pub(crate) use fields::could_begin;
pub(crate) use reader::read;
pub use values::value_type_of;
