fn main() -> std::process::ExitCode {
    foresail::run()
}
