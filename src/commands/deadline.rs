//! The expiry options of `SET` and its kin, and the timeouts of commands that block.

use std::time::Duration;

use crate::commands::prelude::*;
use crate::keyspace::Ttl;
use crate::text::parse_integer;

#[derive(Clone, Copy, PartialEq)]
pub enum Unit {
    Seconds,
    Milliseconds,
    UnixSeconds,
    UnixMilliseconds,
}

impl Unit {
    pub fn named(keyword: &[u8]) -> Option<Self> {
        match keyword {
            b"EX" => Some(Self::Seconds),
            b"PX" => Some(Self::Milliseconds),
            b"EXAT" => Some(Self::UnixSeconds),
            b"PXAT" => Some(Self::UnixMilliseconds),
            _ => None,
        }
    }

    pub fn deadline(self, call: &Call, amount: i64) -> Outcome<i64> {
        let (scale, base) = match self {
            Self::Seconds => (1000, call.keys.now()),
            Self::Milliseconds => (1, call.keys.now()),
            Self::UnixSeconds => (1000, 0),
            Self::UnixMilliseconds => (1, 0),
        };
        amount
            .checked_mul(scale)
            .and_then(|amount| amount.checked_add(base))
            .ok_or(CommandError::ExpireTime(call.command.name).into())
    }
}

/// An expiry option as it was given. Redis checks its number only after all the options.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Expiry<'a> {
    #[default]
    Unstated,
    Keep,
    Persist,
    Timed(Unit, &'a [u8]),
}

impl Expiry<'_> {
    /// Takes another option, which may only repeat this one's keyword.
    pub fn choose(&mut self, next: Self) -> Outcome {
        let agrees = match (*self, next) {
            (Self::Timed(before, _), Self::Timed(unit, _)) => before == unit,
            (before, _) => before == Self::Unstated || before == next,
        };
        *self = next;
        ensure(agrees, CommandError::Syntax)
    }

    #[inline]
    pub fn resolve(self, call: &Call, unstated: Ttl) -> Outcome<Ttl> {
        match self {
            Self::Unstated => Ok(unstated),
            Self::Keep => Ok(Ttl::Keep),
            Self::Persist => Ok(Ttl::Clear),
            Self::Timed(unit, word) => {
                let amount = integer(word)?;
                ensure(amount > 0, CommandError::ExpireTime(call.command.name))?;
                unit.deadline(call, amount).map(Ttl::Until)
            }
        }
    }
}

/// Changes the deadline of a key that exists, and journals that with an absolute time.
pub fn apply_ttl(call: &mut Call, key: Key, ttl: Ttl) {
    match ttl {
        Ttl::Until(deadline) if call.keys.has_passed(deadline) => {
            call.keys.delete(key);
            call.journal([b"DEL", key.name]);
        }
        Ttl::Until(deadline) => {
            call.keys.set_deadline(key, Some(deadline));
            call.journal([
                b"PEXPIREAT",
                key.name,
                itoa::Buffer::new().format(deadline).as_bytes(),
            ]);
        }
        Ttl::Clear
            if call
                .keys
                .peek(key)
                .is_some_and(|item| item.deadline().is_some()) =>
        {
            call.keys.set_deadline(key, None);
            call.journal([b"PERSIST", key.name]);
        }
        Ttl::Clear | Ttl::Keep => {}
    }
}

/// Zero means no timeout.
pub fn timeout(call: &Call, milliseconds: i64) -> Outcome<Option<Duration>> {
    ensure(milliseconds >= 0, "timeout is negative")?;
    ensure(
        milliseconds.checked_add(call.keys.now()).is_some(),
        "timeout is out of range",
    )?;
    Ok((milliseconds > 0).then(|| Duration::from_millis(milliseconds.cast_unsigned())))
}

pub fn timeout_in_milliseconds(call: &mut Call) -> Outcome<Option<Duration>> {
    let milliseconds =
        parse_integer(call.word()?).ok_or("timeout is not an integer or out of range")?;
    timeout(call, milliseconds)
}
