//! Reading and replacing whole strings.

use std::hash::Hasher;

use twox_hash::XxHash3_64;

use super::parts::write_string;
use crate::commands::deadline::{Expiry, Unit, apply_ttl};
use crate::commands::prelude::*;
use crate::keyspace::Ttl;
use crate::types::string::{Str, StrRef};

pub const ROWS: &[Row] = rows! {
    "get" 2 [READONLY FAST] [READ] get, glance glance_at_string, "key" "Returns a string.";
    "getdel" 2 [WRITE FAST] [TAKE] getdel, "key" "Returns a string and deletes it.";
    "getex" -2 [WRITE FAST] [EXCHANGE] getex,
        "key [EX seconds | PX milliseconds | EXAT unix-time-seconds | PXAT unix-time-milliseconds | PERSIST]"
        "Returns a string and changes its expiry time.";
    "getset" 3 [WRITE DENYOOM FAST] [EXCHANGE] getset, "key value" "Sets a string and returns the old one.";
    "set" -3 [WRITE DENYOOM] [variable(EXCHANGE.rights, rights_of_set)] set,
        "key value [NX | XX | IFEQ ifeq-value | IFNE ifne-value | IFDEQ ifdeq-digest | IFDNE ifdne-digest] [GET] \
         [EX seconds | PX milliseconds | EXAT unix-time-seconds | PXAT unix-time-milliseconds | KEEPTTL]"
        "Sets a string, whatever the key held.";
    "setnx" 3 [WRITE DENYOOM FAST] [key(1, rights!(OW INSERT))] setnx, "key value" "Sets a string if the key is missing.";
    "setex" 4 [WRITE DENYOOM] [REPLACE] |call| setex(call, Unit::Seconds),
        "key seconds value" "Sets a string that expires in some seconds.";
    "psetex" 4 [WRITE DENYOOM] [REPLACE] |call| setex(call, Unit::Milliseconds),
        "key milliseconds value" "Sets a string that expires in some milliseconds.";
    "mget" -2 [READONLY FAST] [keys_from(1, rights!(RO ACCESS))] mget, "key [key ...]" "Returns several strings.";
    "mset" -3 [WRITE DENYOOM] [Keys { step: 2, ..keys_from(1, rights!(OW UPDATE)) }] mset,
        "key value [key value ...]" "Sets several strings at once.";
    "msetnx" -3 [WRITE DENYOOM] [Keys { step: 2, ..keys_from(1, rights!(OW INSERT)) }] msetnx,
        "key value [key value ...]" "Sets several strings if all the keys are missing.";
    "msetex" -4 [WRITE DENYOOM] [Keys { step: 2, ..counted(1, rights!(OW UPDATE)) }] msetex,
        "numkeys key value [key value ...] [NX | XX] \
         [EX seconds | PX milliseconds | EXAT unix-time-seconds | PXAT unix-time-milliseconds | KEEPTTL]"
        "Sets several strings with one expiry time.";
    "digest" 2 [READONLY FAST] [READ] digest, "key" "Returns a string's XXH3 hash.";
    "delex" -2 [WRITE FAST] [variable(REMOVE.rights, rights_of_delex)] delex,
        "key [IFEQ ifeq-value | IFNE ifne-value | IFDEQ ifdeq-digest | IFDNE ifdne-digest]"
        "Deletes a key if its value or hash meets a condition.";
};

const SET: Event = Event::string("set");
/// About how many bytes are copied or hashed in a nanosecond.
const BYTES_PER_NANOSECOND: usize = 4;

/// A test of a string's value or digest.
#[derive(Clone, Copy)]
struct Comparison<'a> {
    by_digest: bool,
    wants_equal: bool,
    operand: &'a [u8],
}

impl<'a> Comparison<'a> {
    fn named(keyword: &[u8], operand: &'a [u8]) -> Option<Self> {
        let (by_digest, wants_equal) = match keyword {
            b"IFEQ" => (false, true),
            b"IFNE" => (false, false),
            b"IFDEQ" => (true, true),
            b"IFDNE" => (true, false),
            _ => return None,
        };
        Some(Self {
            by_digest,
            wants_equal,
            operand,
        })
    }

