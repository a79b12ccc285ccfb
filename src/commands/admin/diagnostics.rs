//! Watching the server at work.

use std::time::Duration;

use crate::clients::Role;
use crate::commands::container::{bare, help, misuse};
use crate::commands::prelude::*;
use crate::system::unix_time;
use crate::text::parse_integer;

pub const ROWS: &[Row] = rows! {
    "time" 1 [LOADING STALE FAST] [] time, "" "Returns the server's clock.";
    "monitor" 1 [ADMIN NOSCRIPT LOADING STALE] [] monitor, "" "Shows every command as it runs.";
    "debug" -2 [ADMIN NOSCRIPT LOADING STALE LOCKS_ALL BARRIER] [] debug,
        "<SLEEP duration | PANIC>" "Holds every key for some seconds, or fails as a bug would. Needs `enable-debug-command`.";
    "slowlog" -2 [] [] bare, "" "Manages the record of slow commands.";
    "slowlog|get" -2 [ADMIN LOADING STALE] [] slowlog_get, "[count]" "Returns the latest slow commands.";
    "slowlog|len" 2 [ADMIN LOADING STALE] [] slowlog_len, "" "Counts the recorded commands.";
    "slowlog|reset" 2 [ADMIN LOADING STALE] [] slowlog_reset, "" "Forgets the recorded commands.";
    "slowlog|help" 2 [LOADING STALE] [] help, "" "Lists the subcommands.";
};

const DEBUG_IS_OFF: &str = "DEBUG command not allowed. If the enable-debug-command option is set to \"local\", you can run it \
    from a local connection, otherwise you need to set this option in the configuration file, and then restart the server.";

fn time(call: &mut Call) -> Outcome {
    let now = unix_time();
    call.reply
        .bulks([now.as_secs().to_string(), now.subsec_micros().to_string()]);
    Ok(())
}

fn monitor(call: &mut Call) -> Outcome {
    ensure(
        call.client.may_block(),
        "MONITOR isn't allowed for DENY BLOCKING client",
    )?;
    call.client.handle.info.lock().role = Role::Monitor;
    call.client.node.set_monitor(&call.client.handle, true);
    call.reply.ok();
    Ok(())
}

fn debug(call: &mut Call) -> Outcome {
    ensure(
        call.client
            .is_allowed(call.client.config.enable_debug_command),
        DEBUG_IS_OFF,
    )?;
    match (call.keyword().as_deref(), call.args.len()) {
        (Some(b"PANIC"), 0) => panic!("DEBUG PANIC"),
        (Some(b"SLEEP"), 1) => {
            let duration = Duration::try_from_secs_f64(double(call.word()?)?)
                .map_err(|_| CommandError::NotFloat)?;
            tokio::task::block_in_place(|| std::thread::sleep(duration));
        }
        _ => return Err(misuse(call)),
    }
    call.reply.ok();
    Ok(())
}

fn slowlog_get(call: &mut Call) -> Outcome {
    ensure(call.args.len() <= 1, misuse(call))?;
    let count = call
        .args
        .next()
        .map_or(Some(10), parse_integer)
        .filter(|&count| count >= -1);
    let count = count
        .ok_or("count should be greater than or equal to -1")?
        .try_into()
        .unwrap_or(usize::MAX);
    let slowlog = call.client.node.slowlog.lock();
    let reply = &mut *call.reply;
    reply.array(slowlog.entries.len().min(count));
    for entry in slowlog.entries.iter().take(count) {
        reply.array(6);
        reply.integer(entry.id);
        reply.integer(entry.time);
        reply.integer(entry.microseconds);
        reply.bulks(&entry.words);
        reply.bulk(&entry.address);
        reply.bulk(&entry.client_name);
    }
    Ok(())
}

fn slowlog_len(call: &mut Call) -> Outcome {
    call.reply
        .integer(call.client.node.slowlog.lock().entries.len());
    Ok(())
}

fn slowlog_reset(call: &mut Call) -> Outcome {
    call.client.node.slowlog.lock().entries.clear();
    call.reply.ok();
    Ok(())
}
