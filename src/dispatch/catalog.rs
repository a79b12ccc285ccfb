//! Finding a request's row.

use std::sync::OnceLock;

use bytes::Bytes;

use super::error::{CommandError, Outcome, echo};
use super::names::Names;
use super::spec::Command;
use super::unsupported::left_out;
use crate::resp::Args;

#[derive(Debug, thiserror::Error)]
#[error("rename-command: {0}")]
pub struct UnknownRename(String);

pub struct Catalog {
    /// Without subcommands, in the order of the manual.
    pub commands: &'static [Command],
    /// By the names that clients use, which `rename-command` may have changed.
    names: Names,
    /// The commands that clients can reach.
    pub enabled: Vec<&'static Command>,
    /// The reply that describes those, in RESP2 and in RESP3. Some clients ask on every connection.
    pub descriptions: [OnceLock<Bytes>; 2],
}

impl Catalog {
    /// A container's subcommands follow it among the rows.
    pub fn new(
        rows: &'static [Command],
        renames: &[(String, String)],
    ) -> Result<Self, UnknownRename> {
        let nested = rows
            .chunk_by(|_, next| next.name_words == 2)
            .map(|rows| Command {
                subcommands: &rows[1..],
                ..rows[0]
            });
        let commands: &[Command] = nested.collect::<Vec<_>>().leak();
        let mut names: Vec<_> = commands
            .iter()
            .map(|command| (command.name, command))
            .collect();
        for (from, to) in renames {
            if names.iter().any(|(name, _)| name.eq_ignore_ascii_case(to)) {
                return Err(UnknownRename(format!("{to:?} is already a command")));
            }
            match names.iter().position(|(name, _)| name == from) {
                Some(index) if to.is_empty() => _ = names.remove(index),
                Some(index) => names[index].0 = to,
                None if left_out(from.as_bytes()).is_none() => {
                    return Err(UnknownRename(format!("there is no command {from:?}")));
                }
                None => {}
            }
        }
        Ok(Self {
            commands,
            names: Names::new(&names),
            enabled: names.iter().map(|&(_, command)| command).collect(),
            descriptions: Default::default(),
        })
    }

    #[inline(always)]
    pub fn find(&self, name: &[u8]) -> Option<&'static Command> {
        self.names.find(name)
    }

    /// Every row, subcommands included.
    pub fn rows(&self) -> impl Iterator<Item = &'static Command> + use<> {
        self.commands
            .iter()
            .flat_map(|command| std::iter::once(command).chain(command.subcommands))
    }

    /// A row by its own name, whatever clients have to call it.
    pub fn row(&self, name: &[u8]) -> Option<&'static Command> {
        self.rows()
            .find(|command| command.name.as_bytes().eq_ignore_ascii_case(name))
    }

    /// The row of a request's command or subcommand. Its arity has not been checked.
    #[inline(always)]
    pub fn resolve(&self, request: Args) -> Option<&'static Command> {
        let command = self.find(request.get(0)?)?;
        match request.get(1) {
            Some(word) if !command.subcommands.is_empty() => {
                command.subcommands.iter().find(|sub| {
                    sub.name.as_bytes()[command.name.len() + 1..].eq_ignore_ascii_case(word)
                })
            }
            _ => Some(command),
        }
    }

    /// The error for a request that has no row.
    #[cold]
    pub fn unknown(&self, request: Args) -> CommandError {
        let name = request.get(0).unwrap_or_default();
        if let (Some(_), Some(word)) = (self.find(name), request.get(1)) {
            return format!(
                "unknown subcommand '{}'. Try {} HELP.",
                echo(word),
                echo(name).to_uppercase()
            )
            .into();
        }
        let mut shown = String::new();
        for word in request.after(1) {
            let Some(room @ 1..) = 128usize.checked_sub(shown.len()) else {
                break;
            };
            shown += &format!("'{}' ", echo(&word[..word.len().min(room)]));
        }
        let lead = if shown.is_empty() {
            ""
        } else {
            ", with args beginning with: "
        };
        format!("unknown command '{}'{lead}{shown}", echo(name)).into()
    }
}

#[inline]
pub fn check_arity(command: &Command, request: Args) -> Outcome {
    if command.takes(request.len()) {
        Ok(())
    } else {
        Err(CommandError::Arity(command.name).into())
    }
}
