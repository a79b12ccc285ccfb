//! One command at work: what its handler is given, and how that journals its effects.

use super::client_state::{ClientState, Origin};
use super::error::Outcome;
use super::spec::Command;
use crate::keyspace::{Item, Key, LockedKeys};
use crate::resp::{Args, Reply};
use crate::table::Hash;
use crate::types::Emit;

/// The most that `proto-max-bulk-len` can be.
const LONGEST_STRING: usize = 4 << 30;

pub type Handler = fn(&mut Call) -> Outcome;

/// A request under the command's own name, whatever clients have to call it.
#[inline]
pub fn canonical<'a>(
    command: &Command,
    request: Args<'a>,
) -> impl ExactSizeIterator<Item = &'a [u8]> + use<'a> {
    let name = command.first_word().as_bytes();
    request
        .enumerate()
        .map(move |(position, word)| if position == 0 { name } else { word })
}

pub struct Call<'a, 'k> {
    pub command: &'static Command,
    pub request: Args<'a>,
    /// The arguments that the handler has not yet taken.
    pub args: Args<'a>,
    /// That of the first argument, if it is known.
    pub hash: Option<Hash>,
    /// What the row's prefetch has left, if it ran. Other commands may have run since.
    pub hint: u64,
    pub keys: &'a mut LockedKeys<'k>,
    pub reply: &'a mut Reply,
    pub client: &'a mut ClientState,
    /// For a command that runs others, by `CommandId`.
    pub handlers: &'static [Handler],
    /// Unless the handler sets this, a request that changed a key is journalled as it came.
    pub is_journalled: bool,
}

/// Emits commands that make a key hold what it does, on any server.
pub fn rebuild(key: Key, item: Option<Item>, emit: Emit) {
    emit(&[b"DEL", key.name]);
    let Some(item) = item else { return };
    item.value().rebuild(key.name, emit);
    if let Some(deadline) = item.deadline() {
        emit(&[
            b"PEXPIREAT",
            key.name,
            itoa::Buffer::new().format(deadline).as_bytes(),
        ]);
    }
}

impl Call<'_, '_> {
    #[inline]
    pub fn longest_string(&self) -> usize {
        if self.client.origin == Origin::Client {
            self.client.config.proto_max_bulk_len.0
        } else {
            LONGEST_STRING
        }
    }

    /// Journals these words in place of the request.
    pub fn journal<const N: usize>(&mut self, words: [&[u8]; N]) {
        self.is_journalled = true;
        self.keys.journal(words);
    }

    /// Journals what a key now holds, in place of the request.
    pub fn journal_value(&mut self, key: Key) {
        self.is_journalled = true;
        let db = self.keys.settings.db_index;
        if self.keys.effects().is_some() {
            self.keys.record_with(key, |effects, item| {
                rebuild(key, item, &mut |words| effects.command(db, words))
            });
        }
    }

    /// Journals a request that only Tallybit is sure to know, and that has stored `destination`.
    /// While another kind of server follows the stream, that gets what `translate` emits.
    pub fn journal_native(&mut self, destination: Key, translate: impl FnOnce(Option<Item>, Emit)) {
        self.is_journalled = true;
        self.client.has_run_native = true;
        let db = self.keys.settings.db_index;
        let request = canonical(self.command, self.request);
        let is_wanted = self.client.origin == Origin::Client
            && self.client.node.keyspace.journal.has_foreign_replicas();
        let Some(effects) = self.keys.effects() else {
            return;
        };
        if is_wanted {
            self.keys.record_with(destination, |effects, item| {
                effects.translated_command(db, request, |emit| translate(item, emit))
            });
        } else {
            effects.native_command(db, request);
        }
    }
}
