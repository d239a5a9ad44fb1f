//! Every integration test, in one binary, because linking DataFusion is slow.

mod builder;
mod comparing;
mod decoder;
mod embedding;
mod engine;
mod formats;
mod header_round_trip;
mod header_tables;
mod host_events;
mod host_tables;
mod lanes;
mod layout;
mod memory;
mod mutations;
mod packing;
mod page;
mod record;
mod released;
mod report;
mod serving;
mod shell;
mod sql;
mod views;
mod wall_time;

/// The command under test.
pub fn perfql() -> perfql_tests::Run {
    perfql_tests::Run::new(env!("CARGO_BIN_EXE_perfql-under-test"))
}
