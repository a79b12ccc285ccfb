//! Finding a request's row.

use hashbrown::HashTable;

use super::error::{CommandError, Outcome, echo};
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
    names: HashTable<Name>,
}

/// A name's length, and its first and last bytes in lower case. Up to 16 bytes, that is all of it.
#[derive(Clone, Copy, PartialEq)]
struct Spelling(usize, [u64; 2]);

impl Spelling {
    const WHOLE: usize = 16;

    #[inline]
    fn of(name: &[u8]) -> Self {
        let ends = if let (Some(first), Some(last)) = (name.first_chunk(), name.last_chunk()) {
            [*first, *last].map(u64::from_le_bytes)
        } else if let (Some(first), Some(last)) = (name.first_chunk(), name.last_chunk()) {
            [*first, *last].map(|end| u32::from_le_bytes(end).into())
        } else {
            [
                name.iter()
                    .fold(0, |word, &byte| word << 8 | u64::from(byte)),
                0,
            ]
        };
        Self(name.len(), ends.map(lowercase))
    }

    /// The table's contents are fixed, so its hash needs no secret.
    #[inline]
    fn hash(self) -> u64 {
        let mixed = (self.1[0] ^ self.1[1].rotate_left(29)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        mixed ^ mixed >> 40
    }
}

/// Eight bytes at once. The top bit of each sum says whether the byte has reached that letter.
#[inline]
fn lowercase(word: u64) -> u64 {
    const EACH: u64 = u64::MAX / 0xff;
    let reaches = |letter: u8| (word & (0x7f * EACH)) + u64::from(0x80 - letter) * EACH;
    word | (reaches(b'A') & !reaches(b'Z' + 1) & !word & (0x80 * EACH)) >> 2
}

struct Name {
    spelling: Spelling,
    text: String,
    command: &'static Command,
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
        let mut catalog = Self {
            commands: nested.collect::<Vec<_>>().leak(),
            names: HashTable::new(),
        };
        catalog
            .commands
            .iter()
            .for_each(|command| catalog.add_name(command.name, command));
        for (from, to) in renames {
            if catalog.find(to.as_bytes()).is_some() {
                return Err(UnknownRename(format!("{to:?} is already a command")));
            }
            match catalog
                .names
                .find_entry(Spelling::of(from.as_bytes()).hash(), |name| {
                    name.text == *from
                })
                .map(|entry| entry.remove().0)
            {
                Ok(Name { command, .. }) if !to.is_empty() => catalog.add_name(to, command),
                Err(_) if left_out(from.as_bytes()).is_none() => {
                    return Err(UnknownRename(format!("there is no command {from:?}")));
                }
                _ => {}
            }
        }
        Ok(catalog)
    }

    fn add_name(&mut self, name: &str, command: &'static Command) {
        let name = Name {
            spelling: Spelling::of(name.as_bytes()),
            text: name.into(),
            command,
        };
        self.names
            .insert_unique(name.spelling.hash(), name, |name| name.spelling.hash());
    }

    #[inline(always)]
    pub fn find(&self, name: &[u8]) -> Option<&'static Command> {
        let spelling = Spelling::of(name);
        let is_it = |own: &Name| {
            own.spelling == spelling
                && (name.len() <= Spelling::WHOLE || own.text.as_bytes().eq_ignore_ascii_case(name))
        };
        self.names
            .find(spelling.hash(), is_it)
            .map(|name| name.command)
    }

    /// Every row, subcommands included.
    pub fn rows(&self) -> impl Iterator<Item = &'static Command> + use<> {
        self.commands
            .iter()
            .flat_map(|command| std::iter::once(command).chain(command.subcommands))
    }

    /// The commands that clients can reach.
    pub fn enabled(&self) -> Vec<&'static Command> {
        let mut commands: Vec<_> = self.names.iter().map(|name| name.command).collect();
        commands.sort_by_key(|command| command.id);
        commands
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
        Err(CommandError::Arity(command.name))
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_capitals_are_lowered() {
        for byte in 0..=255u8 {
            let bytes = [byte, b'Z', 0xff, byte, b'@', 0, b'[', byte];
            assert_eq!(
                super::lowercase(u64::from_le_bytes(bytes)).to_le_bytes()[..],
                bytes.to_ascii_lowercase()
            );
        }
    }
}
