//! Watching the server at work.

use crate::clients::Role;
use crate::commands::container::{bare, help, misuse};
use crate::commands::prelude::*;
use crate::system::unix_time;
use crate::text::parse_integer;

pub const ROWS: &[Row] = rows! {
    "time" 1 [LOADING STALE FAST] [] time, "" "Returns the server's clock.";
    "monitor" 1 [ADMIN NOSCRIPT LOADING STALE] [] monitor, "" "Shows every command as it runs.";
    "slowlog" -2 [] [] bare, "" "Manages the record of slow commands.";
    "slowlog|get" -2 [ADMIN LOADING STALE] [] slowlog_get, "[count]" "Returns the latest slow commands.";
    "slowlog|len" 2 [ADMIN LOADING STALE] [] slowlog_len, "" "Counts the recorded commands.";
    "slowlog|reset" 2 [ADMIN LOADING STALE] [] slowlog_reset, "" "Forgets the recorded commands.";
    "slowlog|help" 2 [LOADING STALE] [] help, "" "Lists the subcommands.";
};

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
