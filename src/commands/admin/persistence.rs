//! Saving, rewriting the log, and shutting down.

use crate::commands::prelude::*;
use crate::config::ShutdownFlags;
use crate::dispatch::interruption::Interruption;
use crate::node::Condition;

pub const ROWS: &[Row] = rows! {
    "save" 1 [ADMIN NOSCRIPT NO_ASYNC_LOADING NO_MULTI LOCKS_ALL] [] save, "" "Saves a snapshot, and replies when it is on the disk.";
    "bgsave" -1 [ADMIN NOSCRIPT NO_ASYNC_LOADING LOCKS_ALL] [] bgsave, "[SCHEDULE]" "Saves a snapshot in the background.";
    "lastsave" 1 [LOADING STALE FAST DANGEROUS] [] lastsave, "" "Returns the time of the latest snapshot.";
    "bgrewriteaof" 1 [ADMIN NOSCRIPT NO_ASYNC_LOADING LOCKS_ALL] [] bgrewriteaof, "" "Compacts the append-only log in the background.";
    "shutdown" -1 [ADMIN NOSCRIPT LOADING STALE NO_MULTI ALLOW_BUSY] [] shutdown,
        "[NOSAVE | SAVE] [NOW] [FORCE] [ABORT]" "Secures the data and exits.";
};

const ALREADY_SAVING: &str = "Background save already in progress";

fn save(call: &mut Call) -> Outcome {
    let node = call.client.node;
    let task = node
        .persistence
        .begin_save(call.keys, &call.client.config)
        .ok_or(ALREADY_SAVING)?;
    let outcome = call.keys.wait_on(|| task.run());
    node.recompute_conditions();
    outcome.map_err(|error| format!("The snapshot could not be saved: {error}"))?;
    call.reply.ok();
    Ok(())
}

// A transaction is not at a point that could be saved, so there the work is scheduled.

fn bgsave(call: &mut Call) -> Outcome {
    call.accept("SCHEDULE");
    call.end()?;
    let persistence = &call.client.node.persistence;
    ensure(
        persistence.saving.status().running_since.is_none(),
        ALREADY_SAVING,
    )?;
    if call.client.may_block() {
        let task = persistence
            .begin_save(call.keys, &call.client.config)
            .ok_or(ALREADY_SAVING)?;
        call.keys.release();
        task.spawn();
        call.reply.status("Background saving started");
    } else {
        persistence.saving.schedule();
        call.reply.status("Background saving scheduled");
    }
    Ok(())
}

fn bgrewriteaof(call: &mut Call) -> Outcome {
    let persistence = &call.client.node.persistence;
    if call.client.may_block() {
        let task = persistence.begin_rewrite(call.keys, &call.client.config);
        call.keys.release();
        task.ok_or("Background append only file rewriting already in progress")?
            .spawn();
        call.reply
            .status("Background append only file rewriting started");
    } else {
        persistence.rewriting.schedule();
        call.reply
            .status("Background append only file rewriting scheduled");
    }
    Ok(())
}

fn lastsave(call: &mut Call) -> Outcome {
    call.reply
        .integer(call.client.node.persistence.last_save().time);
    Ok(())
}

fn shutdown(call: &mut Call) -> Outcome {
    let node = call.client.node;
    let mut flags = ShutdownFlags::empty();
    if call.args.len() == 1 && call.accept("ABORT") {
        ensure(node.abort_shutdown(), "No shutdown in progress.")?;
        call.reply.ok();
        return Ok(());
    }
    while let Some(keyword) = call.keyword() {
        flags |= ShutdownFlags::from_name(&String::from_utf8_lossy(&keyword))
            .ok_or(CommandError::Syntax)?;
    }
    ensure(
        !flags.contains(ShutdownFlags::SAVE | ShutdownFlags::NOSAVE),
        CommandError::Syntax,
    )?;
    let is_busy = call.client.conditions.contains(Condition::SCRIPT_BUSY);
    ensure(
        !is_busy || flags.contains(ShutdownFlags::NOSAVE),
        CommandError::Busy(call.client.node.scripts.busy_with()),
    )?;
    call.keys.wait_on(|| node.shut_down(flags))?;
    call.client.interrupt(Interruption::Exit);
    Ok(())
}
