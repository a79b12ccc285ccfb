//! Field names that many hashes have. Each is stored once, and a packed hash has two bytes for it.
//!
//! A name earns a slot by being given to hash after hash, and keeps it for the life of the process.
//! Hashes from before then keep its text. The codes never leave memory.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use crate::table::Key;

const SLOTS: usize = 2048;
const LENGTHS: std::ops::RangeInclusive<usize> = 2..=64;
/// No element starts with this byte or a higher one.
const MARK: u8 = 0xf0;
/// One use in this many is a vote, so that threads seldom write to the same line.
const USES_PER_VOTE: u8 = 8;
const VOTES_NEEDED: u32 = 4;
const COUNT: u32 = 0xff;

static NAMES: [OnceLock<Box<[u8]>>; SLOTS] = [const { OnceLock::new() }; SLOTS];
/// Some bits of a candidate's hash, above its lead over the other names that vote here.
static VOTES: [AtomicU32; SLOTS] = [const { AtomicU32::new(0) }; SLOTS];

pub type Code = [u8; 2];

#[inline(always)]
pub fn is_code(first: u8) -> bool {
    first >= MARK
}

#[inline(always)]
pub fn text_of(code: Code) -> &'static [u8] {
    NAMES[usize::from(u16::from_be_bytes(code)) % SLOTS]
        .get()
        .expect("only a filled slot has a code")
}

#[inline(always)]
fn code_at(slot: usize) -> Code {
    (u16::from(MARK) << 8 | slot as u16).to_be_bytes()
}

/// The slots that a name may have, in the order in which they are filled.
#[inline(always)]
fn slots_of(name: Key) -> [usize; 2] {
    let first = name.hash.0 as usize % SLOTS;
    [first, first ^ 1]
}

#[inline(always)]
pub fn code_of(name: Key) -> Option<Code> {
    for slot in slots_of(name) {
        if name.is(NAMES[slot].get()?) {
            return Some(code_at(slot));
        }
    }
    None
}

/// The same for a name that a hash is being given, which may earn it a code.
#[inline(always)]
pub fn share(name: Key) -> Option<Code> {
    code_of(name).or_else(|| vote(name))
}

/// A vote that two threads' race loses is no loss.
#[inline(never)]
fn vote(name: Key) -> Option<Code> {
    if !LENGTHS.contains(&name.name.len()) || fastrand::u8(..USES_PER_VOTE) > 0 {
        return None;
    }
    let votes = &VOTES[(name.hash.0 >> 16) as usize % SLOTS];
    let candidate = (name.hash.0 >> 32) as u32 & !COUNT;
    let before = votes.load(Relaxed);
    let after = match before & COUNT {
        0 => candidate + 1,
        _ if before & !COUNT == candidate => before + 1,
        _ => before - 1,
    };
    if after != candidate + VOTES_NEEDED {
        votes.store(after, Relaxed);
        return None;
    }
    votes.store(0, Relaxed);
    slots_of(name)
        .into_iter()
        .find(|&slot| name.is(NAMES[slot].get_or_init(|| name.name.into())))
        .map(code_at)
}
