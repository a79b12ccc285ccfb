//! Strings as numbers.

use crate::commands::deadline::{Expiry, Unit, apply_ttl};
use crate::commands::prelude::*;
use crate::keyspace::Ttl;
use crate::text::{LongDouble, parse_integer};
use crate::types::string::Str;

pub const ROWS: &[Row] = rows! {
    "incr" 2 [WRITE DENYOOM FAST] [EXCHANGE] |call| add(call, |_| Ok(1)), "key" "Adds one to an integer.";
    "decr" 2 [WRITE DENYOOM FAST] [EXCHANGE] |call| add(call, |_| Ok(-1)), "key" "Subtracts one from an integer.";
    "incrby" 3 [WRITE DENYOOM FAST] [EXCHANGE] |call| add(call, |call| call.integer()), "key increment" "Adds to an integer.";
    "decrby" 3 [WRITE DENYOOM FAST] [EXCHANGE] |call| add(call, negated), "key decrement" "Subtracts from an integer.";
    "incrbyfloat" 3 [WRITE DENYOOM FAST] [EXCHANGE] incrbyfloat, "key increment" "Adds to a floating-point number.";
    "increx" -2 [WRITE DENYOOM FAST] [EXCHANGE] increx,
        "key [BYFLOAT float | BYINT integer] [SATURATE] [LBOUND lowerbound] [UBOUND upperbound] \
         [EX seconds | PX milliseconds | EXAT unix-time-seconds | PXAT unix-time-milliseconds | PERSIST] [ENX]"
        "Adds to a number within bounds, and sets its expiry time.";
};

/// What the integer and the floating-point commands do differently.
trait Number: Copy + Default + PartialOrd + ToString {
    const EVENT: Event;
    /// What an argument that does not parse is said not to be.
    const KIND: &str;
    const OVERFLOW: &str;
    const LONGEST: usize;

    fn parse(text: &[u8]) -> Option<Self>;

    fn extremes() -> [Self; 2];

    /// `None` if it overflows.
    fn plus(self, other: Self) -> Option<Self>;

    fn minus(self, other: Self) -> Option<Self>;

    fn write(self, reply: &mut Reply);
}

impl Number for i64 {
    const EVENT: Event = Event::string("incrby");
    const KIND: &str = "an integer or out of range";
    const OVERFLOW: &str = "applied increment would overflow";
    const LONGEST: usize = 20;

    fn parse(text: &[u8]) -> Option<Self> {
        parse_integer(text)
    }

    fn extremes() -> [Self; 2] {
        [Self::MIN, Self::MAX]
    }

    fn plus(self, other: Self) -> Option<Self> {
        self.checked_add(other)
    }

    fn minus(self, other: Self) -> Option<Self> {
        self.checked_sub(other)
    }

    fn write(self, reply: &mut Reply) {
        reply.integer(self);
    }
}

impl Number for LongDouble {
    const EVENT: Event = Event::string("incrbyfloat");
    const KIND: &str = "a valid float";
    const OVERFLOW: &str = "applied increment would be Infinity";
    const LONGEST: usize = Self::MAX_TEXT;

    fn parse(text: &[u8]) -> Option<Self> {
        Self::parse(text)
    }

    fn extremes() -> [Self; 2] {
        [-Self::largest(), Self::largest()]
    }

    fn plus(self, other: Self) -> Option<Self> {
        Some(self + other).filter(|sum| sum.is_finite())
    }

    fn minus(self, other: Self) -> Option<Self> {
        self.plus(-other)
    }

    fn write(self, reply: &mut Reply) {
        reply.double_text(self.to_string().as_bytes());
    }
}

fn parse<N: Number>(what: &str, text: Option<&[u8]>) -> Outcome<N> {
    text.and_then(N::parse)
        .ok_or_else(|| format!("{what} is not {}", N::KIND).into())
}

/// The key's number, or zero if it is missing.
#[inline]
fn current<N: Number>(call: &mut Call, key: Key) -> Outcome<N> {
    let string = call
        .keys
        .peek(key)
        .map(|item| Str::of(item.value()))
        .transpose()?;
    string.map_or(Ok(N::default()), |string| {
        parse("value", string.bytes(N::LONGEST).as_deref())
    })
}

#[inline]
fn store<N: Number>(call: &mut Call, key: Key, text: &[u8]) -> Outcome<usize> {
    call.keys.edit(key, N::EVENT, |string: &mut Str| {
        string.set(text);
        Ok(1)
    })
}

fn negated(call: &mut Call) -> Outcome<i64> {
    Ok(call
        .integer()?
        .checked_neg()
        .ok_or("decrement would overflow")?)
}

