//! A command as data. It drives dispatch, locking, admission, `COMMAND` and the manual.

use super::approach::{Glance, Prefetch};
use super::key_spec::Keys;
pub use crate::acl::Categories;
use crate::config::Config;
use crate::keyspace::{LockedKeys, Sighting};
use crate::memory::Wanted;
use crate::resp::{Args, Reply};
use crate::table::{Hash, Key};

bitflags::bitflags! {
    #[derive(Clone, Copy, Default)]
    pub struct Flags: u64 {
        // Redis's flags, under its names and in its order.
        const WRITE = 1;
        const READONLY = 1 << 1;
        const DENYOOM = 1 << 2;
        const ADMIN = 1 << 3;
        const PUBSUB = 1 << 4;
        const NOSCRIPT = 1 << 5;
        const BLOCKING = 1 << 6;
        const LOADING = 1 << 7;
        const STALE = 1 << 8;
        const SKIP_MONITOR = 1 << 9;
        const SKIP_SLOWLOG = 1 << 10;
        const ASKING = 1 << 31;
        const FAST = 1 << 11;
        const NO_AUTH = 1 << 12;
        const NO_MANDATORY_KEYS = 1 << 13;
        const NO_ASYNC_LOADING = 1 << 14;
        const NO_MULTI = 1 << 15;
        const ALLOW_BUSY = 1 << 16;
        /// It locks every shard.
        const LOCKS_ALL = 1 << 17;
        /// It looks at every shard, one at a time.
        const VISITS_SHARDS = 1 << 18;
        /// It may add to the journal although it is not a write, so it waits out a pause.
        const MAY_WRITE = 1 << 19;
        /// It waits until heavy writes in progress have ended.
        const BARRIER = 1 << 20;
        /// It also locks the keys that the client watches.
        const UNWATCHES = 1 << 21;
        /// It also locks and needs whatever the queued commands do.
        const EXECUTES = 1 << 22;
        /// It runs at once inside `MULTI`.
        const UNQUEUED = 1 << 23;
        /// A RESP2 subscriber may send it.
        const SUBSCRIBED = 1 << 24;
        const DANGEROUS = 1 << 25;
        /// It runs other commands, so it keeps its locks to the end.
        const RUNS_COMMANDS = 1 << 26;
        /// Its first argument is a script, or the SHA-1 of one.
        const RUNS_SOURCE = 1 << 27;
        const RUNS_SHA = 1 << 28;
        /// An argument with a `*` may be a pattern that names further keys.
        const KEY_PATTERNS = 1 << 29;
        /// Its first argument is the name of a function.
        const RUNS_FUNCTION = 1 << 30;
        /// Its first argument is a key, and is all that it locks. The table works this out.
        const ONE_KEY = 1 << 32;
        /// It mostly makes its key's value longer. This only guides prefetching.
        const LENGTHENS = 1 << 33;
        /// It starts the queueing of a transaction.
        const STARTS_QUEUE = 1 << 34;
    }
}

impl Flags {
    pub const SHOWN: Self = Self::from_bits_retain(Self::LOCKS_ALL.bits() - 1).union(Self::ASKING);
    pub const JOURNALS: Self = Self::WRITE.union(Self::MAY_WRITE);
    pub const LOCKS_TO_WRITE: Self = Self::JOURNALS.union(Self::BARRIER);
    /// With any of these, the key specifications do not tell all that it locks.
    pub const LOCKS_MORE: Self = Self::LOCKS_ALL
        .union(Self::VISITS_SHARDS)
        .union(Self::UNWATCHES)
        .union(Self::RUNS_COMMANDS)
        .union(Self::KEY_PATTERNS);
    pub const RUNS_SCRIPT: Self = Self::RUNS_SOURCE
        .union(Self::RUNS_SHA)
        .union(Self::RUNS_FUNCTION);
}

/// A request with this many arguments takes about a millisecond.
pub(super) const MANY_WORDS: usize = 10_000;

/// Runs requests of one row and one locked key, up to one that it leaves to the handler. Returns how many are
/// done, and a bit for each that has changed something.
pub type Streak = fn(&mut LockedKeys, &[Resolved], &Config, &mut Reply) -> (usize, u64);

/// A row's place in the table.
pub type CommandId = usize;

