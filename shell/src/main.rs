fn main() -> std::process::ExitCode {
    perfql::run()
}
