//! Adding entries, once or idempotently.

use std::borrow::Cow;

use smallvec::SmallVec;

use super::access::{NO_SUCH_KEY, edit_bookkeeping, edit_log, find_log};
use super::ids::{BAD_ID, parse_id, parse_part, write_id};
use super::trimming::{TrimOptions, Trimmed, XTRIM};
use crate::commands::prelude::*;
use crate::dispatch::client_state::Origin;
use crate::types::Element;
use crate::types::stream::{StreamId, Trim, content_id};

pub const ROWS: &[Row] = rows! {
    "xadd" -5 [WRITE DENYOOM FAST] [CHANGE] xadd,
        "key [NOMKSTREAM] [<KEEPREF | DELREF | ACKED>] [<IDMPAUTO pid | IDMP pid iid>] [<MAXLEN | MINID> [<= | ~>] threshold [LIMIT count]] <* | id> field value [field value ...]"
        "Adds an entry, and returns its id.";
    "xcfgset" -2 [WRITE FAST] [CHANGE] xcfgset, "key [IDMP-DURATION seconds] [IDMP-MAXSIZE count]"
        "Sets for how long, and how many of a producer's, messages are remembered.";
    "xidmprecord" 5 [WRITE DENYOOM FAST] [CHANGE] xidmprecord, "key pid iid id" "Remembers an entry as a producer's message.";
};

/// Redis's limit for one entry.
const LARGEST_ENTRY: usize = 1 << 30;

#[derive(Clone, Copy, PartialEq)]
enum NewId {
    Automatic,
    /// `millis-*`
    NextIn(u64),
    Exact(StreamId),
}

impl NewId {
    #[inline]
    fn parse(word: &[u8]) -> Outcome<Self> {
        match word {
            b"*" => Ok(Self::Automatic),
            [millis @ .., b'-', b'*'] => parse_part(millis).map(Self::NextIn),
            _ => parse_id(word).map(Self::Exact),
        }
    }

    #[inline]
    fn after(self, last: StreamId, now: i64) -> Outcome<StreamId> {
        let next = last
            .next()
            .ok_or("The stream has exhausted the last possible ID, unable to add more items")?;
        let start_of = |millis| StreamId {
            millis,
            sequence: 0,
        };
        match self {
            Self::Automatic => Ok(next.max(start_of(now.cast_unsigned()))),
            Self::NextIn(millis) if millis >= next.millis => Ok(next.max(start_of(millis))),
            Self::Exact(id) if id >= next => Ok(id),
            _ => Err(
                "The ID specified in XADD is equal or smaller than the target stream top item"
                    .into(),
            ),
        }
    }
}

struct Addition<'a> {
    id: NewId,
    may_create: bool,
    trim: Option<Trim>,
    /// The producer, and its name for the message.
    origin: Option<(&'a [u8], Cow<'a, [u8]>)>,
}

impl<'a> Addition<'a> {
    /// Leaves the fields.
    #[inline]
    fn parse(call: &mut Call<'a, '_>) -> Outcome<Self> {
        let mut may_create = true;
        let mut options = TrimOptions::default();
        let mut producer = None;
        let mut message = None;
        let id = loop {
            let Some(word) = call.args.next() else {
                break NewId::Automatic;
            };
            if !word.first().is_some_and(u8::is_ascii_alphabetic) {
                break NewId::parse(word)?;
            }
            match (&*Keyword::new(word), call.args.len()) {
                (b"NOMKSTREAM", _) => may_create = false,
                (b"IDMPAUTO", 1..) | (b"IDMP", 2..) if producer.is_some() => {
                    return Err("syntax error, IDMP/IDMPAUTO specified multiple times".into());
                }
                (b"IDMPAUTO", 1..) => {
                    producer = Some(name(
                        call,
                        "syntax error, IDMPAUTO requires a non-empty producer ID",
                    )?)
                }
                (b"IDMP", 2..) => {
                    producer = Some(name(
                        call,
                        "syntax error, IDMP requires a non-empty producer ID",
                    )?);
                    message = Some(name(
                        call,
                        "syntax error, IDMP requires a non-empty idempotent ID",
                    )?);
                }
                (keyword, _) => ensure(options.accept(call, keyword)?, BAD_ID)?,
            }
        };
        ensure(
            producer.is_none() || id == NewId::Automatic || call.client.origin == Origin::Stream,
            "syntax error, IDMP/IDMPAUTO can be used only with auto-generated IDs",
        )?;
        let trim = options.finish(call, false)?;
        if call.args.is_empty() || call.args.len() % 2 == 1 {
            return Err(call.arity_error().into());
        }
        ensure(
            id != NewId::Exact(StreamId::MIN),
            "The ID specified in XADD must be greater than 0-0",
        )?;
        ensure(
            call.args.bytes() <= LARGEST_ENTRY,
            "Elements are too large to be stored",
        )?;
        let message = || {
            message.map_or_else(
                || content_id(call.args.pairs()).to_vec().into(),
                Cow::Borrowed,
            )
        };
        Ok(Self {
            id,
            may_create,
            trim,
            origin: producer.map(|producer| (producer, message())),
        })
    }
}

