//! `SCRIPT`.

use crate::commands::container::{bare, help};
use crate::commands::prelude::*;
use crate::script::{ScriptLimits, Sha};

pub const ROWS: &[Row] = rows! {
    "script" -2 [] [] bare,
        "" "Manages scripts.";
    "script|load" 3 [NOSCRIPT STALE] [] load,
        "script" "Caches a script, and returns its SHA-1.";
    "script|exists" -3 [NOSCRIPT] [] exists,
        "sha1 [sha1 ...]" "Says which scripts are cached.";
    "script|flush" -2 [NOSCRIPT LOCKS_ALL] [] flush,
        "[ASYNC | SYNC]" "Empties the cache.";
    "script|kill" 2 [NOSCRIPT ALLOW_BUSY] [] kill,
        "" "Stops the slow scripts that have not written.";
    "script|debug" 3 [NOSCRIPT] [] debug,
        "<YES | SYNC | NO>" "There is no debugger. After asking for one, the connection runs no script until it sends `NO`.";
    "script|help" 2 [LOADING STALE] [] help,
        "" "Lists the subcommands.";
};

fn load(call: &mut Call) -> Outcome {
    let source = call.word()?;
    let script =
        call.client
            .node
            .scripts
            .load(source, true, ScriptLimits::of(&call.client.config))?;
    call.reply.bulk(script.sha.digits());
    Ok(())
}

fn exists(call: &mut Call) -> Outcome {
    let cache = &call.client.node.scripts.cache;
    call.reply.array(call.args.len());
    for name in call.args {
        call.reply
            .integer(Sha::parse(name).and_then(|sha| cache.get(sha)).is_some());
    }
    Ok(())
}

fn flush(call: &mut Call) -> Outcome {
    _ = call.accept("ASYNC") || call.accept("SYNC");
    ensure(
        call.args.is_empty(),
        "SCRIPT FLUSH only support SYNC|ASYNC option",
    )?;
    call.client.node.scripts.flush();
    call.reply.ok();
    Ok(())
}

/// Both `SCRIPT KILL` and `FUNCTION KILL`, each of which stops only its own kind.
pub fn kill(call: &mut Call) -> Outcome {
    let scripts = &call.client.node.scripts;
    let running = scripts.busy_with();
    let is_other_kind = !running.eq_ignore_ascii_case(call.command.first_word());
    ensure(
        !is_other_kind || scripts.watchdog.slow_scripts() == 0,
        CommandError::Busy(running),
    )?;
    scripts.watchdog.kill()?;
    call.reply.ok();
    Ok(())
}

/// `redis-cli --ldb` overlooks an error here, and sends a script that it expects to be rolled back.
fn debug(call: &mut Call) -> Outcome {
    call.client.debugs_scripts = match call.keyword().as_deref() {
        Some(b"YES" | b"SYNC") => true,
        Some(b"NO") => false,
        _ => return Err("Use SCRIPT DEBUG YES/SYNC/NO".into()),
    };
    ensure(
        !call.client.debugs_scripts,
        "The Lua debugger is not supported",
    )?;
    call.reply.ok();
    Ok(())
}
