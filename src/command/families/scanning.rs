//! Walking through keys and members.

use crate::command::call::Call;
use crate::command::error::{CommandError, Outcome, ensure};
use crate::command::row::*;
use crate::keyspace::Expired;
use crate::resp::Reply;
use crate::text::{DoubleText, Pattern, PatternTooCostly};
use crate::value::SortedSet;

pub const KEY_ROWS: &[Command] = rows! {
    "keys" 2 [READONLY WHOLE DANGEROUS] [] keys, "pattern" "Lists all keys that match a pattern.";
    "scan" -2 [READONLY WHOLE] [] scan, "cursor [MATCH pattern] [COUNT count] [TYPE type]" "Lists keys, a few at a time.";
    "randomkey" 1 [READONLY WHOLE] [] randomkey, "" "Returns a random key.";
};

pub const ZSET_ROWS: &[Command] = rows! {
    "zscan" -3 [READONLY] [READ] zscan, "key cursor [MATCH pattern] [COUNT count]" "Lists members and scores, a few at a time.";
};

const NANOSECONDS_PER_KEY: usize = 30;
/// A pattern this long can take a while on a single name.
const NANOSECONDS_PER_PATTERN_BYTE: usize = 1000;

struct Options<'a> {
    pattern: &'a [u8],
    count: usize,
    type_name: Option<&'a [u8]>,
}

impl<'a> Options<'a> {
    fn parse(call: &mut Call<'a, '_>, takes_type: bool) -> Outcome<Self> {
        let mut options = Self {
            pattern: b"*",
            count: 10,
            type_name: None,
        };
        while let Some(keyword) = call.keyword() {
            match &*keyword {
                b"MATCH" => options.pattern = call.word()?,
                b"COUNT" => {
                    options.count = call
                        .integer()?
                        .try_into()
                        .ok()
                        .filter(|&count| count > 0)
                        .ok_or(CommandError::Syntax)?
                }
                b"TYPE" if takes_type => options.type_name = Some(call.word()?),
                other => {
                    ensure(
                        other != b"NOVALUES",
                        "NOVALUES option can only be used in HSCAN",
                    )?;
                    return Err(CommandError::Syntax);
                }
            }
        }
        Ok(options)
    }

    /// Writes a page of rows, of which only those whose first word matches are kept.
    fn answer<const N: usize>(
        &self,
        call: &mut Call,
        cursor: u64,
        rows: Vec<[Vec<u8>; N]>,
    ) -> Outcome {
        call.db.compute(
            self.pattern.len() * NANOSECONDS_PER_PATTERN_BYTE + rows.len() * NANOSECONDS_PER_KEY,
            || {
                let (pattern, mut kept) = (Pattern::new(self.pattern), Vec::new());
                for row in rows {
                    if pattern.matches(&row[0])? {
                        kept.extend(row);
                    }
                }
                write_page(call.reply, cursor, &kept);
                Ok(())
            },
        )
    }
}

fn parse_cursor(call: &mut Call) -> Outcome<u64> {
    Ok(String::from_utf8_lossy(call.word()?)
        .parse()
        .map_err(|_| "invalid cursor")?)
}

fn write_page(reply: &mut Reply, cursor: u64, words: &[Vec<u8>]) {
    reply.array(2);
    reply.bulk(cursor.to_string());
    reply.bulks(words);
}

fn keys(call: &mut Call) -> Outcome {
    let (text, db) = (call.word()?, call.db.snapshot_db(call.db.ledger.db));
    let now = if call.db.ledger.expired == Expired::Kept {
        i64::MIN
    } else {
        call.db.now()
    };
    call.db.compute(
        text.len() * NANOSECONDS_PER_PATTERN_BYTE + db.keys * NANOSECONDS_PER_KEY,
        || {
            let (pattern, mut names, mut count) = (Pattern::new(text), Reply::default(), 0);
            db.try_for_each(|item| -> Result<(), PatternTooCostly> {
                if !item.has_expired(now) && pattern.matches(item.key)? {
                    names.bulk(item.key);
                    count += 1;
                }
                Ok(())
            })?;
            call.reply.array(count);
            call.reply.raw(&names.into_bytes());
            Ok(())
        },
    )
}

fn scan(call: &mut Call) -> Outcome {
    let (cursor, options, mut names) =
        (parse_cursor(call)?, Options::parse(call, true)?, Vec::new());
    let next = call.db.scan(cursor, options.count, |item| {
        if options
            .type_name
            .is_none_or(|name| name.eq_ignore_ascii_case(item.value.type_name().as_bytes()))
        {
            names.push([item.key.to_vec()]);
        }
    });
    call.db.release();
    options.answer(call, next, names)
}

fn randomkey(call: &mut Call) -> Outcome {
    call.reply.optional_bulk(call.db.random_key());
    Ok(())
}

fn zscan(call: &mut Call) -> Outcome {
    let (key, cursor) = (call.key()?, parse_cursor(call)?);
    let (options, mut pairs) = (Options::parse(call, false), Vec::new());
    let Some(set) = call.db.get::<SortedSet>(key)? else {
        write_page(call.reply, 0, &[]);
        return Ok(());
    };
    let options = options?;
    let next = set.scan(cursor as u32, options.count, |entry| {
        pairs.push([entry.member.to_vec(), DoubleText::new(entry.score).to_vec()])
    });
    options.answer(call, next.unwrap_or(0).into(), pairs)
}