#[inline]
fn add(call: &mut Call, increment: fn(&mut Call) -> Outcome<i64>) -> Outcome {
    let key = call.key()?;
    let increment = increment(call)?;
    let mut sum = 0;
    let edit = |string: &mut Str, exists: bool| -> Outcome<usize> {
        let old = if exists {
            parse("value", string.view().bytes(i64::LONGEST).as_deref())?
        } else {
            0
        };
        sum = increment
            .plus(old)
            .ok_or("increment or decrement would overflow")?;
        string.set(itoa::Buffer::new().format(sum).as_bytes());
        Ok(1)
    };
    call.keys.edit_and_keep(key, i64::EVENT, edit)?;
    call.reply.integer(sum);
    Ok(())
}

fn incrbyfloat(call: &mut Call) -> Outcome {
    let key = call.key()?;
    let sum = current::<LongDouble>(call, key)?.plus(parse("value", call.args.next())?);
    let text = sum
        .ok_or("increment would produce NaN or Infinity")?
        .to_string();
    store::<LongDouble>(call, key, text.as_bytes())?;
    // Another machine's floating point could round differently.
    call.journal([b"SET", key.name, text.as_bytes(), b"KEEPTTL"]);
    call.reply.bulk(text);
    Ok(())
}

#[derive(Default)]
struct Bounded<'a> {
    increment: Option<&'a [u8]>,
    is_float: bool,
    bounds: [Option<&'a [u8]>; 2],
    saturates: bool,
    expiry: Expiry<'a>,
    only_without_ttl: bool,
}

fn is_finite<N: Number>(number: N) -> bool {
    number.plus(N::default()).is_some()
}

impl Bounded<'_> {
    fn increment<N: Number>(&self) -> Outcome<N> {
        let increment = parse("Increment", self.increment.or(Some(b"1")))?;
        ensure(is_finite(increment), "BYFLOAT increment cannot be Infinity").map(|()| increment)
    }
}

fn increx(call: &mut Call) -> Outcome {
    let key = call.key()?;
    let mut options = Bounded::default();
    while let Some(keyword) = call.keyword() {
        let has_expiry = options.expiry != Expiry::Unstated;
        match &*keyword {
            kind @ (b"BYINT" | b"BYFLOAT") if options.increment.is_none() => {
                options.increment = Some(call.word()?);
                options.is_float = kind == b"BYFLOAT";
                // Redis checks this one before it reads on.
                if options.is_float {
                    options.increment::<LongDouble>()?;
                } else {
                    options.increment::<i64>()?;
                }
            }
            b"LBOUND" if options.bounds[0].is_none() => options.bounds[0] = Some(call.word()?),
            b"UBOUND" if options.bounds[1].is_none() => options.bounds[1] = Some(call.word()?),
            b"SATURATE" if !options.saturates => options.saturates = true,
            b"ENX" if !options.only_without_ttl && options.expiry != Expiry::Persist => {
                options.only_without_ttl = true
            }
            b"PERSIST" if !has_expiry && !options.only_without_ttl => {
                options.expiry = Expiry::Persist
            }
            other if !has_expiry && let Some(unit) = Unit::named(other) => {
                options.expiry = Expiry::Timed(unit, call.word()?)
            }
            _ => return Err(CommandError::Syntax.into()),
        }
    }
    if options.is_float {
        add_within::<LongDouble>(call, key, options)
    } else {
        add_within::<i64>(call, key, options)
    }
}

fn add_within<N: Number>(call: &mut Call, key: Key, options: Bounded) -> Outcome {
    let increment: N = options.increment()?;
    let bound = |name, at: usize| {
        options.bounds[at].map_or(Ok(N::extremes()[at]), |text| parse(name, Some(text)))
    };
    let low = bound("LBOUND", 0)?;
    let high = bound("UBOUND", 1)?;
    ensure(low <= high, "LBOUND can't be greater than UBOUND")?;
    let ttl = options.expiry.resolve(call, Ttl::Keep)?;
    ensure(
        !options.only_without_ttl || ttl != Ttl::Keep,
        "ENX flag requires an expiration",
    )?;
    let old: N = current(call, key)?;
    ensure(is_finite(old), "value cannot be Infinity")?;
    let new = match old.plus(increment) {
        Some(sum) if low <= sum && sum <= high => Some(sum),
        _ if !options.saturates => None,
        Some(sum) => Some(if sum < low { low } else { high }),
        None => Some(if increment < N::default() { low } else { high }),
    };
    let applied = new.unwrap_or(old).minus(old).ok_or(N::OVERFLOW)?;
    if let Some(text) = new.map(|new| new.to_string()) {
        let keeps_ttl = options.only_without_ttl
            && call
                .keys
                .peek(key)
                .is_some_and(|item| item.deadline().is_some());
        let ttl = if keeps_ttl { Ttl::Keep } else { ttl };
        if !matches!(ttl, Ttl::Until(deadline) if call.keys.has_passed(deadline)) {
            store::<N>(call, key, text.as_bytes())?;
            call.journal([b"SET", key.name, text.as_bytes(), b"KEEPTTL"]);
        }
        apply_ttl(call, key, ttl);
    }
    call.reply.array(2);
    new.unwrap_or(old).write(call.reply);
    applied.write(call.reply);
    Ok(())
}
