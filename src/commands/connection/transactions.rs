//! `MULTI` and `WATCH`. Dispatch queues the commands, and locks all their keys for `EXEC`.

use crate::commands::prelude::*;
use crate::dispatch::execute::invoke_queue;

pub const ROWS: &[Row] = rows! {
    "multi" 1 [NOSCRIPT LOADING STALE FAST ALLOW_BUSY UNQUEUED STARTS_QUEUE] [] multi, "" "Starts queueing a transaction.";
    "exec" 1 [NOSCRIPT LOADING STALE SKIP_SLOWLOG UNQUEUED UNWATCHES EXECUTES RUNS_COMMANDS] [] exec, "" "Runs the queued commands as one.";
    "discard" 1 [NOSCRIPT LOADING STALE FAST ALLOW_BUSY UNQUEUED UNWATCHES] [] discard, "" "Drops the queued commands.";
    "watch" -2 [NOSCRIPT LOADING STALE FAST ALLOW_BUSY UNQUEUED] [keys_from(1, rights!(RO))] watch,
        "key [key ...]" "Makes the next EXEC fail if a key changes first.";
    "unwatch" 1 [NOSCRIPT LOADING STALE FAST ALLOW_BUSY UNWATCHES] [] unwatch, "" "Stops watching all keys.";
};

/// Longer transactions free the thread's other connections first.
const LONG_QUEUE: usize = 5000;

fn multi(call: &mut Call) -> Outcome {
    ensure(
        call.client.transaction.is_none(),
        "MULTI calls can not be nested",
    )?;
    call.client.transaction = Some(call.client.spare_transaction.take().unwrap_or_default());
    call.reply.ok();
    Ok(())
}

fn exec(call: &mut Call) -> Outcome {
    let mut transaction = call.client.transaction.take().ok_or("EXEC without MULTI")?;
    let is_unchanged = call.client.unwatch(call.keys);
    ensure(
        !transaction.has_failed,
        CommandError::Coded("EXECABORT Transaction discarded because of previous errors."),
    )?;
    if !is_unchanged {
        call.reply.null_array();
        return Ok(());
    }
    call.is_journalled = true;
    transaction.with_queue(|queue| {
        let mut run_all = || invoke_queue(call.handlers, queue, call.keys, call.reply, call.client);
        if queue.len() < LONG_QUEUE {
            run_all()
        } else {
            tokio::task::block_in_place(run_all)
        }
    });
    transaction.clear();
    call.client.spare_transaction = Some(transaction);
    Ok(())
}

fn discard(call: &mut Call) -> Outcome {
    call.client
        .transaction
        .take()
        .ok_or("DISCARD without MULTI")?;
    unwatch(call)
}

fn watch(call: &mut Call) -> Outcome {
    ensure(
        call.client.transaction.is_none(),
        "WATCH inside MULTI is not allowed",
    )?;
    let watched = call.client.watched.get_or_insert_default();
    for name in call.args {
        watched.add(call.keys, Key::new(name));
    }
    call.reply.ok();
    Ok(())
}

fn unwatch(call: &mut Call) -> Outcome {
    call.client.unwatch(call.keys);
    call.reply.ok();
    Ok(())
}