    fn holds(self, string: Option<StrRef>) -> Outcome<bool> {
        let is_equal = match string {
            None => false,
            Some(string) if self.by_digest => {
                ensure(
                    self.operand.len() == 16,
                    "must be exactly 16 hexadecimal characters",
                )?;
                digest_of(string)
                    .as_bytes()
                    .eq_ignore_ascii_case(self.operand)
            }
            Some(string) => string
                .bytes(self.operand.len())
                .is_some_and(|bytes| *bytes == *self.operand),
        };
        Ok(is_equal == self.wants_equal)
    }
}

fn digest_of(string: StrRef) -> String {
    let mut hasher = XxHash3_64::new();
    string.for_each_piece(|piece| hasher.write(piece));
    format!("{:016x}", hasher.finish())
}

#[derive(Default)]
struct SetOptions<'a> {
    must_exist: Option<bool>,
    comparison: Option<Comparison<'a>>,
    returns_old: bool,
    expiry: Expiry<'a>,
}

impl<'a> SetOptions<'a> {
    /// `MSETEX` takes neither `GET` nor a comparison.
    #[inline]
    fn parse(call: &mut Call<'a, '_>, is_single: bool) -> Outcome<Self> {
        let mut options = Self::default();
        while let Some(keyword) = call.keyword() {
            match &*keyword {
                b"NX" if options.must_exist != Some(true) => options.must_exist = Some(false),
                b"XX" if options.must_exist != Some(false) => options.must_exist = Some(true),
                b"GET" if is_single => options.returns_old = true,
                b"KEEPTTL" => options.expiry.choose(Expiry::Keep)?,
                other if let Some(unit) = Unit::named(other) => {
                    options.expiry.choose(Expiry::Timed(unit, call.word()?))?
                }
                other => {
                    let next =
                        Comparison::named(other, call.word()?).ok_or(CommandError::Syntax)?;
                    let is_same = |before: Comparison| {
                        (before.by_digest, before.wants_equal) == (next.by_digest, next.wants_equal)
                    };
                    ensure(
                        is_single
                            && options.must_exist.is_none()
                            && options.comparison.is_none_or(is_same),
                        CommandError::Syntax,
                    )?;
                    options.comparison = Some(next);
                }
            }
        }
        Ok(options)
    }
}

#[inline]
fn reply_with(call: &mut Call, key: Key) -> Outcome<bool> {
    let Some(item) = call.keys.lookup(key) else {
        call.reply.null();
        return Ok(false);
    };
    write_string(call.reply, item, 0..Str::of(item.value())?.len())?;
    Ok(true)
}

/// A string on its way in.
struct NewString<'a> {
    text: &'a [u8],
    /// `None` for a short one, which is stored from its bytes.
    built: Option<Str>,
}

impl<'a> NewString<'a> {
    #[inline]
    fn new(text: &'a [u8]) -> Self {
        Self {
            text,
            built: (!Str::packs(text)).then(|| text.into()),
        }
    }

    #[inline]
    fn put(self, call: &mut Call, key: Key, ttl: Ttl, event: Event) {
        match self.built {
            Some(string) => call.keys.put(key, string.into(), ttl, event),
            None => call.keys.put_packed(key, Str::TYPE, self.text, ttl, event),
        }
    }
}

/// Call this before any lookup, since a long value is built without the locks.
#[inline]
fn build<'a>(call: &mut Call, text: &'a [u8]) -> Outcome<NewString<'a>> {
    Ok(call
        .keys
        .compute(text.len() / BYTES_PER_NANOSECOND, || NewString::new(text))?)
}

