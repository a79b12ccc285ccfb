//! Whole databases.

use crate::commands::prelude::*;
use crate::text::parse_integer;

pub const ROWS: &[Row] = rows! {
    "dbsize" 1 [READONLY FAST VISITS_SHARDS] [] dbsize, "" "Counts the keys in the database.";
    "flushdb" -1 [WRITE LOCKS_ALL DANGEROUS] [] |call| flush(call, Some(call.keys.settings.db_index)), "[ASYNC | SYNC]" "Deletes the database's keys.";
    "flushall" -1 [WRITE LOCKS_ALL DANGEROUS] [] flushall, "[ASYNC | SYNC]" "Deletes the keys of all databases.";
    "swapdb" 3 [WRITE FAST LOCKS_ALL DANGEROUS] [] swapdb, "index1 index2" "Exchanges two databases.";
};

fn dbsize(call: &mut Call) -> Outcome {
    call.reply.integer(call.keys.count_keys()?);
    Ok(())
}

fn flush(call: &mut Call, only: Option<usize>) -> Outcome {
    _ = call.accept("ASYNC") || call.accept("SYNC");
    call.end()?;
    call.keys.flush(only);
    call.client.node.announce_flush();
    call.reply.ok();
    Ok(())
}

fn flushall(call: &mut Call) -> Outcome {
    flush(call, None)?;
    // As in Redis, a restart should not bring the keys back.
    call.client.must_save = !call.client.config.save.0.is_empty();
    Ok(())
}

fn swapdb(call: &mut Call) -> Outcome {
    ensure(
        !call.client.is_in_cluster(),
        "SWAPDB is not allowed in cluster mode",
    )?;
    let first = call.word()?;
    let second = call.word()?;
    for (word, error) in [
        (first, "invalid first DB index"),
        (second, "invalid second DB index"),
    ] {
        parse_integer(word)
            .and_then(|number| i32::try_from(number).ok())
            .ok_or(error)?;
    }
    call.keys
        .swap(call.database(first)?, call.database(second)?);
    call.client.node.announce_flush();
    call.reply.ok();
    Ok(())
}
