//! Walking through keys.

use crate::commands::prelude::*;
use crate::commands::scanning::{
    NANOSECONDS_PER_NAME, NANOSECONDS_PER_PATTERN_BYTE, ScanOptions, parse_cursor,
};
use crate::keyspace::Expired;
use crate::text::{Pattern, PatternTooCostly};

pub const ROWS: &[Row] = rows! {
    "keys" 2 [READONLY LOCKS_ALL DANGEROUS] [] keys,
        "pattern" "Lists all keys that match a pattern.";
    "scan" -2 [READONLY VISITS_SHARDS] [] scan,
        "cursor [MATCH pattern] [COUNT count] [TYPE type]" "Lists keys, a few at a time.";
    "randomkey" 1 [READONLY VISITS_SHARDS] [] randomkey,
        "" "Returns a random key.";
};

fn keys(call: &mut Call) -> Outcome {
    let text = call.word()?;
    let db = call.keys.snapshot_db(call.keys.settings.db_index);
    let now = if call.keys.settings.expired == Expired::Kept {
        i64::MIN
    } else {
        call.keys.now()
    };
    call.keys.compute(
        text.len() * NANOSECONDS_PER_PATTERN_BYTE + db.keys * NANOSECONDS_PER_NAME,
        || {
            let pattern = Pattern::new(text);
            let mut names = Reply::default();
            let mut count = 0;
            db.try_drain(|item| -> Result<(), PatternTooCostly> {
                if !item.has_expired(now) && pattern.matches(item.key())? {
                    names.bulk(item.key());
                    count += 1;
                }
                Ok(())
            })?;
            call.reply.array(count);
            call.reply.raw(names.flatten());
            Ok(())
        },
    )?
}

fn scan(call: &mut Call) -> Outcome {
    let cursor = parse_cursor(call)?;
    let options = ScanOptions::parse(call)?;
    let mut page = options.page();
    let next = call.keys.scan(cursor, options.count, |item| {
        if options
            .type_name
            .is_none_or(|name| name.eq_ignore_ascii_case(item.value().kind().name().as_bytes()))
        {
            page.push(item.key());
        }
    })?;
    options.answer(call, next, page)
}

fn randomkey(call: &mut Call) -> Outcome {
    call.reply.optional_bulk(call.keys.random_key()?);
    Ok(())
}
