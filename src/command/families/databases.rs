//! Whole databases.

use crate::command::call::Call;
use crate::command::error::Outcome;
use crate::command::row::*;
use crate::text::parse_integer;

pub const ROWS: &[Command] = rows! {
    "dbsize" 1 [READONLY FAST WHOLE] [] dbsize, "" "Counts the keys in the database.";
    "flushdb" -1 [WRITE WHOLE DANGEROUS] [] |call| flush(call, Some(call.db.ledger.db)), "[ASYNC | SYNC]" "Deletes the database's keys.";
    "flushall" -1 [WRITE WHOLE DANGEROUS] [] flushall, "[ASYNC | SYNC]" "Deletes the keys of all databases.";
    "swapdb" 3 [WRITE FAST WHOLE DANGEROUS] [] swapdb, "index1 index2" "Exchanges two databases.";
};

fn dbsize(call: &mut Call) -> Outcome {
    call.reply.integer(call.db.len());
    Ok(())
}

fn flush(call: &mut Call, only: Option<usize>) -> Outcome {
    _ = call.accept("ASYNC") || call.accept("SYNC");
    call.end()?;
    call.db.flush(only);
    call.reply.ok();
    Ok(())
}

fn flushall(call: &mut Call) -> Outcome {
    flush(call, None)?;
    // As in Redis, a restart should not bring the keys back.
    if !call.caller.config.save.0.is_empty() {
        call.caller.state.persistence.saving.schedule();
    }
    Ok(())
}

fn swapdb(call: &mut Call) -> Outcome {
    let (first, second) = (call.word()?, call.word()?);
    for (word, error) in [
        (first, "invalid first DB index"),
        (second, "invalid second DB index"),
    ] {
        parse_integer(word)
            .and_then(|number| i32::try_from(number).ok())
            .ok_or(error)?;
    }
    call.db.swap(call.database(first)?, call.database(second)?);
    call.reply.ok();
    Ok(())
}
