//! One command at work: what its handler is given, and what happens around every handler.

use super::caller::{Caller, Origin};
use super::error::{CommandError, Outcome, ensure};
use super::observe;
use super::row::{Command, Flags};
use crate::keyspace::{Access, Key};
use crate::resp::{Args, Reply};
use crate::state::{Condition, Count};
use crate::text::{parse_double, parse_integer};
use crate::value::Str;
use crate::value::string::StrView;

/// The most that `proto-max-bulk-len` can be.
const LONGEST_STRING: usize = 4 << 30;

pub struct Call<'a, 'k> {
    pub command: &'static Command,
    pub request: Args<'a>,
    /// The arguments that the handler has not yet taken.
    pub args: Args<'a>,
    pub db: &'a mut Access<'k>,
    pub reply: &'a mut Reply,
    pub caller: &'a mut Caller,
    /// Unless the handler sets this, a request that changed a key is journalled as it came.
    pub is_journalled: bool,
}

/// A word in capitals, to match on. One too long to be a keyword is empty.
pub struct Keyword {
    letters: [u8; 20],
    len: usize,
}

impl Keyword {
    #[inline]
    pub fn new(word: &[u8]) -> Self {
        let mut keyword = Self {
            letters: [0; 20],
            len: if word.len() <= 20 { word.len() } else { 0 },
        };
        keyword
            .letters
            .iter_mut()
            .zip(word)
            .for_each(|(letter, byte)| *letter = byte.to_ascii_uppercase());
        keyword
    }
}

impl std::ops::Deref for Keyword {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.letters[..self.len]
    }
}

#[inline]
pub fn integer(word: &[u8]) -> Outcome<i64> {
    if let Some(number) = parse_integer(word) {
        Ok(number)
    } else {
        Err(CommandError::NotInteger)
    }
}

#[inline]
pub fn double(word: &[u8]) -> Outcome<f64> {
    if let Some(number) = parse_double(word) {
        Ok(number)
    } else {
        Err(CommandError::NotFloat)
    }
}

impl<'a> Call<'a, '_> {
    #[inline(always)]
    pub fn word(&mut self) -> Outcome<&'a [u8]> {
        if let Some(word) = self.args.next() {
            Ok(word)
        } else {
            Err(CommandError::Syntax)
        }
    }

    #[inline(always)]
    pub fn key(&mut self) -> Outcome<Key<'a>> {
        self.word().map(Key::new)
    }

    #[inline]
    pub fn integer(&mut self) -> Outcome<i64> {
        integer(self.word()?)
    }

    /// An integer from `least` up. Anything else gets the given error.
    pub fn at_least(&mut self, least: usize, error: &'static str) -> Outcome<usize> {
        let number = parse_integer(self.word()?).and_then(|number| usize::try_from(number).ok());
        number.filter(|&number| number >= least).ok_or(error.into())
    }

    #[inline]
    pub fn keyword(&mut self) -> Option<Keyword> {
        self.args.next().map(Keyword::new)
    }

    /// Takes the next argument if it is this keyword.
    #[inline]
    pub fn accept(&mut self, keyword: &str) -> bool {
        let is_next = self
            .args
            .get(0)
            .is_some_and(|word| word.eq_ignore_ascii_case(keyword.as_bytes()));
        is_next && self.args.next().is_some()
    }

    #[inline]
    pub fn end(&self) -> Outcome {
        ensure(self.args.is_empty(), CommandError::Syntax)
    }

    pub fn arity_error(&self) -> CommandError {
        CommandError::Arity(self.command.name)
    }

    /// An argument that names a database.
    pub fn database(&self, word: &[u8]) -> Outcome<usize> {
        let number = i32::try_from(integer(word)?)
            .map_err(|_| "value is out of range, value must between -2147483648 and 2147483647")?;
        let number = u32::try_from(number)
            .ok()
            .filter(|&number| number < self.caller.config.databases);
        Ok(number.ok_or("DB index is out of range")? as usize)
    }

    #[inline]
    pub fn longest_string(&self) -> usize {
        if self.caller.origin == Origin::Client {
            self.caller.config.proto_max_bulk_len.0
        } else {
            LONGEST_STRING
        }
    }

    /// Journals these words in place of the request.
    pub fn journal<const N: usize>(&mut self, words: [&[u8]; N]) {
        self.is_journalled = true;
        self.db.journal(words);
    }

    /// Journals what a key now holds, for a result that not every replica could compute.
    pub fn journal_value(&mut self, key: Key) {
        self.is_journalled = true;
        if self.db.effects().is_some() {
            let (db, item) = (self.db.ledger.db, self.db.peek(key));
            let (value, deadline) = (
                item.map(|item| item.value.clone()),
                item.and_then(|item| item.deadline),
            );
            if let Some(effects) = self.db.effects() {
                effects.replace(db, key.name, value.as_ref());
                deadline.inspect(|&deadline| effects.deadline(db, key.name, deadline));
            }
        }
    }
}

/// Replies with part of a string. A long one is sent as the socket takes it.
#[inline]
pub fn write_string(reply: &mut Reply, string: &Str, range: std::ops::Range<usize>) {
    match string.view() {
        StrView::Flat(bytes) if !reply.is_backed_up() => reply.bulk(&bytes[range]),
        _ => {
            let string = string.clone();
            reply.stream(range, move |start, out| string.read(start, out));
        }
    }
}

/// Runs a command whose keys are locked, journals it, and accounts for it. An error has been
/// written as the reply, and is also returned.
#[inline]
pub fn invoke(
    command: &'static Command,
    request: Args,
    db: &mut Access,
    reply: &mut Reply,
    caller: &mut Caller,
) -> Result<(), String> {
    let (started, writes) = (caller.tick, db.ledger.writes);
    let is_monitored =
        caller.conditions.contains(Condition::MONITORED) && !command.is(Flags::ADMIN);
    // A script shows before the commands that it runs.
    if is_monitored && command.is(Flags::SKIP_MONITOR) {
        observe::tell_monitors(caller, command, request, db.ledger.db);
    }
    db.reading = !command.is(Flags::LOCKS_TO_WRITE);
    let args = request.after(command.name_words);
    let mut call = Call {
        command,
        request,
        args,
        db,
        reply,
        caller,
        is_journalled: false,
    };
    let outcome = (command.handler)(&mut call);
    if !call.is_journalled && db.ledger.writes != writes {
        let word = |at| {
            if at == 0 {
                command.name.as_bytes()
            } else {
                request.get(at).unwrap_or_default()
            }
        };
        db.journal((0..request.len()).map(word));
    }
    let clock = &caller.state.clock;
    caller.tick = clock.raw();
    let nanoseconds = clock.delta_as_nanos(started, caller.tick);
    caller.tally.count(command.id, Count::Calls, 1);
    caller
        .tally
        .count(command.id, Count::Nanoseconds, nanoseconds);
    if observe::may_be_slow(&caller.config, nanoseconds) {
        observe::note_duration(caller, command, request, nanoseconds);
    }
    if is_monitored && !command.is(Flags::SKIP_MONITOR) {
        observe::tell_monitors(caller, command, request, db.ledger.db);
    }
    outcome.map_err(|error| {
        caller.tally.count(command.id, Count::Failed, 1);
        write_error(reply, caller, error)
    })
}

#[cold]
pub fn write_error(reply: &mut Reply, caller: &Caller, error: impl ToString) -> String {
    let text = error.to_string();
    caller.state.stats.note_error(&text);
    reply.error(&text);
    text
}
