//! `docs/commands.md`, made from the command table.

use std::fmt::Write;

use crate::dispatch::catalog::Catalog;

const INTRODUCTION: &str = "\
# Commands

These commands take the arguments and give the replies of Redis 8.8, apart from the cases in
[compatibility.md](compatibility.md). [recipes.md](recipes.md) shows those that only Tallybit has.

This page is generated from the command table: `cargo run --example reference > docs/commands.md`.
";

pub fn reference(catalog: &Catalog) -> String {
    let mut page = String::from(INTRODUCTION);
    for group in catalog.commands.chunk_by(|a, b| a.group == b.group) {
        _ = writeln!(
            page,
            "\n## {}\n\n| Command | What it does |\n|---|---|",
            group[0].group.heading
        );
        for command in group
            .iter()
            .flat_map(|command| std::iter::once(command).chain(command.subcommands))
        {
            if command.subcommands.is_empty() || command.takes(1) {
                _ = writeln!(
                    page,
                    "| `{}` | {} |",
                    command.usage().replace('|', "\\|"),
                    command.summary
                );
            }
        }
    }
    page
}
