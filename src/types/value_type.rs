//! What the rest of the server asks of any type of value.

use std::io;
use std::ops::Range;

use triomphe::Arc;

use crate::codec::{self, BASE_VERSION, Input, Output};
use crate::config::Packing;
use crate::memory::SharedBytes;

/// A value of one type. A small one is *packed* into plain bytes, which the keyspace may store right
/// beside its key. No bytes at all are the empty value. A large one has its type's own structure.
pub enum Form<L> {
    Packed(SharedBytes),
    Large(Arc<L>),
}

/// The same, borrowed from wherever it is stored.
pub enum View<'a, L> {
    Packed(&'a [u8]),
    Large(&'a L),
}

impl<L> Form<L> {
    #[inline(always)]
    pub fn view(&self) -> View<'_, L> {
        match self {
            Self::Packed(bytes) => View::Packed(bytes),
            Self::Large(large) => View::Large(large),
        }
    }

    pub(super) fn large(large: L) -> Self {
        Self::Large(Arc::new(large))
    }
}

impl<L> View<'_, L> {
    /// Whether both are the same storage, as a value and its unchanged clones are.
    pub fn is(self, other: Self) -> bool {
        match (self, other) {
            (Self::Packed(own), Self::Packed(other)) => std::ptr::eq(own, other),
            (Self::Large(own), Self::Large(other)) => std::ptr::eq(own, other),
            _ => false,
        }
    }
}

impl<L> Default for Form<L> {
    fn default() -> Self {
        Self::Packed(SharedBytes::new())
    }
}

impl<L> Clone for Form<L> {
    fn clone(&self) -> Self {
        match self {
            Self::Packed(bytes) => Self::Packed(bytes.clone()),
            Self::Large(large) => Self::Large(large.clone()),
        }
    }
}

impl<L> Default for View<'_, L> {
    fn default() -> Self {
        Self::Packed(&[])
    }
}

impl<L> Clone for View<'_, L> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<L> Copy for View<'_, L> {}

/// A few bytes to put into a packed value, which then has one more element. With none, it stays as it is.
#[derive(Default)]
pub struct Insertion {
    pub at: usize,
    pub bytes: [u8; 8],
    pub len: usize,
}

/// Takes the words of one command.
pub type Emit<'a> = &'a mut dyn FnMut(&[&[u8]]);

/// Emits `command key word...` as often as it takes. Words that come in pairs stay together.
pub fn emit_in_batches(
    command: &[u8],
    key: &[u8],
    mut words: impl Iterator<Item = Vec<u8>>,
    emit: Emit,
) {
    const WORDS_PER_COMMAND: usize = 1024;
    loop {
        let batch: Vec<_> = words.by_ref().take(WORDS_PER_COMMAND).collect();
        if batch.is_empty() {
            return;
        }
        emit(
            &[command, key]
                .into_iter()
                .chain(batch.iter().map(Vec::as_slice))
                .collect::<Vec<_>>(),
        );
    }
}

/// Parts of a value that have passed their own deadlines, and have been removed.
#[derive(Default)]
pub struct ExpiredParts {
    /// The command that removes such parts, given the key and their names.
    pub command: &'static str,
    /// The letter of the event's class, and its name.
    pub event: (u8, &'static str),
    pub names: Vec<Vec<u8>>,
}

/// Implemented for each type's [`Form`].
pub trait ValueType: Sized {
    type Large: Clone;

    /// What `TYPE` answers.
    const NAME: &'static str;
    /// What people call several.
    const PLURAL: &'static str;
    /// Whether a key lives on when its value has nothing left.
    const MAY_BE_EMPTY: bool = false;
    /// The oldest version of the compact snapshot that has this type.
    const COMPACT_VERSION: u32 = 1;

    /// Its bytes, or its elements.
    fn len(value: View<Self::Large>) -> usize;

    /// What `OBJECT ENCODING` answers.
    fn encoding(value: View<Self::Large>) -> &'static str;

    fn heap_bytes(large: &Self::Large) -> usize;

    /// About how many allocations freeing it takes.
    fn allocations(large: &Self::Large) -> usize;

    /// Moves some of its allocations, in an order of its own, out of half-empty slabs. Returns
    /// whether there are later ones.
    fn defragment(_: &mut Self::Large, _allocations: Range<usize>) -> bool {
        false
    }

    /// The oldest RDB version that can hold it.
    fn rdb_version(_: View<Self::Large>) -> u32 {
        BASE_VERSION
    }

    /// The byte that announces it in this file.
    fn rdb_type(value: View<Self::Large>, output: &Output) -> u8;

    fn write(value: View<Self::Large>, output: &mut Output) -> io::Result<()>;

    /// Reads nothing, and returns `None`, if the byte announces another type.
    fn read(rdb_type: u8, input: &mut Input, packing: Packing) -> codec::Result<Option<Self>>;

    /// Emits commands that make a missing key hold the value on any Redis or Valkey.
    fn rebuild(value: View<Self::Large>, key: &[u8], emit: Emit);

    /// The type's own statistic, which the keyspace adds up over its keys for `INFO`.
    #[inline(always)]
    fn statistic(_: View<Self::Large>) -> usize {
        0
    }

    /// No part of the value expires before this.
    fn next_deadline(_: View<Self::Large>) -> Option<i64> {
        None
    }

    /// Removes about `limit` of the parts whose deadline is before `now`.
    fn expire_parts(&mut self, _now: i64, _limit: usize) -> ExpiredParts {
        ExpiredParts::default()
    }
}
