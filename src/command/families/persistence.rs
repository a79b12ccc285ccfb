//! Saving, rewriting the log, and shutting down.

use crate::command::call::Call;
use crate::command::caller::Interruption;
use crate::command::error::{CommandError, Outcome, ensure};
use crate::command::row::*;
use crate::config::ShutdownFlags;
use crate::state::Condition;

pub const ROWS: &[Command] = rows! {
    "save" 1 [ADMIN NOSCRIPT NO_ASYNC_LOADING NO_MULTI WHOLE] [] save, "" "Saves a snapshot, and replies when it is on the disk.";
    "bgsave" -1 [ADMIN NOSCRIPT NO_ASYNC_LOADING WHOLE] [] bgsave, "[SCHEDULE]" "Saves a snapshot in the background.";
    "lastsave" 1 [LOADING STALE FAST DANGEROUS] [] lastsave, "" "Returns the time of the latest snapshot.";
    "bgrewriteaof" 1 [ADMIN NOSCRIPT NO_ASYNC_LOADING WHOLE] [] bgrewriteaof, "" "Compacts the append-only log in the background.";
    "shutdown" -1 [ADMIN NOSCRIPT LOADING STALE NO_MULTI ALLOW_BUSY] [] shutdown,
        "[NOSAVE | SAVE] [NOW] [FORCE] [ABORT]" "Secures the data and exits.";
};

const ALREADY_SAVING: &str = "Background save already in progress";

fn save(call: &mut Call) -> Outcome {
    let state = call.caller.state;
    let task = state
        .persistence
        .begin_save(call.db, &call.caller.config)
        .ok_or(ALREADY_SAVING)?;
    let outcome = call.db.wait_on(|| task.run());
    state.review_conditions();
    outcome.map_err(|error| format!("The snapshot could not be saved: {error}"))?;
    call.reply.ok();
    Ok(())
}

// A transaction is not at a point that could be saved, so there the work is scheduled.

fn bgsave(call: &mut Call) -> Outcome {
    call.accept("SCHEDULE");
    call.end()?;
    let persistence = &call.caller.state.persistence;
    ensure(
        persistence.saving.status().running_since.is_none(),
        ALREADY_SAVING,
    )?;
    if call.caller.may_block() {
        let task = persistence
            .begin_save(call.db, &call.caller.config)
            .ok_or(ALREADY_SAVING)?;
        call.db.release();
        task.spawn();
        call.reply.status("Background saving started");
    } else {
        persistence.saving.schedule();
        call.reply.status("Background saving scheduled");
    }
    Ok(())
}

fn bgrewriteaof(call: &mut Call) -> Outcome {
    let persistence = &call.caller.state.persistence;
    if call.caller.may_block() {
        let task = persistence.begin_rewrite(call.db, &call.caller.config);
        call.db.release();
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
        .integer(call.caller.state.persistence.last_save().time);
    Ok(())
}

fn shutdown(call: &mut Call) -> Outcome {
    let (state, mut flags) = (call.caller.state, ShutdownFlags::empty());
    if call.args.len() == 1 && call.accept("ABORT") {
        ensure(state.abort_shutdown(), "No shutdown in progress.")?;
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
    let is_busy = call.caller.conditions.contains(Condition::SLOW_SCRIPT);
    ensure(
        !is_busy || flags.contains(ShutdownFlags::NOSAVE),
        CommandError::Busy,
    )?;
    call.db.wait_on(|| state.shut_down(flags))?;
    call.caller.interrupt(Interruption::Close);
    Ok(())
}