/// Stores a string, and journals a plain `SET`.
#[inline]
fn store(call: &mut Call, key: Key, string: NewString, ttl: Ttl, event: Event) {
    let text = string.text;
    match ttl {
        Ttl::Until(deadline) if call.keys.has_passed(deadline) => {
            if call.keys.delete(key) {
                call.journal([b"DEL", key.name]);
            }
            return;
        }
        _ => string.put(call, key, ttl, event),
    }
    match ttl {
        Ttl::Clear => call.journal([b"SET", key.name, text]),
        Ttl::Keep => call.journal([b"SET", key.name, text, b"KEEPTTL"]),
        Ttl::Until(deadline) => {
            call.journal([
                b"SET",
                key.name,
                text,
                b"PXAT",
                itoa::Buffer::new().format(deadline).as_bytes(),
            ]);
        }
    }
}

fn notify_expiry(call: &mut Call, key: Key, ttl: Ttl) {
    if matches!(ttl, Ttl::Until(deadline) if !call.keys.has_passed(deadline)) {
        call.keys.notify(Event::EXPIRE, key);
    }
}

fn get(call: &mut Call) -> Outcome {
    let key = call.key()?;
    reply_with(call, key).map(drop)
}

#[inline(always)]
fn glance_at_string(approach: &Approach, _: &Config, reply: &mut Reply) -> Option<()> {
    match approach.value.map(Str::of) {
        None => reply.null(),
        Some(Ok(StrRef::Packed(bytes))) if bytes.len() <= QUICK_TO_COPY => reply.bulk(bytes),
        _ => return None,
    }
    Some(())
}

fn getdel(call: &mut Call) -> Outcome {
    let key = call.key()?;
    if reply_with(call, key)? {
        call.keys.delete(key);
        call.journal([b"DEL", key.name]);
    }
    Ok(())
}

fn getex(call: &mut Call) -> Outcome {
    let key = call.key()?;
    let mut expiry = Expiry::default();
    while let Some(keyword) = call.keyword() {
        expiry.choose(match &*keyword {
            b"PERSIST" => Expiry::Persist,
            other => Expiry::Timed(
                Unit::named(other).ok_or(CommandError::Syntax)?,
                call.word()?,
            ),
        })?;
    }
    let ttl = if call.keys.get::<Str>(key)?.is_some() {
        expiry.resolve(call, Ttl::Keep)?
    } else {
        Ttl::Keep
    };
    reply_with(call, key)?;
    apply_ttl(call, key, ttl);
    Ok(())
}

fn getset(call: &mut Call) -> Outcome {
    let key = call.key()?;
    let text = call.word()?;
    let string = build(call, text)?;
    reply_with(call, key)?;
    store(call, key, string, Ttl::Clear, SET);
    Ok(())
}

fn set(call: &mut Call) -> Outcome {
    let key = call.key()?;
    let text = call.word()?;
    let options = SetOptions::parse(call, true)?;
    let ttl = options.expiry.resolve(call, Ttl::Clear)?;
    let string = build(call, text)?;
    let mut proceeds = options
        .must_exist
        .is_none_or(|wanted| call.keys.peek(key).is_some() == wanted);
    if let Some(comparison) = options.comparison {
        let old = call.keys.get::<Str>(key)?;
        proceeds = proceeds && comparison.holds(old)?;
    }
    match (options.returns_old, proceeds) {
        (true, _) => _ = reply_with(call, key)?,
        (false, true) => call.reply.ok(),
        (false, false) => call.reply.null(),
    }
    if proceeds {
        store(call, key, string, ttl, SET);
        notify_expiry(call, key, ttl);
    }
    Ok(())
}

fn setnx(call: &mut Call) -> Outcome {
    let key = call.key()?;
    let text = call.word()?;
    let string = build(call, text)?;
    let is_missing = call.keys.lookup(key).is_none();
    if is_missing {
        store(call, key, string, Ttl::Clear, SET);
    }
    call.reply.integer(is_missing);
    Ok(())
}

fn setex(call: &mut Call, unit: Unit) -> Outcome {
    let key = call.key()?;
    let amount = call.word()?;
    let text = call.word()?;
    let ttl = Expiry::Timed(unit, amount).resolve(call, Ttl::Clear)?;
    let string = build(call, text)?;
    store(call, key, string, ttl, SET);
    notify_expiry(call, key, ttl);
    call.reply.ok();
    Ok(())
}

