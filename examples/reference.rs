//! Prints `docs/commands.md`.

fn main() {
    print!("{}", tallybit::unstable::command_reference());
}
