//! A row of the command table. It drives dispatch, locking, admission, `COMMAND` and the manual.

use super::call::Call;
use super::error::Outcome;
use crate::resp::Args;
use crate::text::parse_integer;

bitflags::bitflags! {
    #[derive(Clone, Copy, Default)]
    pub struct Flags: u32 {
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
        const FAST = 1 << 11;
        const NO_AUTH = 1 << 12;
        const NO_MANDATORY_KEYS = 1 << 13;
        const NO_ASYNC_LOADING = 1 << 14;
        const NO_MULTI = 1 << 15;
        const ALLOW_BUSY = 1 << 16;

        /// It locks every shard.
        const WHOLE = 1 << 17;
        /// It may add to the journal although it is not a write, so it waits out a pause.
        const MAY_WRITE = 1 << 18;
        /// It waits until heavy writes in progress have ended.
        const BARRIER = 1 << 19;
        /// It also locks the keys that the client watches.
        const UNWATCHES = 1 << 20;
        /// It also locks and needs whatever the queued commands do.
        const EXECUTES = 1 << 21;
        /// It runs at once inside `MULTI`.
        const UNQUEUED = 1 << 22;
        /// A RESP2 subscriber may send it.
        const SUBSCRIBED = 1 << 23;
        const DANGEROUS = 1 << 24;
        /// It runs other commands, so it keeps its locks to the end.
        const NESTS = 1 << 25;
        /// What to prefetch: the member after the key, the last argument as a member, the bit
        /// whose offset follows the key, the first field, or the ranks after the key.
        const FETCH_MEMBER = 1 << 26;
        const FETCH_LAST = 1 << 27;
        const FETCH_BIT = 1 << 28;
        const FETCH_FIELD = 1 << 29;
const FETCH_RISING = 1 << 30;
const FETCH_FALLING = 1 << 31;
    }
}

impl Flags {
    pub const SHOWN: Self = Self::from_bits_retain(Self::WHOLE.bits() - 1);
    pub const LOCKS_TO_WRITE: Self = Self::WRITE.union(Self::MAY_WRITE).union(Self::BARRIER);
}

/// Where some of a command's keys are, and what it does with them in Redis's terms.
#[derive(Clone, Copy)]
pub struct Keys {
    pub usage: &'static str,
    pub start: usize,
    pub extent: Extent,
    pub step: usize,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Extent {
    /// This many.
    Fixed(usize),
    /// Up to the end, but for this many arguments.
    AllBut(usize),
    /// The argument at `start` says how many follow it.
    Counted,
}

pub const fn key(start: usize, usage: &'static str) -> Keys {
    Keys {
        usage,
        start,
        extent: Extent::Fixed(1),
        step: 1,
    }
}

pub const fn keys_from(start: usize, usage: &'static str) -> Keys {
    Keys {
        extent: Extent::AllBut(0),
        ..key(start, usage)
    }
}

pub const fn counted(start: usize, usage: &'static str) -> Keys {
    Keys {
        extent: Extent::Counted,
        ..key(start, usage)
    }
}

pub const READ: Keys = key(1, "RO access");
pub const PEEK: Keys = key(1, "RO");
pub const CHANGE: Keys = key(1, "RW update");
pub const EXCHANGE: Keys = key(1, "RW access update");
pub const REPLACE: Keys = key(1, "OW update");
pub const REMOVE: Keys = key(1, "RW delete");
pub const TAKE: Keys = key(1, "RW access delete");

impl Keys {
    /// The keys in a request. A bad count gives as many as there are; the handler refuses it.
    #[inline]
    pub fn of<'a>(&self, request: Args<'a>) -> impl Iterator<Item = &'a [u8]> + use<'a> {
        let rest = request.after(self.start);
        let words = match self.extent {
            Extent::Fixed(count) => rest.first(count),
            Extent::AllBut(count) => rest.first(rest.len().saturating_sub(count)),
            Extent::Counted => {
                let count = rest
                    .get(0)
                    .and_then(parse_integer)
                    .and_then(|count| usize::try_from(count).ok());
                rest.after(1)
                    .first(count.unwrap_or(0).saturating_mul(self.step))
            }
        };
        words.step_by(self.step)
    }
}

pub type Handler = fn(&mut Call) -> Outcome;

#[derive(Clone, Copy)]
pub struct Command {
    /// In lower case. A subcommand's is `container|name`.
    pub name: &'static str,
    /// The number of words, the name included, or minus the least number.
    pub arity: i32,
    pub flags: Flags,
    pub keys: &'static [Keys],
    pub handler: Handler,
    pub syntax: &'static str,
    pub summary: &'static str,
    /// The catalog fills in the rest.
    pub id: usize,
    /// Two for a subcommand, else one.
    pub name_words: usize,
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
        if self.arity < 0 {
            words >= self.arity.unsigned_abs() as usize
        } else {
            words == self.arity as usize
        }
    }

    /// The name as a user types it.
    pub fn title(&self) -> String {
        self.name.to_uppercase().replace('|', " ")
    }

    pub fn usage(&self) -> String {
        format!("{} {}", self.title(), self.syntax)
            .trim_end()
            .into()
    }
}

#[derive(Clone, Copy, PartialEq)]
pub struct Group {
    pub heading: &'static str,
    /// Its names in `COMMAND DOCS`, and as an access-control category.
    pub name: &'static str,
    pub category: &'static str,
}

impl Group {
    pub const fn new(heading: &'static str, name: &'static str, category: &'static str) -> Self {
        Self {
            heading,
            name,
            category,
        }
    }
}

/// Rows of the form `"name" arity [flags] [keys] handler, "syntax" "summary";`
macro_rules! rows {
    ($($name:literal $arity:literal [$($flag:ident)*] [$($keys:expr),*] $handler:expr, $syntax:literal $summary:literal;)+) => {
        &[$($crate::command::row::Command {
            name: $name,
            arity: $arity,
            flags: $crate::command::row::Flags::empty()$(.union($crate::command::row::Flags::$flag))*,
            keys: &[$($keys),*],
            handler: $handler,
            syntax: $syntax,
            summary: $summary,
            id: 0,
            name_words: 1,
            group: $crate::command::row::Group::new("", "", ""),
            subcommands: &[],
        },)+]
    };
}
pub(super) use rows;