#[derive(Clone, Copy)]
pub struct Command {
    /// In lower case. A subcommand's is `container|name`.
    pub name: &'static str,
    /// The number of words, the name included, or minus the least number.
    pub arity: i32,
    pub flags: Flags,
    pub keys: &'static [Keys],
    pub prefetch: Option<Prefetch>,
    pub glance: Option<Glance>,
    pub streak: Option<Streak>,
    pub syntax: &'static str,
    pub summary: &'static str,
    /// The catalog fills in the rest.
    pub id: CommandId,
    /// Two for a subcommand, else one.
    pub name_words: usize,
    /// The range of lengths at which a request is simple, as `dispatch::simple` has it.
    pub simple_words: (usize, usize),
    pub group: Group,
    pub subcommands: &'static [Command],
}

impl Command {
    #[inline]
    pub fn is(&self, any_of: Flags) -> bool {
        self.flags.intersects(any_of)
    }

    #[inline]
    pub fn takes(&self, words: usize) -> bool {
        let least = self.arity.unsigned_abs() as usize;
        words == least || (words > least && self.arity < 0)
    }

    #[inline]
    pub fn key_names<'a>(&self, request: Args<'a>) -> impl Iterator<Item = &'a [u8]> + use<'a> {
        self.keys.iter().flat_map(move |keys| keys.of(request))
    }

    /// The name as a user types it.
    pub fn title(&self) -> String {
        self.name.to_uppercase().replace('|', " ")
    }

    /// The first word of a request for it.
    #[inline]
    pub fn first_word(&self) -> &'static str {
        if self.name_words == 1 {
            self.name
        } else {
            self.name.split('|').next().unwrap_or_default()
        }
    }

    pub fn usage(&self) -> String {
        format!("{} {}", self.title(), self.syntax)
            .trim_end()
            .into()
    }

    pub fn categories(&self) -> Categories {
        let is_container = !self.subcommands.is_empty() && !self.takes(1);
        let mut categories = if is_container {
            Categories::empty()
        } else {
            self.group.categories
        };
        categories.set(
            Categories::READ,
            self.is(Flags::READONLY) && !self.is(Flags::RUNS_SCRIPT),
        );
        categories.set(Categories::WRITE, self.is(Flags::WRITE));
        categories.set(Categories::ADMIN, self.is(Flags::ADMIN));
        categories.set(Categories::FAST, self.is(Flags::FAST));
        categories.set(Categories::SLOW, !self.is(Flags::FAST));
        categories.set(Categories::BLOCKING, self.is(Flags::BLOCKING));
        categories.set(
            Categories::DANGEROUS,
            self.is(Flags::ADMIN | Flags::DANGEROUS),
        );
        categories
    }
}

#[derive(Clone, Copy, PartialEq)]
pub struct Group {
    pub heading: &'static str,
    /// Its name in `COMMAND DOCS`.
    pub name: &'static str,
    pub categories: Categories,
}

impl Group {
    pub const NONE: Self = Self::new("", "", Categories::empty());

    pub const fn new(heading: &'static str, name: &'static str, categories: Categories) -> Self {
        Self {
            heading,
            name,
            categories,
        }
    }
}

/// A request with its row.
#[derive(Clone, Copy)]
pub struct Resolved<'a> {
    pub command: &'static Command,
    pub request: Args<'a>,
    /// That of the key, if the row has just one.
    pub hash: Option<Hash>,
    /// Whether the request before it in its batch has that one key too.
    pub repeats_key: bool,
    pub sighting: Option<Sighting>,
    /// What the row's [`Prefetch`] has left, or zero.
    pub hint: u64,
    pub wanted: Wanted,
}

impl<'a> Resolved<'a> {
    #[inline(always)]
    pub fn new(command: &'static Command, request: Args<'a>) -> Self {
        let hash = match request.get(1) {
            Some(name) if command.is(Flags::ONE_KEY) => Some(Hash::of_bytes(name)),
            _ => None,
        };
        Self::with_hash(command, request, hash)
    }

    #[inline(always)]
    pub fn with_hash(command: &'static Command, request: Args<'a>, hash: Option<Hash>) -> Self {
        Self {
            command,
            request,
            hash,
            repeats_key: false,
            sighting: None,
            hint: 0,
            wanted: Wanted::default(),
        }
    }

    #[inline(always)]
    pub fn has_row_of(&self, other: &Self) -> bool {
        std::ptr::eq(self.command, other.command)
    }

    #[inline(always)]
    pub fn only_key(&self) -> Option<Key<'a>> {
        Some(Key {
            hash: self.hash?,
            name: self.request.get(1)?,
        })
    }
}
