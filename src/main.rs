fn main() -> std::process::ExitCode {
    tallybit::unstable::main()
}
