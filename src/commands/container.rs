//! What every command with subcommands has.

use crate::commands::prelude::*;

/// The container's own handler. Its arity asks for a subcommand, which has a row of its own.
pub fn bare(call: &mut Call) -> Outcome {
    Err(call.arity_error().into())
}

pub fn help(call: &mut Call) -> Outcome {
    let name = call.command.name.trim_end_matches("|help");
    let subcommands = call
        .client
        .catalog
        .row(name.as_bytes())
        .map_or(&[][..], |container| container.subcommands);
    call.reply.array(1 + 2 * subcommands.len());
    call.reply.status(format_args!(
        "{} <subcommand> [<arg> [value] [opt] ...]. Subcommands are:",
        name.to_uppercase()
    ));
    for subcommand in subcommands {
        call.reply.status(&subcommand.usage()[name.len() + 1..]);
        call.reply
            .status(format_args!("    {}", subcommand.summary));
    }
    Ok(())
}

/// The error for a subcommand with arguments that it does not take.
pub fn misuse(call: &Call) -> Failure {
    let [container, subcommand] = [0, 1].map(|at| echo(call.request.get(at).unwrap_or_default()));
    format!(
        "unknown subcommand or wrong number of arguments for '{subcommand}'. Try {} HELP.",
        container.to_uppercase()
    )
    .into()
}
