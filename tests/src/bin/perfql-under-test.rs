//! The `perfql` command again: cargo gives a test only the binaries of its own package.

fn main() -> std::process::ExitCode {
    perfql::run()
}
