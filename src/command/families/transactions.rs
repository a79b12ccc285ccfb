//! `MULTI` and `WATCH`. Dispatch queues the commands, and locks all their keys for `EXEC`.

use crate::command::call::{Call, invoke};
use crate::command::caller::Nesting;
use crate::command::error::{CommandError, Outcome, ensure};
use crate::command::row::*;
use crate::keyspace::Key;
use crate::resp::Reply;

pub const ROWS: &[Command] = rows! {
    "multi" 1 [NOSCRIPT LOADING STALE FAST ALLOW_BUSY UNQUEUED] [] multi, "" "Starts queueing a transaction.";
    "exec" 1 [NOSCRIPT LOADING STALE SKIP_SLOWLOG UNQUEUED UNWATCHES EXECUTES NESTS] [] exec, "" "Runs the queued commands as one.";
    "discard" 1 [NOSCRIPT LOADING STALE FAST ALLOW_BUSY UNQUEUED UNWATCHES] [] discard, "" "Drops the queued commands.";
    "watch" -2 [NOSCRIPT LOADING STALE FAST ALLOW_BUSY UNQUEUED] [keys_from(1, "RO")] watch,
        "key [key ...]" "Makes the next EXEC fail if a key changes first.";
    "unwatch" 1 [NOSCRIPT LOADING STALE FAST ALLOW_BUSY UNWATCHES] [] unwatch, "" "Stops watching all keys.";
};

/// Longer transactions free the thread's other connections first.
const LONG_QUEUE: usize = 5000;

fn multi(call: &mut Call) -> Outcome {
    ensure(
        call.caller.transaction.is_none(),
        "MULTI calls can not be nested",
    )?;
    call.caller.transaction = Some(Box::default());
    call.reply.ok();
    Ok(())
}

fn exec(call: &mut Call) -> Outcome {
    let transaction = call.caller.transaction.take().ok_or("EXEC without MULTI")?;
    let is_unchanged = call.caller.unwatch(call.db);
    ensure(
        !transaction.has_failed,
        CommandError::Coded("EXECABORT Transaction discarded because of previous errors."),
    )?;
    if !is_unchanged {
        call.reply.null_array();
        return Ok(());
    }
    call.reply.array(transaction.queue.len());
    (call.is_journalled, call.caller.nesting) = (true, Nesting::Transaction);
    let output_limit = call.caller.config.client_output_buffer_limit.normal.hard;
    let mut run_all = || {
        for (command, request) in &transaction.queue {
            // Past its limit the client is disconnected, so further replies would only take memory.
            let is_over = output_limit > 0 && call.reply.len() > output_limit;
            let reply = if is_over {
                &mut Reply::default()
            } else {
                &mut *call.reply
            };
            _ = invoke(command, request.args(), call.db, reply, call.caller);
        }
    };
    if transaction.queue.len() < LONG_QUEUE {
        run_all()
    } else {
        tokio::task::block_in_place(run_all)
    }
    call.caller.nesting = Nesting::None;
    Ok(())
}

fn discard(call: &mut Call) -> Outcome {
    call.caller
        .transaction
        .take()
        .ok_or("DISCARD without MULTI")?;
    unwatch(call)
}

fn watch(call: &mut Call) -> Outcome {
    ensure(
        call.caller.transaction.is_none(),
        "WATCH inside MULTI is not allowed",
    )?;
    let watched = call.caller.watched.get_or_insert_default();
    for name in call.args {
        if watched.keys.insert((call.db.ledger.db, name.into())) {
            let deadline = call.db.watch(Key::new(name), &watched.watch);
            watched.deadline = watched.deadline.into_iter().chain(deadline).min();
        }
    }
    call.reply.ok();
    Ok(())
}

fn unwatch(call: &mut Call) -> Outcome {
    call.caller.unwatch(call.db);
    call.reply.ok();
    Ok(())
}