fn mget(call: &mut Call) -> Outcome {
    call.reply.array(call.args.len());
    for name in call.args {
        if reply_with(call, Key::new(name)).is_err() {
            call.reply.null();
        }
    }
    Ok(())
}

fn all_keys(call: &mut Call, pairs: Args, exist: bool) -> bool {
    pairs
        .pairs()
        .all(|(name, _)| call.keys.peek(Key::new(name)).is_some() == exist)
}

fn put_all(call: &mut Call) {
    for (name, text) in call.args.pairs() {
        NewString::new(text).put(call, Key::new(name), Ttl::Clear, SET);
    }
}

fn mset(call: &mut Call) -> Outcome {
    ensure(call.args.len().is_multiple_of(2), call.arity_error())?;
    put_all(call);
    call.reply.ok();
    Ok(())
}

fn msetnx(call: &mut Call) -> Outcome {
    ensure(call.args.len().is_multiple_of(2), call.arity_error())?;
    let proceeds = all_keys(call, call.args, false);
    if proceeds {
        put_all(call);
    }
    call.reply.integer(proceeds);
    Ok(())
}

fn msetex(call: &mut Call) -> Outcome {
    let count = call.small_count("invalid numkeys value")?;
    ensure(
        2 * count <= call.args.len(),
        "wrong number of key-value pairs",
    )?;
    let pairs = call.args.first(2 * count);
    call.args = call.args.after(2 * count);
    let options = SetOptions::parse(call, false)?;
    let ttl = options.expiry.resolve(call, Ttl::Clear)?;
    let proceeds = options
        .must_exist
        .is_none_or(|wanted| all_keys(call, pairs, wanted));
    if proceeds {
        for (name, text) in pairs.pairs() {
            let key = Key::new(name);
            // Here Redis announces the deadline before the value.
            store(call, key, NewString::new(text), ttl, Event::SILENT);
            notify_expiry(call, key, ttl);
            if !matches!(ttl, Ttl::Until(deadline) if call.keys.has_passed(deadline)) {
                call.keys.notify(SET, key);
            }
        }
    }
    call.reply.integer(proceeds);
    Ok(())
}

fn digest(call: &mut Call) -> Outcome {
    let key = call.key()?;
    match call.keys.get_cloned::<Str>(key)? {
        Some(string) => {
            let nanoseconds = string.view().len() / BYTES_PER_NANOSECOND;
            call.reply.bulk(
                call.keys
                    .compute(nanoseconds, || digest_of(string.view()))?,
            );
        }
        None => call.reply.null(),
    }
    Ok(())
}

fn rights_of_set(request: Args) -> Rights {
    let is_condition = |word| {
        matches!(
            &*Keyword::new(word),
            b"IFEQ" | b"IFNE" | b"IFDEQ" | b"IFDNE"
        )
    };
    if request
        .after(3)
        .any(|word| word.eq_ignore_ascii_case(b"GET"))
    {
        EXCHANGE.rights
    } else if request.after(3).any(is_condition) {
        rights!(RW UPDATE)
    } else {
        REPLACE.rights
    }
}

fn rights_of_delex(request: Args) -> Rights {
    if request.len() > 2 {
        REMOVE.rights
    } else {
        rights!(RM DELETE)
    }
}

fn delex(call: &mut Call) -> Outcome {
    let key = call.key()?;
    ensure(matches!(call.args.len(), 0 | 2), call.arity_error())?;
    let proceeds = match (call.keys.peek(key), call.args.pairs().next()) {
        (None, _) => false,
        (Some(_), None) => true,
        (Some(item), Some((keyword, operand))) => {
            let string = Str::of(item.value())
                .map_err(|_| "Key should be of string type if conditions are specified")?;
            let comparison = Comparison::named(&Keyword::new(keyword), operand);
            comparison
                .ok_or("Invalid condition. Use IFEQ, IFNE, IFDEQ, or IFDNE")?
                .holds(Some(string))?
        }
    };
    if proceeds {
        call.keys.delete(key);
        call.journal([b"DEL", key.name]);
    }
    call.reply.integer(proceeds);
    Ok(())
}
