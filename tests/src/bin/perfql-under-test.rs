//! The `perfql` command again: cargo gives a test only the binaries of its own package.

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    perfql::run()
}