fn name<'a>(call: &mut Call<'a, '_>, if_empty: &'static str) -> Outcome<&'a [u8]> {
    let word = call.word()?;
    ensure(!word.is_empty(), if_empty)?;
    Ok(word)
}

/// The id of the entry that a message has already become. A stream's primary has decided that
/// by its own clock, and names the id, so only a repeat with `*` counts there.
fn find_repeat(call: &mut Call, key: Key, addition: &Addition) -> Outcome<Option<StreamId>> {
    let Some((producer, message)) = &addition.origin else {
        return Ok(None);
    };
    let now = call.keys.now();
    let mut found = None;
    edit_bookkeeping(call.keys, key, Event::SILENT, |log| {
        log.producers.forget_expired(now);
        if addition.id == NewId::Automatic {
            found = log.producers.find(producer, message);
            log.producers.duplicates += u64::from(found.is_some());
        }
        Ok(0)
    })?;
    Ok(found)
}

fn xadd(call: &mut Call) -> Outcome {
    let key = call.key()?;
    let addition = Addition::parse(call)?;
    call.is_journalled = true;
    if !addition.may_create && find_log(call.keys, key)?.is_none() {
        call.reply.null();
        return Ok(());
    }
    if let Some(id) = find_repeat(call, key, &addition)? {
        write_id(call.reply, id);
        return Ok(());
    }
    let fields: SmallVec<[_; 8]> = call
        .args
        .pairs()
        .map(|(name, value)| [name, value].map(Element::new))
        .collect();
    let now = call.keys.now();
    let packing = call.keys.settings.packing;
    let mut id = StreamId::MIN;
    let mut trimmed = Trimmed::default();
    edit_log(call.keys, key, Event::stream("xadd"), |log| {
        id = addition.id.after(log.entries.last_id, now)?;
        log.entries.push(id, &fields, packing);
        if let Some((producer, message)) = &addition.origin {
            log.producers.remember(producer, message, id);
        }
        if let Some(trim) = addition.trim {
            trimmed = Trimmed::apply(log, trim);
        }
        Ok(1)
    })?;
    if trimmed.count > 0 {
        call.keys.notify(XTRIM, key);
    }
    write_id(call.reply, id);
    if call.keys.effects().is_some() {
        let id = id.text();
        let options = trimmed.options();
        let mut words = vec![b"XADD", key.name];
        if let Some((producer, message)) = &addition.origin {
            words.extend([b"IDMP", *producer, message]);
        }
        words.extend(options.iter().map(Vec::as_slice));
        words.push(&id);
        words.extend(call.args);
        call.keys.journal(words);
    }
    Ok(())
}

fn xcfgset(call: &mut Call) -> Outcome {
    let key = call.key()?;
    find_log(call.keys, key)?.ok_or(NO_SUCH_KEY)?;
    let mut seconds = None;
    let mut most = None;
    while let Some(keyword) = call.keyword() {
        let (setting, name, largest, unit) = match &*keyword {
            b"IDMP-DURATION" => (&mut seconds, "IDMP-DURATION", 86_400, "seconds"),
            b"IDMP-MAXSIZE" => (&mut most, "IDMP-MAXSIZE", 10_000, "entries"),
            _ => return Err(CommandError::Syntax.into()),
        };
        ensure(
            setting.is_none(),
            format!("{name} specified multiple times"),
        )?;
        let number = call.integer()?;
        ensure(
            (1..=largest).contains(&number),
            format!("{name} must be between 1 and {largest} {unit}"),
        )?;
        *setting = Some(number.cast_unsigned());
    }
    ensure(
        seconds.or(most).is_some(),
        "At least one parameter must be specified",
    )?;
    edit_bookkeeping(call.keys, key, Event::SILENT, |log| {
        let producers = &mut log.producers;
        let before = [producers.seconds, producers.most];
        producers.seconds = seconds.unwrap_or(producers.seconds);
        producers.most = most.unwrap_or(producers.most);
        let has_changed = before != [producers.seconds, producers.most];
        if has_changed {
            producers.forget_all();
        }
        Ok(has_changed.into())
    })?;
    call.reply.ok();
    Ok(())
}

fn xidmprecord(call: &mut Call) -> Outcome {
    let key = call.key()?;
    let id = parse_id(call.args.get(2).unwrap_or_default())?;
    let producer = name(call, "producer ID must be non-empty")?;
    let message = name(call, "idempotent ID must be non-empty")?;
    let log = find_log(call.keys, key)?.ok_or(NO_SUCH_KEY)?;
    log.entries.get(id).ok_or("No such message in stream")?;
    edit_bookkeeping(call.keys, key, Event::SILENT, |log| {
        match log.producers.find(producer, message) {
            Some(known) if known == id => Ok(0),
            Some(_) => {
                Err("IID already exists for this producer with a different stream ID".into())
            }
            None => {
                log.producers.remember(producer, message, id);
                Ok(1)
            }
        }
    })?;
    call.reply.ok();
    Ok(())
}
